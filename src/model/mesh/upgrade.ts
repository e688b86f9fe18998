import type { Version } from '../../consul-k8s/releases.ts';
import type { ChartValues } from '../../consul-k8s/values.ts';

/** A step from one release of consul-k8s to another, up or down, and what is known of where it is taken. */
export interface Upgrade {
  readonly from: Version;
  readonly to: Version;
  /** Those that the step will be taken with. Undefined if none were given. */
  readonly values: ChartValues | undefined;
  /** Those that the running release shows. Files show none. */
  readonly shown: ChartValues;
  readonly kubernetes?: Version;
  /** Of the oldest server. */
  readonly consul?: Version;
  /** The catalog's nodes that agents registered, servers apart. */
  readonly agentNodes?: readonly string[];
  /** Each as NAMESPACE/NAME. */
  readonly workloads: readonly string[];
  /** It has those of the kinds that the step bears on. */
  readonly objects: readonly { readonly kind: string; readonly fields: unknown }[];
}
