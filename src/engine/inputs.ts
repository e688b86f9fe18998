import { EventEmitter } from 'node:events';
import type { ConsulClient } from '../consul/client.ts';
import { needsConsul, type Input, type Sources, type Watch, type Watching } from '../contracts/input.ts';
import type { Module } from '../contracts/module.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Settings } from '../model/settings.ts';
import { getOrCreate, unique } from '../util/collections.ts';
import type { InputStatus } from '../util/input-status.ts';

/** What the modules read, Kubernetes first, without those that are absent. */
export function inputsOf(modules: readonly Module[], hasConsul: boolean): Input[] {
  const all = unique([
    ...modules.flatMap(({ requires }) => requires),
    ...modules.flatMap(({ optional = [] }) => optional),
  ]);
  return [...all.filter((input) => !needsConsul(input)), ...(hasConsul ? all.filter(needsConsul) : [])];
}

export function sourcesOf(kube: KubeClient, consul: ConsulClient | undefined, settings: Settings): Sources {
  return {
    kube,
    settings: { ...settings, consulNamespace: consul?.namespace },
    consul() {
      if (!consul) throw new Error('no Consul address is set');
      return consul;
    },
  };
}

/** Everything that the operator watches. A standby does too, so that it can take over at once. */
export class Inputs extends EventEmitter<{ change: [input: Input, changes: readonly unknown[]] }> {
  readonly #watches = new Map<Input, Watch>();
  readonly #inputs: readonly Input[];

  constructor(inputs: readonly Input[], sources: Omit<Watching, 'follow'>) {
    super();
    this.#inputs = inputs;
    this.setMaxListeners(0);
    const follow = <T, C>(input: Input<T, C>, changed?: (changes: readonly C[]) => void): Watch<T> => {
      if (changed) this.on('change', (source, changes) => source === input && changed(changes as readonly C[]));
      const open = (): Watch => input.watch({ ...sources, follow }, (changes) => this.emit('change', input, changes));
      return getOrCreate(this.#watches, input, open) as Watch<T>;
    };
    for (const input of inputs) follow(input);
  }

  /** Of these inputs, or of all. */
  statuses(inputs: readonly Input[] = this.#inputs): InputStatus[] {
    return inputs.flatMap((input) => this.#watches.get(input)?.statuses ?? []);
  }

  /** The last that was known of each. */
  values(): Map<Input, unknown> {
    return new Map([...this.#watches].map(([input, { value }]) => [input, value]));
  }

  watchOf<T>(input: Input<T>): Watch<T> | undefined {
    return this.#watches.get(input) as Watch<T> | undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#watches.values()].map((watch) => watch.run(signal)));
  }
}
