// Consul's list of intentions silently leaves out what a token may not read. A match is refused instead, so it is whole.
import * as z from 'zod';
import { verdictOn, type Intention, type Intentions, type IntentionVerdict } from '../../model/consul/intention.ts';
import { isPlainName } from '../../model/mesh/upstreams.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { many } from '../../net/kube/resource.ts';
import { unique } from '../../util/collections.ts';
import type { Lookup, Source } from '../source.ts';
import { aboutCalls } from './calls.ts';
import { requestMatch } from './request-match.ts';

/** No intention names it, so only wildcards and the default apply to it. */
const ANY_SERVICE = '0-any-service';
/** Keeps a request's URL under the 8 KiB that proxies allow. */
const MOST_CHARACTERS = 6000;

export const INTENTIONS: Source<Intentions, undefined> = {
  ...aboutCalls<Intentions>({ to: new Map(), allowedByDefault: undefined }, (calls, { consul }, signal) =>
    readIntentions(consul(), unique(calls.map(({ name }) => name)), signal),
  ),
  title: "Consul's intentions",
  permissions: [{ consul: 'intentions', access: 'read' }],
};

/** The same, of these destinations. */
export const INTENTIONS_TO: Lookup<readonly string[], Intentions> = {
  name: 'list of intentions',
  permissions: INTENTIONS.permissions,
  key: (names) => names.join(),
  read: (names, { consul }) => readIntentions(consul(), [...names]),
};

/** May the source call the destination, and which intention says so. It is refused with 403 without the grant. */
export const MAY_CALL: Lookup<{ source: string; destination: string }, IntentionVerdict & { byDefault: boolean }> = {
  name: 'intention',
  permissions: INTENTIONS.permissions,
  key: ({ source, destination }) => JSON.stringify([source, destination]),
  async read({ source, destination }, { consul }) {
    const intentions = await readIntentions(consul(), [destination].filter(isPlainName));
    const verdict = verdictOn(source, destination, intentions);
    if (!verdict) throw new Error('Consul cannot be asked about a service of that name');
    return { ...verdict, byDefault: intentions.allowedByDefault ?? false };
  },
};

const text = z.string().nullish();
const row = z.object({
  SourceName: z.string(),
  SourceNS: text,
  SourcePartition: text,
  SourcePeer: text,
  DestinationName: z.string(),
  Action: text,
  Permissions: many(z.object({ Action: text, HTTP: requestMatch, JWT: z.unknown().optional() })),
  JWT: z.unknown().optional(),
  Precedence: z.number(),
});
const matches = z.record(z.string(), z.array(row).nullable());
const decision = z.object({ Allowed: z.boolean() });

async function readIntentions(client: ConsulClient, names: string[], signal?: AbortSignal): Promise<Intentions> {
  const to = new Map<string, Intention[]>();
  // With nothing to ask, this still shows whether the grant is there.
  for (const batch of inBatches(names.length > 0 ? names : [ANY_SERVICE])) {
    const query = new URLSearchParams([
      ['by', 'destination'],
      ...batch.map((name): [string, string] => ['name', name]),
    ]);
    const { value } = await client.call(`/v1/connect/intentions/match?${query.toString()}`, matches, { signal });
    for (const [name, rows] of Object.entries(value)) {
      const local = (rows ?? []).filter((each) => isFromHere(each, client));
      to.set(name, local.toSorted((a, b) => b.Precedence - a.Precedence).map(toIntention));
    }
  }
  if (names.length === 0) return { to, allowedByDefault: undefined };
  const query = { source: ANY_SERVICE, destination: ANY_SERVICE };
  const { value } = await client.call('/v1/connect/intentions/check', decision, { query, signal });
  return { to, allowedByDefault: value.Allowed };
}

function* inBatches(names: readonly string[]): Generator<string[]> {
  let [batch, length]: [string[], number] = [[], 0];
  for (const name of names) {
    length += `&name=${name}`.length;
    batch.push(name);
    if (length < MOST_CHARACTERS) continue;
    yield batch;
    [batch, length] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** A source of the same name in a peer, or in another namespace or partition, is another service. */
function isFromHere({ SourcePeer, SourceNS, SourcePartition }: z.infer<typeof row>, client: ConsulClient): boolean {
  const inNamespace = !SourceNS || SourceNS === '*' || SourceNS === (client.namespace ?? 'default');
  return !SourcePeer && inNamespace && (!SourcePartition || SourcePartition === (client.partition ?? 'default'));
}

function toIntention({
  SourceName: source,
  DestinationName: destination,
  Action,
  Permissions,
  JWT: required,
}: z.infer<typeof row>): Intention {
  if (Action === 'deny' || (Action === 'allow' && !required)) return { source, destination, action: Action };
  const all = { Action, HTTP: requestMatch.parse(undefined), JWT: undefined };
  const permissions = (Action === 'allow' ? [all] : Permissions).map(({ Action: action, HTTP, JWT }) => ({
    allows: action === 'allow',
    match: (JWT ?? required) ? { ...HTTP, conditional: true } : HTTP,
  }));
  // A request with no valid token is refused, whatever the default is.
  return {
    source,
    destination,
    action: 'l7',
    permissions: required ? [...permissions, { allows: false, match: all.HTTP }] : permissions,
  };
}
