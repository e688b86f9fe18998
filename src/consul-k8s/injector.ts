import { groupBy } from '../util/collections.ts';
import type { Version } from './releases.ts';

/** The values of each flag of a command line, by its name without the dash. */
export type Flags = Readonly<Record<string, readonly string[]>>;

/** One installation of consul-k8s, as its Pod webhook and its injector's Deployment show it. */
export interface Injector {
  /** Of the MutatingWebhookConfiguration, and in the chart of the Deployment too. */
  readonly name: string;
  /** As the API server names it when it refuses a Pod. */
  readonly webhook: string;
  /** Where it is installed. Undefined if neither the webhook nor a Deployment shows that. */
  readonly namespace: string | undefined;
  /** While the webhook cannot be called, Pods start with no sidecar rather than not at all. */
  readonly failsOpen: boolean;
  /** Where the API server calls it: one or the other. */
  readonly service?: { readonly namespace: string; readonly name: string; readonly port: number };
  readonly url?: string;
  /** The certificates of the CA bundle, as PEM. */
  readonly bundle: readonly string[];
  /** When the last certificate of the CA bundle ends. Undefined if the bundle holds none. */
  readonly trustedUntil: number | undefined;
  /** By the wall clock. */
  readonly configuredAt: number;
  /** Undefined if none was found. */
  readonly deployment: InjectorDeployment | undefined;
  /** No Deployment was found, and the webhook's Service has no ready address. */
  readonly deserted?: boolean;
  /** Why the Deployment could not be looked for. */
  readonly denial?: string;
}

export interface InjectorDeployment {
  readonly name: string;
  /** Its label `app`, which every part of its release has. */
  readonly app?: string;
  readonly wanted: number;
  readonly ready: number;
  /** When it last became available or unavailable, if it says. */
  readonly since: number | undefined;
  /** It has never been available. */
  readonly installing: boolean;
  /** Replicas of an earlier template may still be at work. */
  readonly rolling: boolean;
  /** When its last rollout ended, if it says. */
  readonly settledAt: number | undefined;
  /** Undefined for an image whose tag does not say. */
  readonly version: Version | undefined;
  readonly flags: Flags;
}

/** It has no ready replica, so it registers no Pod either. */
export function isDown({ deserted, deployment }: Injector): boolean {
  return deserted === true || deployment?.ready === 0;
}

/** Whether its allow and deny lists let it inject and register in this namespace. True if that is not known. */
export function covers({ deployment }: Injector, namespace: string): boolean {
  // A command line that we cannot make out says nothing.
  return !deployment || Object.keys(deployment.flags).length === 0 || listsAllow(deployment.flags, namespace);
}

export function listsAllow(flags: Flags, namespace: string): boolean {
  const { 'allow-k8s-namespace': allowed = [], 'deny-k8s-namespace': denied = [] } = flags;
  return !denied.includes(namespace) && (allowed.includes('*') || allowed.includes(namespace));
}

/** The flags after a subcommand. The chart writes them into a shell script, as -name=value or -name="value". */
export function flagsIn(line: string, subcommand: string): Flags {
  const flags = [...line.slice(line.indexOf(subcommand)).matchAll(/\s--?([\w-]+)(?:=("[^"]*"|'[^']*'|[^\s\\]*))?/g)];
  return Object.fromEntries(
    [...groupBy(flags, ([, name = '']) => name)].map(([name, each]) => [
      name,
      each.map(([, , value = 'true']) => value.replace(/^(["'])(.*)\1$/, '$2')),
    ]),
  );
}
