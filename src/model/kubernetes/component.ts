// The workloads and Jobs of Consul's own release. Times are by the wall clock.
import type { Silence } from '../../consul-k8s/annotations.ts';
import type { Flags } from '../../consul-k8s/injector.ts';
import type { ContainerFailure } from './pod-failures.ts';
import type { Reference } from './pod.ts';
import type { Labels } from './selector.ts';

export interface Component extends Reference {
  readonly namespace: string;
  /** Its label `component`, such as server or sync-catalog. */
  readonly role: string;
  readonly release: string | undefined;
  readonly selector: Labels;
  readonly silenced: readonly Silence[];
  /** How many Pods it should have. A Job that is complete or suspended wants none. */
  readonly wanted: number;
  /** Its controller would make a Pod now, if it could. */
  readonly lacksPods: boolean;
  /** Some of its Pods are of an earlier template. */
  readonly rolling: boolean;
  /** By its own status. */
  readonly ready: number;
  /** Its controller's word that it has failed, cannot create Pods, or makes no progress. */
  readonly verdict?: { readonly type: string; readonly reason: string; readonly message: string; readonly at: number };
  readonly flags: Flags;
  /** Of a DaemonSet, only while some are not ready. */
  readonly pods: readonly ComponentPod[];
}

export interface ComponentPod {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly controller: Reference | undefined;
  readonly nodeName: string | undefined;
  /** Undefined while it is ready. A Job's Pod never is. */
  readonly unreadySince: number | undefined;
  /** When it should have gone, if it is being deleted. */
  readonly deletedAt: number | undefined;
  /** The scheduler's words, while no Node takes it. */
  readonly unscheduled: string | undefined;
  /** The first that keeps it from being ready, or that has been restarting. */
  readonly container: ContainerFailure | undefined;
  readonly claims: readonly string[];
  /** How it dials the servers' gRPC port, if it does. */
  readonly grpc: { readonly port: number; readonly tls: boolean } | undefined;
}

/** The chart's own Pods. `app` is the chart's name, which a value can change. */
export function isOfRelease({ app, chart, component }: Labels): boolean {
  return component !== undefined && (app === 'consul' || chart === 'consul-helm');
}
