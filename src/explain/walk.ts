// What the walks over each kind of target have in common.
import type { CallVerdict, LogReading } from '../api/explanation.ts';
import { tokensLeaked } from '../checks/control-plane/tokens-leaked.ts';
import { Installation } from '../consul-k8s/installation.ts';
import { checkLive, type LiveCheck, type LiveResult } from '../engine/check-live.ts';
import type { Check } from '../engine/check.ts';
import type { Settings } from '../model/settings.ts';
import { DEAD_ENDS, deadEndsOf } from '../sources/consul/dead-ends.ts';
import { INSTANCES } from '../sources/consul/instances/index.ts';
import { instancesNear, type Vicinity } from '../sources/consul/instances/near.ts';
import { PROXIES, type ProxyReadings } from '../sources/envoy/index.ts';
import { INJECTORS } from '../sources/kubernetes/injectors.ts';
import type { Source } from '../sources/source.ts';
import { unique } from '../util/collections.ts';
import type { Concerns } from './findings.ts';
import type { TargetPod } from './members.ts';
import type { JudgedStep } from './step.ts';
import type { Target } from './target.ts';

/** What the steps of one kind of target come to, before any finding or log is set beside them. */
export interface Walk {
  readonly kind: string;
  readonly results: readonly JudgedStep[];
  readonly broken: JudgedStep | undefined;
  readonly check: LiveResult;
  readonly concerns: Concerns;
  readonly called: readonly string[];
  /** Set if its Pods are in the mesh, and so make calls. */
  readonly inMesh?: boolean;
  /** Consul's side is known, from the operator. */
  readonly hasConsul?: boolean;
  /** What the log of a ready component complains of. No status shows that its work fails. */
  readonly complaint?: LogReading;
  readonly call?: CallVerdict & { readonly probeTarget: string };
}

export function walkOf(
  target: Target,
  results: readonly JudgedStep[],
  check: LiveResult,
  members: readonly TargetPod[],
): Walk {
  const objects = [target, ...members.flatMap(({ owners }) => owners)];
  const concerns = { namespace: target.namespace, objects, names: [], nodes: [], pods: members.map(({ uid }) => uid) };
  return { kind: target.kind, results, broken: results.find(({ failure }) => failure), check, concerns, called: [] };
}

interface Narrowing {
  readonly without?: readonly Check[];
  readonly readings?: () => Promise<ProxyReadings>;
  readonly services?: () => Promise<readonly string[]>;
}

/** A check that reads only what is near the target. Leaked tokens are no workload's finding. */
export function checkNear(live: LiveCheck, vicinity: Vicinity, narrowing: Narrowing = {}): Promise<LiveResult> {
  const { without = [], readings = async () => new Map(), services = async () => [] } = narrowing;
  const checks = live.checks.filter((each) => each !== tokensLeaked && !without.includes(each));
  const narrowed = new Map<Source, Source>([
    [INSTANCES, instancesNear(vicinity)],
    [PROXIES, { ...PROXIES, read: readings }],
    [DEAD_ENDS, deadEndsOf(services)],
  ]);
  return checkLive({ ...live, checks, requested: [PROXIES, DEAD_ENDS], narrowed });
}

export async function installationOf(
  namespace: string,
  settings: Settings,
  { get }: Pick<LiveResult, 'get'>,
): Promise<Installation> {
  return new Installation(settings, await get(INJECTORS).catch(() => []), namespace);
}

export function vicinityOf(target: Target, members: readonly TargetPod[], names: readonly string[]): Vicinity {
  const owners = [target, target.object?.owner ?? [], ...members.map((each) => each.owners)].flat();
  const pods = members.flatMap(({ mesh }) => mesh ?? []);
  return { namespace: target.namespace, pods, owners: unique(owners.map(({ name }) => name)), names };
}
