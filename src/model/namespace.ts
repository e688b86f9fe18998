import { append, getOrCreate } from '../util/collections.ts';
import { compareText } from './finding.ts';
import { declaredNames, isLive, isMultiPort, type Pod } from './pod.ts';
import { selects, type Labels } from './selector.ts';
import { isOurs, unpinnedSelector, type OwnService, type Service } from './service.ts';
import { honours } from './registration.ts';

/** Those of the named Services that do not register this Pod. */
export function unserved(names: readonly string[], pod: Pod, namespace: Namespace): string[] {
  const serving = namespace.serving(pod);
  return names.filter((name) => !serving.some((service) => service.name === name));
}

export function lacksService(pod: Pod, namespace: Namespace): boolean {
  return isMultiPort(pod)
    ? unserved(declaredNames(pod), pod, namespace).length > 0
    : namespace.serving(pod).length === 0;
}

export function byName(a: { name: string }, b: { name: string }): number {
  return compareText(a.name, b.name);
}

/** The mesh Pods and the Services of one namespace at one moment, indexed so that a pass takes linear time. */
export class Namespace {
  readonly name: string;
  readonly all: readonly Pod[];
  /** The live Pods that need a Service. */
  readonly applications: readonly Pod[];
  readonly services: readonly Service[];
  readonly ownServices: readonly OwnService[];
  readonly #podsByLabel = new Map<string, Map<string, [Pod, ...Pod[]]>>();
  readonly #services: ReadonlyMap<string, Service>;
  readonly #selecting = new Map<Pod, [Service, ...Service[]]>();
  readonly #reaching = new Map<Pod, [OwnService, ...OwnService[]]>();

  constructor(name: string, pods: readonly Pod[], services: readonly Service[]) {
    const sorted = services.toSorted(byName);
    this.name = name;
    this.all = pods;
    this.applications = pods.filter((pod) => isLive(pod) && !pod.systemPod);
    this.services = sorted;
    this.ownServices = sorted.filter(isOurs);
    this.#services = new Map(sorted.map((service) => [service.name, service]));
    for (const pod of pods) {
      for (const [key, value] of Object.entries(pod.labels)) {
        append(
          getOrCreate(this.#podsByLabel, key, () => new Map<string, [Pod, ...Pod[]]>()),
          value,
          pod,
        );
      }
    }
    for (const service of sorted) {
      for (const pod of this.livePods(service.selector)) append(this.#selecting, pod, service);
    }
    const manual = sorted.filter(({ listed }) => listed?.known);
    const adrift = new Map(manual.length > 0 ? this.withoutUserService().map((pod) => [pod.name, pod]) : []);
    for (const service of manual) {
      for (const podName of service.listed?.known ? service.listed.value : []) {
        const pod = adrift.get(podName);
        if (pod) append(this.#selecting, pod, service);
      }
    }
    for (const service of this.ownServices) {
      for (const pod of this.livePods(unpinnedSelector(service))) append(this.#reaching, pod, service);
    }
  }

  service(name: string): Service | undefined {
    return this.#services.get(name);
  }

  /** The Pods that a selector matches, in any state. */
  pods(selector: Labels): Pod[] {
    let rarest: readonly Pod[] | undefined;
    for (const [key, value] of Object.entries(selector)) {
      const candidates = this.#podsByLabel.get(key)?.get(value) ?? [];
      if (!rarest || candidates.length < rarest.length) rarest = candidates;
    }
    return rarest?.filter((pod) => selects(selector, pod.labels)) ?? [];
  }

  livePods(selector: Labels): Pod[] {
    return this.pods(selector).filter(isLive);
  }

  selecting(pod: Pod): readonly Service[] {
    return this.#selecting.get(pod) ?? [];
  }

  /** The Services through which consul-k8s registers this Pod. */
  serving(pod: Pod): Service[] {
    return this.selecting(pod).filter((service) => honours(service, pod));
  }

  /** The Pods for whose sake Endpoints that are written by hand are read. For other Pods they are passed over. */
  withoutUserService(): Pod[] {
    return this.applications.filter((pod) => lacksService(pod, this) || this.serving(pod).every(isOurs));
  }

  /** Our Services that select this Pod, or would if they were not pinned. */
  reaching(pod: Pod): readonly OwnService[] {
    return this.#reaching.get(pod) ?? [];
  }
}
