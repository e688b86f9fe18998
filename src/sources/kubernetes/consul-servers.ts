// Finds a consul-k8s release by its servers' Pods. The chart labels them alike under any name.
import * as z from 'zod';
import { validate } from '../../net/http.ts';
import type { KubeClient } from '../../net/kube/client.ts';
import { list } from '../../net/kube/list.ts';
import { many, type Resource } from '../../net/kube/resource.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { describeError, hasStatus, UserError } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { listOf } from '../../util/text.ts';
import { injectorNamespaces } from './injectors.ts';
import { controllerOf, metadata } from './metadata.ts';

export interface ServerInstallation {
  readonly namespace: string;
  /** What the names of its objects start with. */
  readonly fullname: string;
  /** The names of those that run, ready or not: without a leader none is ready. */
  readonly pods: readonly string[];
  readonly port: number;
  readonly tls: boolean;
  /** Absent where Vault issues the certificates. */
  readonly ca?: { readonly secret: string; readonly key: string };
}

/** No server runs. Kubernetes may well say why, so a check goes on without Consul. */
export class NoServer extends UserError {}

export interface Wanted {
  readonly namespace?: string;
  readonly release?: string;
}

/** `auto`, `auto:NAMESPACE` or `auto:NAMESPACE/RELEASE`. Undefined for an address. */
export function parseAuto(text: string | undefined): Wanted | undefined {
  const match = /^auto(?::(?!\d+$)([a-z\d-]+)(?:\/([a-z\d.-]+))?)?$/.exec(text?.trim() ?? '');
  return match ? { namespace: match[1], release: match[2] } : undefined;
}

export async function findInstallation(kube: KubeClient, wanted: Wanted): Promise<ServerInstallation> {
  const { namespace } = wanted;
  const where = namespace === undefined ? 'this cluster' : `the namespace ${namespace}`;
  const options = { namespace, query: { labelSelector: 'component=server' }, onMalformed: (): void => {} };
  const { items } = await list(kube, SERVER_PODS, options).catch((error: unknown) => {
    const fix = namespace === undefined ? ', or name its namespace with --consul-address auto:NAMESPACE' : '';
    const cause = hasStatus(error, 403)
      ? `you may not list Pods there. Ask for that right${fix}`
      : describeError(error);
    throw new UserError(`cannot look for Consul in ${where}: ${cause}.`);
  });
  // Any team can give a Pod these labels, and would then be sent the token.
  const homes = namespace === undefined ? await injectorNamespaces(kube) : [];
  const matching = items
    .filter((pod) => homes.length === 0 || homes.includes(pod.namespace))
    .filter(({ release }) => (wanted.release ?? release) === release);
  const [first, ...others] = groupBy(matching, (pod) => `${pod.namespace}/${pod.release}`).values();
  if (!first) {
    throw new NoServer(
      `found no consul-k8s servers${wanted.release ? ` of the release ${wanted.release}` : ''} in ${homes.length > 0 ? `the injector's namespace, ${listOf(unique(homes))}` : where}. If they run elsewhere, give --consul-address HOST:PORT${homes.length > 0 ? ' or auto:NAMESPACE' : ''}.`,
    );
  }
  if (others.length > 0) {
    const choices = unique(matching.map((pod) => `auto:${pod.namespace}/${pod.release}`));
    throw new UserError(
      `found ${choices.length} consul-k8s installations. Choose with --consul-address: ${listOf(choices, 10)}.`,
    );
  }
  const running = first.filter((pod) => pod.running);
  const [{ fullname, port, tls, ca } = first[0]] = running;
  return { namespace: first[0].namespace, fullname, port, tls, ca, pods: running.map(({ name }) => name) };
}

const port = z.object({ name: z.string().nullish(), containerPort: z.number() });
const secret = z.object({ secretName: z.string(), items: many(z.object({ key: z.string() })) });
const serverPod = z.object({
  metadata,
  spec: z.object({
    containers: z.array(z.object({ name: z.string(), ports: many(port) })),
    volumes: many(z.object({ name: z.string(), secret: secret.nullish() })),
  }),
  status: z.object({ phase: z.string().nullish() }),
});

type ServerPod = Named & Omit<ServerInstallation, 'pods'> & { readonly release: string; readonly running: boolean };

const SERVER_PODS: Resource<ServerPod> = {
  apiVersion: 'v1',
  plural: 'pods',
  project(raw) {
    const { metadata: meta, spec, status } = validate(serverPod, raw);
    // Other charts use component=server too.
    if (meta.labels.app !== 'consul' && meta.labels.chart !== 'consul-helm') return undefined;
    const fullname = (controllerOf(meta)?.name ?? meta.name).replace(/-server(-[a-z\d]+)?$/, '');
    const ports = spec.containers.flatMap((container) => container.ports);
    const [https, http] = ['https', 'http'].map((name) => ports.find((each) => each.name === name)?.containerPort);
    const volume = spec.volumes.find(({ name }) => name === 'consul-ca-cert')?.secret ?? undefined;
    return {
      namespace: meta.namespace,
      name: meta.name,
      uid: meta.uid,
      release: meta.labels.release ?? fullname,
      running: status.phase === 'Running' && !meta.deletionTimestamp,
      fullname,
      port: https ?? http ?? 8500,
      tls: https !== undefined,
      ca: volume && { secret: volume.secretName, key: volume.items[0]?.key ?? 'tls.crt' },
    };
  },
};
