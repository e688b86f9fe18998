import type { ConsulSettings } from '../consul/settings.ts';
import type { KubeTarget } from '../kube/kubeconfig.ts';
import type { Version } from '../model/annotations.ts';
import type { Scope } from '../model/scope.ts';
import type { Policy } from './gate.ts';
import type { ClusterClaim } from '../model/ownership.ts';
import type { BindAddress } from './servers.ts';

/** The options of `run`, parsed and checked once. */
export interface Config {
  readonly name: string;
  readonly kube: KubeTarget;
  readonly consul: ConsulSettings | undefined;
  readonly scope: Scope;
  /** Of the consul-k8s that runs, if the user states it. */
  readonly consulK8sVersion: Version | undefined;
  readonly policy: Policy;
  readonly claim: ClusterClaim;
  /** How old the last read of a node's instances may get. */
  readonly sweepMs: number;
  readonly registrationGraceMs: number;
  /** Undefined runs without an election. With no namespace, the Lease is in our own. */
  readonly election: { readonly namespace: string | undefined } | undefined;
  readonly metricsAddress: BindAddress | undefined;
  readonly probeAddress: BindAddress | undefined;
}
