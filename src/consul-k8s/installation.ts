import { parseBool } from '../util/text.ts';
import { covers, listsAllow, type Flags, type Injector } from './injector.ts';
import { hasFeature, predates, type Feature, type Version } from './releases.ts';

/** What a person has said of consul-k8s. It wins over what the cluster shows. */
export interface StatedInstallation {
  readonly consulK8sVersion?: Version;
  /** As on the injector's command line. */
  readonly consulK8sFlags?: Flags;
}

interface Injection {
  readonly injectedVersion: Version | undefined;
}

/** The consul-k8s that serves a namespace. All that depends on its version or its settings is asked of this. */
export class Installation {
  /** Undefined if none was seen, or if several could serve the namespace. */
  readonly injector: Injector | undefined;
  /** Undefined if nobody has stated it, and the injector's image does not say. */
  readonly version: Version | undefined;
  readonly #stated: StatedInstallation;
  readonly #candidates: readonly Injector[];

  /** With no namespace, it stands for the whole cluster. */
  constructor(stated: StatedInstallation, injectors: readonly Injector[] = [], namespace?: string) {
    const serving = injectors.filter((each) => namespace === undefined || covers(each, namespace));
    this.#stated = stated;
    this.#candidates = serving.length > 0 ? serving : injectors;
    this.injector = this.#candidates.length === 1 ? this.#candidates[0] : undefined;
    this.version = stated.consulK8sVersion ?? this.injector?.deployment?.version;
  }

  /** Given a Pod, it is asked of the release that registers that Pod. Undefined if the version is not known. */
  supports(feature: Feature, pod?: Injection): boolean | undefined {
    return hasFeature(pod ? this.versionFor(pod) : this.version, feature);
  }

  /** The version that registers a Pod. Where the installed one is not known, that is the one that injected it. */
  versionFor({ injectedVersion }: Injection): Version | undefined {
    if (!injectedVersion) return this.version;
    // Such a Pod registers through a client agent, whichever controller runs now.
    if (!this.version || !hasFeature(injectedVersion, 'dataplane')) return injectedVersion;
    // Either may lead during a rollout, and the older has more bugs.
    const rolling = !this.#stated.consulK8sVersion && this.injector?.deployment?.rolling;
    return rolling && predates(injectedVersion, this.version) ? injectedVersion : this.version;
  }

  /** The last value of one of the injector's flags. */
  flag(name: string): string | undefined {
    return (this.#stated.consulK8sFlags?.[name] ?? this.injector?.deployment?.flags[name])?.at(-1);
  }

  /** Whether any injector that may serve the namespace has this switch on. Undefined if a command line is not known. */
  isOn(name: string): boolean | undefined {
    const stated = parseBool(this.#stated.consulK8sFlags?.[name]?.at(-1));
    if (stated !== undefined) return stated;
    const lines = this.#candidates.map(({ deployment }) => deployment?.flags ?? {});
    if (lines.some((flags) => parseBool(flags[name]?.at(-1)))) return true;
    return lines.length > 0 && lines.every((flags) => Object.keys(flags).length > 0) ? false : undefined;
  }

  /** Whether a Pod there is injected without asking. */
  injectsByDefault(namespace: string): boolean {
    const flags = { 'allow-k8s-namespace': ['*'], ...this.#stated.consulK8sFlags };
    return listsAllow(flags, namespace) && this.isOn('default-inject') === true;
  }

  /** The list that keeps it from injecting and registering in a namespace, if one is known to. */
  listExcluding(namespace: string): 'allow' | 'deny' | undefined {
    const [first] = this.#candidates;
    if (!first || this.#candidates.some((each) => covers(each, namespace))) return undefined;
    return first.deployment?.flags['deny-k8s-namespace']?.includes(namespace) ? 'deny' : 'allow';
  }
}
