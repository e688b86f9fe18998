import { requireRead } from '../../consul/acl.ts';
import { CONSISTENT, readContents, registrations, transact } from '../../inputs/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import type { InstanceWatch } from '../../inputs/instance-watch.ts';
import { readCritical, readInstances } from '../../inputs/instances.ts';
import { StatusError } from '../../util/errors.ts';
import type { Logger } from '../../util/log.ts';
import type { KubeClient } from '../../kube/client.ts';
import { unique } from '../../util/collections.ts';
import type { Problem, InstanceAction, BlastRadius } from '../../model/problem.ts';
import { removalOperations } from '../../model/instance.ts';
import { listOf, printable } from '../../util/text.ts';
import type { InstancesView } from './ghost-instance.ts';
import { readDirectly, surveyGhosts } from './evaluate.ts';
import type { Repairer, Written } from '../../engine/execute.ts';
import { logRemoval } from '../removal-log.ts';

export interface InstanceRepairOptions {
  readonly consul: ConsulClient;
  readonly kube: KubeClient;
  readonly watch: InstanceWatch;
  readonly log: Logger;
  readonly view: () => InstancesView;
  /** Over the whole catalog, which a live read of a few nodes cannot tell. */
  readonly blastRadius: () => BlastRadius;
}

/** The virtual node is left in place, since no transaction can say "only if it is empty". */
export class InstanceRepair implements Repairer<InstanceAction> {
  readonly #options: InstanceRepairOptions;

  constructor(options: InstanceRepairOptions) {
    this.#options = options;
  }

  async recheck(actions: readonly InstanceAction[]): Promise<Problem<InstanceAction>[]> {
    const { consul, kube, view, blastRadius, watch } = this.#options;
    consul.setup.forget();
    const names = unique(actions.map(({ registration }) => registration.node.name));
    const wanted = new Set(actions.map(({ registration: { instances } }) => instances[0].pod));
    // The catalog is read before the Pods, so an entry is never newer than what we know of its Pod.
    const reads = await Promise.all(names.map((name) => readInstances(consul, name, { query: CONSISTENT })));
    const critical = await readCritical(consul, { query: CONSISTENT });
    await requireRead(consul, 'service');
    const nodes = reads.flatMap((read) =>
      read ? { ...read, instances: read.instances.filter(({ pod }) => wanted.has(pod)) } : [],
    );
    const { problems } = await surveyGhosts(
      { ...view(), nodes, critical },
      { read: readDirectly(kube), blastRadius: blastRadius() },
    );
    if (problems.length < actions.length) watch.request(names);
    return problems;
  }

  async write({ registration }: InstanceAction): Promise<Written> {
    const { consul, watch, log } = this.#options;
    const { node, instances } = registration;
    const ids = instances.map(({ id }) => id);
    const contents = await readContents(consul, node.name);
    const services = contents?.services.filter(({ ID }) => ids.includes(ID)) ?? [];
    if (!contents || services.length !== ids.length) throw new StatusError(404, 'an entry has gone');
    logRemoval(log, node.name, registrations({ ...contents, services }).services);
    await transact(consul, removalOperations(registration)).catch((error: unknown) => {
      watch.request([node.name]);
      throw error;
    });
    const left = await watch.refresh(node.name).then(
      (read) => read?.instances ?? [],
      () => instances,
    );
    return {
      event: 'InstanceRemoved',
      message: printable(
        `Removed ${listOf(ids)} from node ${node.name}: Pod ${instances[0].namespace}/${instances[0].pod} is gone.`,
      ),
      verified: !left.some(({ id }) => ids.includes(id)),
    };
  }
}
