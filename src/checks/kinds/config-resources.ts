// consul-k8s's config-entry resources. They bear on each other, so they are judged in one pass.
import { consulKey } from '../../consul-k8s/annotations.ts';
import { ONE_KEY, type Reported } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import type { ObjectKind } from '../../engine/object-check.ts';
import {
  CONFIG_API_VERSION,
  CONFIG_GROUP,
  type ConfigResource,
  type ConfigResources,
} from '../../model/consul/config-entry.ts';
import type { Pod } from '../../model/kubernetes/pod.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { groupBy } from '../../util/collections.ts';
import type { Indexer } from '../../util/store.ts';
import { skipUnlisted } from '../unchecked.ts';

export interface ConfigView extends View {
  readonly resources: ConfigResources;
  /** The resources of these kinds for the entry of this name, as `from` means it. The oldest is first. */
  readonly claiming: (kinds: readonly string[], entry: string, from: ConfigResource) => ConfigResource[];
}

export const configResources: ObjectKind<ConfigResource, Reported, ConfigView, never> = {
  scope: {
    name: 'config',
    needs: [CONFIG_RESOURCES],
    optional: [PODS],
    keys: () => ONE_KEY,
    triggers: [on(CONFIG_RESOURCES, () => ONE_KEY)],
    view: (view) => ({ ...view, resources: view.get(CONFIG_RESOURCES), claiming: claimsAmong(view) }),
    settle: 'services',
  },
  all(view) {
    const { resources, settings } = view;
    skipUnlisted(resources, CONFIG_GROUP, view);
    return new Set(
      resources.all.filter(({ namespace }) => namespace === undefined || inScope(settings.scope, namespace)),
    );
  },
  subjectOf: subjectOfResource,
};

export function subjectOfResource({ type: { kind }, namespace, name, uid, silenced }: ConfigResource): Reported {
  return { apiVersion: CONFIG_API_VERSION, kind, namespace, name, uid, silenced };
}

function claimsAmong(view: View): ConfigView['claiming'] {
  const { all, declared } = view.get(CONFIG_RESOURCES);
  // In files, another namespace may as well be another cluster.
  const apart = declared || mirrors(view);
  const placeOf = ({ namespace, destinationNamespace }: ConfigResource): string | undefined =>
    declared ? `${namespace}/${destinationNamespace}` : (destinationNamespace ?? namespace);
  const named = groupBy(
    all.toSorted((a, b) => a.createdAt - b.createdAt),
    ({ type, entry }) => `${type.kind}/${entry}`,
  );
  const isShared = ({ type }: ConfigResource, from: ConfigResource): boolean =>
    !apart || (!type.mirrored && !(declared && type === from.type));
  return (kinds, entry, from) =>
    kinds
      .flatMap((kind) => named.get(`${kind}/${entry}`) ?? [])
      .filter((each) => isShared(each, from) || placeOf(each) === placeOf(from));
}

const byTenancy: Indexer<Pod> = ({ annotations }) => (consulKey.namespace in annotations ? ['namespaced'] : []);

/** Whether each Kubernetes namespace has a Consul namespace of its own. Without the flag, any sign of those counts. */
function mirrors(view: View): boolean {
  return (
    view.installation().isOn('enable-k8s-namespace-mirroring') ??
    (view.settings.consulNamespace !== undefined ||
      view.get(CONFIG_RESOURCES).all.some(({ destinationNamespace }) => destinationNamespace) ||
      Boolean(view.lastKnown(PODS)?.find(byTenancy, 'namespaced').size))
  );
}
