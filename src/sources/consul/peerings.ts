import * as z from 'zod';
import type { ConsulClient } from '../../net/consul/client.ts';
import { many } from '../../net/kube/resource.ts';
import { Absent, describeError, hasStatus } from '../../util/errors.ts';
import { polled, twiceInGrace } from '../polled.ts';
import type { Source } from '../source.ts';

export interface Peering {
  readonly name: string;
  readonly state: string;
  /** This side dialled. */
  readonly dials: boolean;
  /** Undefined where Consul does not list them. */
  readonly imported: readonly string[] | undefined;
  readonly exported: readonly string[];
}

/** Consul Enterprise puts the partition and the namespace before each name. */
const names = many(z.string().transform((name) => name.replace(/^.*\//s, '')));

const peerings = many(
  z
    .object({
      Name: z.string(),
      State: z.string(),
      PeerServerAddresses: many(z.string()),
      StreamStatus: z.object({ ImportedServices: names, ExportedServices: names }).nullish(),
    })
    .transform(({ Name, State, PeerServerAddresses, StreamStatus }): Peering => ({
      name: Name,
      state: State,
      dials: PeerServerAddresses.length > 0,
      imported: StreamStatus?.ImportedServices.toSorted(),
      exported: StreamStatus?.ExportedServices.toSorted() ?? [],
    })),
);

export const PEERINGS: Source<readonly Peering[], undefined> = {
  name: 'peerings',
  title: "Consul's peerings",
  permissions: [{ consul: 'peering', access: 'read' }],
  optional: true,
  watch: ({ consul, settings }, changed) =>
    polled(
      { name: 'peerings', everyMs: twiceInGrace(settings), initial: [] },
      (signal) => readPeerings(consul(), signal),
      changed,
    ),
  read: ({ consul }) => readPeerings(consul()),
};

/** Never stale: a server that does not lead knows nothing of the streams. */
async function readPeerings(client: ConsulClient, signal?: AbortSignal): Promise<readonly Peering[]> {
  try {
    return (await client.call('/v1/peerings', peerings, { signal })).value;
  } catch (error) {
    if (describeError(error).includes('peering must be enabled')) return [];
    throw hasStatus(error, 404) ? new Absent('This Consul has no peering, which came with 1.14.') : error;
  }
}
