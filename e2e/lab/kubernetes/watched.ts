import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesObject } from '@kubernetes/client-node';
import type { KubeApi, Stored } from './kube-api.ts';

export function keyOf({ metadata }: KubernetesObject): string {
  return `${metadata?.namespace}/${metadata?.name}`;
}

/** A collection kept current by a watch. It survives a restart of the API server. */
export class Watched<T extends KubernetesObject> {
  readonly objects = new Map<string, Stored<T>>();
  readonly #api: KubeApi;
  readonly #path: string;
  readonly #onChange: (key: string) => void;
  #stream: IncomingMessage | undefined;
  #stopped = false;

  constructor(api: KubeApi, path: string, onChange: (key: string) => void) {
    this.#api = api;
    this.#path = path;
    this.#onChange = onChange;
    void this.#follow();
  }

  stop(): void {
    this.#stopped = true;
    this.#stream?.destroy();
  }

  async #follow(): Promise<void> {
    while (!this.#stopped) {
      // Every failure has the same cure: list again.
      await this.#listAndWatch().catch(() => {});
      await sleep(500, undefined, { ref: false });
    }
  }

  async #listAndWatch(): Promise<void> {
    const list = await this.#api.request<{ items: Stored<T>[]; metadata: { resourceVersion: string } }>(
      'GET',
      this.#path,
    );
    const changed = new Set([...this.objects.keys(), ...list.items.map(keyOf)]);
    this.objects.clear();
    for (const object of list.items) this.objects.set(keyOf(object), object);
    changed.forEach((key) => this.#onChange(key));

    const stream = await this.#api.open(
      'GET',
      `${this.#path}?watch=1&resourceVersion=${list.metadata.resourceVersion}`,
    );
    this.#stream = stream;
    for await (const line of createInterface({ input: stream })) {
      const { type, object }: { type: string; object: Stored<T> } = JSON.parse(line);
      if (type === 'ERROR') break;
      if (type === 'DELETED') this.objects.delete(keyOf(object));
      else this.objects.set(keyOf(object), object);
      this.#onChange(keyOf(object));
    }
    stream.destroy();
  }
}
