import type { Silence } from '../../consul-k8s/annotations.ts';
import type { Pod, Reference } from './pod.ts';

/** Something in a manifest for which consul-k8s's webhook would refuse every Pod. */
export interface ForeseenRefusal {
  readonly field: string;
  /** The object that has the field, if that is not the workload. */
  readonly within?: Reference;
  /** A sentence, without its full stop. */
  readonly cause: string;
  readonly remedy: string;
  /** What the remedy merges into the Pod template. */
  readonly change?: object;
}

/** Only a manifest has refusals: in a cluster, such a Pod never exists. */
export interface RefusablePod extends Pod {
  readonly refusals?: readonly ForeseenRefusal[];
}

/** A label, annotation or selector value that YAML does not read as a string. The API server refuses such an object. */
export interface UnquotedValue {
  /** Of the object that has it. */
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly silenced: readonly Silence[];
  /** Locates the value itself. */
  readonly uid: string;
  readonly key: string;
  readonly value: boolean | number;
}
