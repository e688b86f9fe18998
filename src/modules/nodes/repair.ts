import { readContents, readNodes, registrations, transact } from '../../inputs/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { readGossip } from '../../inputs/members.ts';
import { everyNamespace, requireReadIn } from '../../consul/namespaces.ts';
import { isRefusal, StatusError } from '../../util/errors.ts';
import type { Logger } from '../../util/log.ts';
import { swapOperations, type Member } from '../../model/catalog.ts';
import { unique } from '../../util/collections.ts';
import type { Problem, NodeAction } from '../../model/problem.ts';
import { LIMITS, type Removal } from '../../model/meshhealth.ts';
import { listOf, printable, quoted } from '../../util/text.ts';
import { surveyNodes } from './evaluate.ts';
import type { Repairer, Written } from '../../engine/execute.ts';
import { logRemoval } from '../removal-log.ts';

/** A refused agent retries every 15 to 30 s, and less often in a large cluster. */
const RETURN_DEADLINE_MS = 180_000;

export class NodeRepair implements Repairer<NodeAction> {
  readonly #client: ConsulClient;
  readonly #log: Logger;

  constructor(client: ConsulClient, log: Logger) {
    this.#client = client;
    this.#log = log;
  }

  async recheck(): Promise<Problem<NodeAction>[]> {
    this.#client.setup.forget();
    const [nodes, gossip] = await Promise.all([readNodes(this.#client), readGossip(this.#client)]);
    return surveyNodes(this.#client, nodes.value, gossip);
  }

  /** The services are left to the agent: it knows their addresses and health, and we would be guessing. */
  async write({ node, member }: NodeAction): Promise<Written> {
    // Services that the token cannot see would be missing from the record of what was removed.
    const scope = await everyNamespace(this.#client, node.name);
    await requireReadIn(this.#client, scope, 'service');
    const contents = await readContents(this.#client, node.name, scope);
    if (!contents) throw new StatusError(404, 'the node has gone');
    const restore = registrations(contents);
    logRemoval(this.#log, node.name, [restore.node, ...restore.services]);
    await transact(this.#client, swapOperations(node, member)).catch(async (error: unknown) => {
      // If only the reply was lost, the node's services still have to be seen to return.
      if (isRefusal(error) || !(await this.#isRegistered(member).catch(() => false))) throw error;
    });
    const names = unique(contents.services.map(({ Service }) => Service));
    return {
      event: 'NodeReplaced',
      message: printable(
        `Replaced node ${node.name}, ${node.address} (${node.id}), with the live member ${member.address} (${member.id}).`,
      ),
      verified: false,
      awaiting: names.filter((name) => name.length <= LIMITS.name).slice(0, LIMITS.awaiting),
    };
  }

  /** Whether a replaced node's services came back. Undefined while it is too early to say. */
  async verify(
    { name, time, awaiting = [] }: Removal,
    now: number,
  ): Promise<Pick<Written, 'verified' | 'message'> | undefined> {
    const contents = await readContents(this.#client, name, await everyNamespace(this.#client, name));
    const missing = awaiting.filter((service) => !contents?.services.some(({ Service }) => Service === service));
    if (contents && missing.length === 0) {
      return {
        verified: true,
        message: `Node ${printable(name)} was replaced, and its agent has restored its services.`,
      };
    }
    if (now - Date.parse(time) < RETURN_DEADLINE_MS) return undefined;
    const lost = contents ? listOf(missing.map(quoted)) : 'the node itself';
    return {
      verified: false,
      message: `Node ${printable(name)} was replaced, but ${lost} did not come back. Read its agent's log.`,
    };
  }

  async #isRegistered({ name, id, address }: Member): Promise<boolean> {
    const row = (await readContents(this.#client, name))?.node;
    return row?.ID === id && row.Address === address;
  }
}
