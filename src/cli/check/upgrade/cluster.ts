// What a live cluster shows of a step: its workloads as manifests, and the release that runs.
import * as z from 'zod';
import { Installation } from '../../../consul-k8s/installation.ts';
import { consulKey } from '../../../consul-k8s/annotations.ts';
import type { Flags } from '../../../consul-k8s/injector.ts';
import { crossings, compareVersions, parseVersion, type Version } from '../../../consul-k8s/releases.ts';
import { valuesShownBy } from '../../../consul-k8s/values.ts';
import type { LiveCheck } from '../../../engine/check-live.ts';
import { Lookups } from '../../../engine/lookups.ts';
import { reader } from '../../../engine/view.ts';
import { Repository } from '../../../manifests/units.ts';
import type { Component } from '../../../model/kubernetes/component.ts';
import { isLive, ownerName, type Pod } from '../../../model/kubernetes/pod.ts';
import { isBuiltIn, type Workload } from '../../../model/kubernetes/workload.ts';
import type { Upgrade } from '../../../model/mesh/upgrade.ts';
import { validate } from '../../../net/http.ts';
import { CATALOG } from '../../../sources/consul/catalog.ts';
import { MEMBERS } from '../../../sources/consul/members.ts';
import { COMPONENTS } from '../../../sources/kubernetes/components/index.ts';
import { INJECTORS } from '../../../sources/kubernetes/injectors.ts';
import { PODS } from '../../../sources/kubernetes/pods/index.ts';
import { LASTING_KINDS, manifestBehind, readManifests } from '../../../sources/kubernetes/templates.ts';
import { workloadOf } from '../../../sources/kubernetes/workloads/index.ts';
import type { Clients, Source } from '../../../sources/source.ts';
import { unique, uniqueBy } from '../../../util/collections.ts';
import { describeError, UserError } from '../../../util/errors.ts';

export interface Site extends Pick<Upgrade, 'from' | 'shown' | 'kubernetes' | 'consul' | 'agentNodes'> {
  readonly repository: Repository;
  /** Of the injector that runs now. */
  readonly flags?: Flags;
}

export async function readSite(
  { clients, hasConsul, consulUnseen, onProgress }: LiveCheck,
  to: Version,
): Promise<Site> {
  const gaps = consulUnseen === undefined ? [] : [consulUnseen];
  const get = reader(clients, { onProgress, onGap: ({ message }) => gaps.push(message) });
  const read = <T>(source: Source<T>): Promise<T | undefined> =>
    get(source).catch((error: unknown) => void gaps.push(`cannot read ${source.title}: ${describeError(error)}`));

  const installation = new Installation(clients.settings, await read(INJECTORS));
  const from = installation.version;
  if (!from) {
    throw new UserError(
      `cannot tell which consul-k8s runs now: ${gaps.at(-1) ?? 'there is not exactly one injector whose image says'}. Add --consul-k8s-version.`,
    );
  }
  const pods = [...((await read(PODS))?.values() ?? [])].filter((pod) => isLive(pod) && !pod.systemPod);
  const kinds = crossings(from, to).flatMap(({ risks = [] }) => risks.flatMap((risk) => risk.kinds ?? []));
  onProgress('reading workloads');
  const { all, refused, malformed } = await readManifests(clients, kinds);
  gaps.push(...refused.map((plural) => `cannot read the ${plural}: they may not be listed`));
  gaps.push(...malformed.map((name) => `cannot read ${name}`));

  // The webhook's selector may keep a namespace from being injected by default, and its Pods show whether it does.
  const meshed = new Set(pods.map(({ namespace }) => namespace));
  const manifests = all.filter(({ namespace = '', manifest }) => {
    if (!LASTING_KINDS.includes(String(manifest.kind))) return true;
    const asks = meshed.has(namespace) || JSON.stringify(manifest.spec).includes(consulKey.inject);
    return asks && !installation.listExcluding(namespace);
  });
  const listed = new Set(manifests.map(({ namespace, name, manifest }) => [namespace, manifest.kind, name].join()));
  const others = await Promise.all(
    (await otherWorkloads(pods, listed, clients)).map(([pod, workload]) => manifestBehind(pod, workload, clients)),
  );

  const servers = hasConsul
    ? (await read(MEMBERS))?.flat().filter(({ server, status }) => server && status === 'alive')
    : undefined;
  const nodes = hasConsul ? [...((await read(CATALOG))?.values() ?? [])] : [];
  const { gitVersion } = validate(z.object({ gitVersion: z.string() }), await clients.kube.get('/version'));
  const flags = installation.injector?.deployment?.flags ?? {};
  const shown = {
    ...valuesShownBy(flags, from),
    ...valuesShownByRelease((await read(COMPONENTS))?.all ?? []),
  };
  return {
    from,
    flags,
    repository: Repository.of([...manifests.map(({ manifest }) => manifest), ...others], gaps),
    shown: (path) => shown[path],
    kubernetes: parseVersion(gitVersion),
    consul: servers
      ?.map(({ build }) => parseVersion(build))
      .filter((each) => each !== undefined)
      .toSorted(compareVersions)[0],
    agentNodes: nodes.flatMap(({ name, agentless }) =>
      agentless || servers?.some((each) => each.name === name) ? [] : name,
    ),
  };
}

/** One Pod of each workload whose template was not listed, such as a Job or what another controller runs. */
async function otherWorkloads(
  pods: readonly Pod[],
  listed: ReadonlySet<string>,
  clients: Clients,
): Promise<[Pod, Workload][]> {
  const isListed = (pod: Pod): boolean =>
    listed.has([pod.namespace, pod.controller?.kind.replace('ReplicaSet', 'Deployment'), ownerName(pod)].join());
  const rest = pods.filter((pod) => pod.injected && !isListed(pod));
  const lookups = new Lookups(clients);
  let pairs: [Pod, Workload][];
  do pairs = rest.map((pod) => [pod, workloadOf(pod, lookups)]);
  while (await lookups.answered());
  const unlisted = pairs.filter(([, workload]) => !(isBuiltIn(workload) && LASTING_KINDS.includes(workload.kind)));
  return uniqueBy(unlisted, ([, { uid }]) => uid);
}

function valuesShownByRelease(components: readonly Component[]): Record<string, unknown> {
  const wanted = (role: string): number | undefined => components.find((each) => each.role === role)?.wanted;
  if (components.length === 0) return {};
  const roles = unique(components.map(({ role }) => role));
  return {
    'server.enabled': roles.includes('server'),
    'externalServers.enabled': !roles.includes('server'),
    'client.enabled': roles.includes('client'),
    'syncCatalog.enabled': roles.includes('sync-catalog'),
    'meshGateway.enabled': roles.includes('mesh-gateway'),
    'ingressGateways.enabled': roles.includes('ingress-gateway'),
    'terminatingGateways.enabled': roles.includes('terminating-gateway'),
    'server.replicas': wanted('server'),
    'meshGateway.replicas': wanted('mesh-gateway'),
    'ingressGateways.defaults.replicas': wanted('ingress-gateway'),
    'terminatingGateways.defaults.replicas': wanted('terminating-gateway'),
  };
}
