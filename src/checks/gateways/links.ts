// What each gateway is told to carry: an ingress gateway's listeners, a terminating gateway's services, and routes.
import { sh, type Command } from '../../api/command.ts';
import type { Reported } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import type { GatewayLink } from '../../model/consul/config-entry.ts';
import type { CustomResource, RouteBackend } from '../../model/kubernetes/custom-resource.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { CATALOG } from '../../sources/consul/catalog.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { unique } from '../../util/collections.ts';
import { onResource } from '../config/resources.ts';
import { subjectOfResource } from '../kinds/config-resources.ts';
import { gatewayPods } from './pods.ts';

export type ConfiguredKind = 'ingress-gateway' | 'terminating-gateway';

/** An ingress or a terminating gateway's config entry. */
export interface GatewayEntry {
  readonly kind: ConfiguredKind;
  readonly name: string;
  readonly links: readonly GatewayLink[];
  readonly subject: Reported;
  /** Shows it, or lets a person change it. */
  readonly edit: Command;
}

/** Those that are in force. One with no resource here counts only if its Pods are here: it may be another cluster's. */
export function gatewayEntries(kind: ConfiguredKind, view: View): GatewayEntry[] {
  const resources = view.lastKnown(CONFIG_RESOURCES)?.all.filter(({ type }) => type.entry === kind) ?? [];
  const unwritten = unique(gatewayPods(kind, view).map(({ gateway }) => gateway?.name)).filter(
    (name) => !resources.some(({ entry }) => entry === name),
  );
  const read = unwritten.length > 0 && view.lastKnown(CATALOG) ? view.ask(CONFIG_ENTRIES, kind) : undefined;
  return [
    ...resources
      .filter(
        ({ unsynced, deletedAt, namespace = '' }) =>
          !unsynced && deletedAt === undefined && inScope(view.settings.scope, namespace),
      )
      .map((each) => ({
        kind,
        name: each.entry,
        links: each.links,
        subject: subjectOfResource(each),
        edit: onResource('edit', each),
      })),
    ...(read?.known ? read.value : [])
      .filter(({ Name }) => unwritten.includes(Name))
      .map(({ Name: name, Services, Listeners }) => ({
        kind,
        name,
        links: [
          ...(Services ?? []).map((each) => ({ service: each.Name })),
          ...(Listeners ?? []).flatMap(({ Port, Services: own }) =>
            (own ?? []).map((each) => ({ service: each.Name, port: Port })),
          ),
        ],
        subject: { kind: 'ConsulService', name },
        edit: sh`consul config read -kind ${kind} -name ${name}`,
      })),
  ];
}

/** Each once. */
export function backendsOf({ route }: CustomResource): RouteBackend[] {
  const all = route?.rules.flatMap(({ backends }) => backends) ?? [];
  return [...new Map(all.map((each) => [`${each.kind} ${each.namespace}/${each.name}`, each])).values()];
}
