// What the checks on config-entry resources have in common.
import { onInjector, step, type Step } from '../../api/advice.ts';
import type { Alerts } from '../../api/alerts.ts';
import { sh, type Command } from '../../api/command.ts';
import { ALL_SERVICES, describeSubject } from '../../api/finding.ts';
import type { View } from '../../engine/module.ts';
import { CONFIG_API_VERSION, CONFIG_GROUP, type ConfigResource } from '../../model/consul/config-entry.ts';

export const NOT_APPLIED: Alerts = { error: 'ConfigNotApplied', warning: 'ConfigNotApplied' };

/** The services that a resource concerns. */
export function servicesConcerned({ type, entry }: ConfigResource): string[] {
  return [type.kind === 'ProxyDefaults' || type.kind === 'Mesh' ? ALL_SERVICES : entry];
}

/** Whether it has been unsynced for longer than resources that are applied together take to find their order. */
export function isOverdue({ unsynced }: ConfigResource, { reached, settings }: View): boolean {
  // A controller that has said nothing may be starting, or waiting for its lease.
  return unsynced !== undefined && reached(unsynced.since + (unsynced.reason ? 1 : 2) * settings.graceMs);
}

export function describeResource({ type: { kind }, namespace, name }: ConfigResource): string {
  return describeSubject({ kind, namespace, name });
}

export function onResource(verb: string, { type, namespace, name }: ConfigResource, rest = sh``): Command {
  const action = sh`${verb} ${type.plural}.${CONFIG_GROUP} ${name} ${rest}`;
  return namespace === undefined ? sh`kubectl ${action}` : sh`kubectl -n ${namespace} ${action}`;
}

export function byApplying(purpose: string, manifest: object): Step {
  return { prose: `${purpose}, by applying this: ${JSON.stringify({ apiVersion: CONFIG_API_VERSION, ...manifest })}` };
}

export function controllerLog(view: View): Step {
  const home = view.installation().injector?.namespace;
  return step("See whether consul-k8s's controller runs, and can reach Consul", onInjector(home, sh`logs --tail=50`));
}
