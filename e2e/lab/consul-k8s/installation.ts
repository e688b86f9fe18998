import type { ConsulAgent } from '../consul/agent.ts';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import type { InitCheck } from '../kubernetes/kubelet.ts';
import { entries, type Entry } from './catalog.ts';
import { defaultSettings, type Settings } from './injection.ts';
import { type Harm, Witness } from './witness.ts';

/** consul-k8s as a scenario sees it, whether it is the real one or the stand-in. */
export abstract class Installation {
  protected readonly controlPlane: ControlPlane;
  protected readonly consul: ConsulAgent;
  protected readonly witness: Witness;
  /** Once it has started, `version` is the one that it stamps on Pods. */
  readonly settings: Settings;

  constructor(controlPlane: ControlPlane, consul: ConsulAgent, settings: Partial<Settings>) {
    this.controlPlane = controlPlane;
    this.consul = consul;
    this.settings = { ...defaultSettings, ...settings };
    this.witness = new Witness(controlPlane.api);
  }

  /** Runs Consul's init container for a kubelet that runs nothing. */
  abstract readonly initCheck: InitCheck;

  abstract start(): Promise<void>;

  /** Whether `configure` can give a namespace these settings. */
  abstract plays(settings?: Partial<Settings>): boolean;

  /** Treats a namespace's new Pods as another installation would, so that one lab can serve many scenarios. */
  abstract configure(namespace: string, settings: Partial<Settings>): void;

  /** Takes the controller down: the entries of Endpoints that are deleted meanwhile leak. */
  abstract pause(): Promise<void>;

  /** Brings the controller back, after a pause or a crash. */
  abstract resume(): Promise<void>;

  abstract stop(): void;

  /** What Consul's catalog holds for a namespace's Pods, proxies included. */
  entries(namespace: string): Promise<Entry[]> {
    return entries(this.consul, { 'k8s-namespace': namespace });
  }

  /** Those of them that get traffic. An entry that has lost its Service stays, failed, for as long as its Pod does. */
  async passing(namespace: string): Promise<Entry[]> {
    const failed = await this.consul.get<{ CheckID: string }[]>('/v1/health/state/critical');
    const all = await this.entries(namespace);
    return all.filter(({ ID }) => !failed.some(({ CheckID }) => CheckID === `${namespace}/${ID}`));
  }

  /** The Consul service names under which a namespace's Pods are registered. */
  async serviceNames(namespace: string): Promise<string[]> {
    const services = (await this.entries(namespace)).filter(({ Kind }) => Kind !== 'connect-proxy');
    return [...new Set(services.map(({ Service }) => Service))].toSorted();
  }

  harm(namespace: string): Harm[] {
    return this.witness.harm.filter((harm) => harm.namespace === namespace);
  }

  /** Every entry that it has removed, or failed for having left Endpoints. */
  deregistered(namespace: string): Entry[] {
    return this.witness.deregistered.filter(({ Meta }) => Meta['k8s-namespace'] === namespace);
  }

  /** Those of them whose Pod was running at the time, and not on its way out. */
  cutOff(namespace: string): Entry[] {
    return this.witness.cutOff.filter(({ Meta }) => Meta['k8s-namespace'] === namespace);
  }
}
