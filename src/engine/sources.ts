import { EventEmitter } from 'node:events';
import type { ConsulClient } from '../net/consul/client.ts';
import { visitAdmin } from '../net/envoy-admin.ts';
import { needsConsul, type Source, type Clients, type Watch, type Watching } from '../sources/source.ts';
import type { Module } from './module.ts';
import type { KubeClient } from '../net/kube/client.ts';
import type { Settings } from '../model/settings.ts';
import { pause, SYSTEM_CLOCK, within } from '../util/clock.ts';
import { getOrCreate, unique } from '../util/collections.ts';
import { Absent, hasStatus } from '../util/errors.ts';
import type { SourceStatus } from '../util/source-status.ts';

/** What the modules read, Kubernetes first, without those that are absent. */
export function sourcesOf(modules: readonly Module[], hasConsul: boolean): Source[] {
  const all = unique([
    ...modules.flatMap(({ requires }) => requires),
    ...modules.flatMap(({ optional = [] }) => optional),
  ]);
  return [...all.filter((source) => !needsConsul(source)), ...(hasConsul ? all.filter(needsConsul) : [])];
}

/** So that one server that hangs does not keep the other from being watched. */
const LONGEST_HEAD_START_MS = 4000;

export const NO_CONSUL = 'No Consul address is set.';

/** Why a source is absent, if that is what this error from reading it means. */
export function absenceOf({ optional, title, permissions }: Source, error: unknown): string | undefined {
  if (!optional) return undefined;
  if (error instanceof Absent) return error.message;
  if (hasStatus(error, 404)) return `There is no such thing here as ${title}.`;
  if (!hasStatus(error, 403)) return undefined;
  const needs = permissions.map((each) =>
    'consul' in each
      ? `${each.consul}:${each.access} in Consul`
      : `${each.verbs.join(', ')} on ${each.resources.map((name) => (each.group ? `${name}.${each.group}` : name)).join(', ')}`,
  );
  return `Reading ${title} is not granted. It needs ${needs.join('; ')}.`;
}

export function clientsOf(kube: KubeClient, consul: ConsulClient | undefined, settings: Settings): Clients {
  return {
    kube,
    envoy: (...visit) => visitAdmin(kube, ...visit),
    settings: { ...settings, consulNamespace: consul?.namespace },
    consul() {
      if (!consul) throw new Error('no Consul address is set');
      return consul;
    },
  };
}

/** Everything that the operator watches. A standby does too, so that it can take over at once. */
export class Sources extends EventEmitter<{ change: [source: Source, changes: readonly unknown[]] }> {
  readonly #watches = new Map<Source, Watch>();
  readonly #all: readonly (readonly [Source, Watch])[];
  readonly #sources: readonly Source[];
  #values: ReadonlyMap<Source, unknown> = new Map();

  constructor(sources: readonly Source[], clients: Omit<Watching, 'follow'>) {
    super();
    this.#sources = sources;
    this.setMaxListeners(0);
    const follow = <T, C>(source: Source<T, C>, changed?: (changes: readonly C[]) => void): Watch<T> => {
      if (changed) this.on('change', (from, changes) => from === source && changed(changes as readonly C[]));
      const open = (): Watch => {
        const watch = source.watch({ ...clients, follow }, (changes) => this.emit('change', source, changes));
        for (const status of watch.statuses) status.absenceIn = (error) => absenceOf(source, error);
        return watch;
      };
      return getOrCreate(this.#watches, source, open) as Watch<T>;
    };
    for (const source of sources) follow(source);
    this.#all = [...this.#watches];
  }

  /** Of these sources, or of all. */
  statuses(sources: readonly Source[] = this.#sources): SourceStatus[] {
    return sources.flatMap((source) => this.#watches.get(source)?.statuses ?? []);
  }

  /** The last that was known of each that is present. */
  values(): ReadonlyMap<Source, unknown> {
    // Each change and each pass asks, and the answer is seldom another.
    const present = this.#all.filter(([, watch]) => !isAbsent(watch));
    const known = this.#values;
    if (known.size !== present.length || present.some(([source, { value }]) => known.get(source) !== value))
      this.#values = new Map(present.map(([source, { value }]) => [source, value]));
    return this.#values;
  }

  /** Why one of these is absent. One that is watched in several namespaces is present if any of them can be read. */
  absence(sources: readonly Source[]): string | undefined {
    for (const source of sources) {
      const watch = this.#watches.get(source);
      if (!watch) return NO_CONSUL;
      if (isAbsent(watch)) return watch.statuses[0]?.absence;
    }
    return undefined;
  }

  watchOf<T>(source: Source<T>): Watch<T> | undefined {
    return this.#watches.get(source) as Watch<T> | undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const watches = (first: boolean): Watch[] =>
      this.#all.flatMap(([source, watch]) => (Boolean(source.first) === first ? watch : []));
    const running = watches(true).map((watch) => watch.run(signal));
    await headStart(watches(true), signal);
    await Promise.all([...running, ...(signal.aborted ? [] : watches(false).map((watch) => watch.run(signal)))]);
  }
}

function isAbsent({ statuses }: Watch): boolean {
  return statuses.length > 0 && statuses.every(({ absence }) => absence);
}

/** Until these have been read, and the Pods that waited meanwhile have their Services. Both grow with the cluster. */
async function headStart(watches: readonly Watch[], signal: AbortSignal): Promise<void> {
  const began = SYSTEM_CLOCK.now();
  const tried = Promise.all(watches.flatMap(({ statuses }) => statuses.map((status) => status.tried(signal))));
  await within(LONGEST_HEAD_START_MS, tried, 'not read').catch(() => {});
  await pause((SYSTEM_CLOCK.now() - began) / 4, signal);
}
