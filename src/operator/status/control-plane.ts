import type { ControlPlaneState } from '../../api/meshhealth.ts';
import { Installation } from '../../consul-k8s/installation.ts';
import { formatVersion } from '../../consul-k8s/releases.ts';
import { stageOf } from '../../consul-k8s/start-up.ts';
import type { Sources } from '../../engine/sources.ts';
import type { Settings } from '../../model/settings.ts';
import { COMPONENTS } from '../../sources/kubernetes/components/index.ts';
import { INJECTORS } from '../../sources/kubernetes/injectors.ts';
import { groupBy, sumOf } from '../../util/collections.ts';
import { compareText } from '../../util/text.ts';

/** Consul's release in a line: its version, and how many Pods of each part are ready. */
export function controlPlaneOf(sources: Sources, settings: Settings): ControlPlaneState {
  const { version } = new Installation(settings, sources.watchOf(INJECTORS)?.value);
  const parts = sources.watchOf(COMPONENTS)?.value.all.filter(({ kind }) => kind !== 'Job') ?? [];
  return {
    version: version && formatVersion(version),
    components: [...groupBy(parts, ({ role }) => role)]
      .map(([name, own]) => ({
        name,
        ready: sumOf(own, ({ ready }) => ready),
        wanted: sumOf(own, ({ wanted }) => wanted),
      }))
      .toSorted((a, b) => stageOf(a.name) - stageOf(b.name) || compareText(a.name, b.name)),
  };
}
