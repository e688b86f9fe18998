import type { Server } from 'node:https';
import type { ConsulAgent } from '../consul.ts';
import type { ControlPlane } from '../control-plane.ts';
import { entries, type Entry } from './catalog.ts';
import { EndpointsController, type Harm } from './endpoints-controller.ts';
import { defaultSettings, type Settings } from './injection.ts';
import { startWebhook } from './webhook.ts';

/** Stands in for consul-k8s: its webhook, and its endpoints controller writing to a real Consul. */
export class ConsulK8s {
  readonly controller: EndpointsController;
  readonly #controlPlane: ControlPlane;
  readonly #consul: ConsulAgent;
  readonly #settings: Settings;
  readonly #overrides = new Map<string, Partial<Settings>>();
  #webhook: Server | undefined;

  constructor(controlPlane: ControlPlane, consul: ConsulAgent, settings: Partial<Settings>) {
    this.#controlPlane = controlPlane;
    this.#consul = consul;
    this.#settings = { ...defaultSettings, ...settings };
    this.controller = new EndpointsController(controlPlane.api, consul);
  }

  async start(): Promise<void> {
    const settingsFor = (namespace: string) => ({ ...this.#settings, ...this.#overrides.get(namespace) });
    this.#webhook = await startWebhook(this.#controlPlane, settingsFor);
  }

  /** Injects a namespace's new Pods as another installation would, so that one lab can serve many scenarios. */
  configure(namespace: string, settings: Partial<Settings>): void {
    this.#overrides.set(namespace, settings);
  }

  /** What Consul's catalog holds for a namespace's Pods, proxies included. */
  entries(namespace: string): Promise<Entry[]> {
    return entries(this.#consul, { 'k8s-namespace': namespace });
  }

  /** The Consul service names under which a namespace's Pods are registered. */
  async serviceNames(namespace: string): Promise<string[]> {
    const services = (await this.entries(namespace)).filter(({ Kind }) => Kind !== 'connect-proxy');
    return [...new Set(services.map(({ Service }) => Service))].toSorted();
  }

  harm(namespace: string): Harm[] {
    return this.controller.harm.filter((harm) => harm.namespace === namespace);
  }

  deregistered(namespace: string): Entry[] {
    return this.controller.deregistered.filter(({ Meta }) => Meta['k8s-namespace'] === namespace);
  }

  cutOff(namespace: string): Entry[] {
    return this.controller.cutOff.filter(({ Meta }) => Meta['k8s-namespace'] === namespace);
  }

  stop(): void {
    this.controller.stop();
    this.#webhook?.close().closeAllConnections();
  }
}
