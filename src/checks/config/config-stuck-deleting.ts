import { step } from '../../api/advice.ts';
import { json, sh } from '../../api/command.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { FINALIZER, needsHttp, type ConfigResource } from '../../model/consul/config-entry.ts';
import { listOf, quoted } from '../../util/text.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { configResources, type ConfigView } from '../kinds/config-resources.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';
import { controllerLog, describeResource, NOT_APPLIED, onResource, servicesConcerned } from './resources.ts';

export const configStuckDeleting = objectCheck({
  reason: 'ConfigStuckDeleting',
  summary: 'A config-entry resource was deleted, and its finalizer still holds it.',
  severity: 'warning',
  alerts: NOT_APPLIED,
  causedBy: OUTAGES,
  on: configResources,
  find: ({ deletedAt, finalizers }, { resources, reached, settings }) =>
    !resources.declared &&
    deletedAt !== undefined &&
    finalizers.includes(FINALIZER) &&
    reached(deletedAt + 2 * settings.graceMs),
  describe({ objects: [resource] }, view) {
    const { finalizers, unsynced, type, entry } = resource;
    // Any other words are from before the deletion.
    const words = unsynced?.words.startsWith('deleting') ? unsynced.words : undefined;
    const dependants = words ? dependantsOf(resource, words, view) : [];
    const at = `/metadata/finalizers/${finalizers.indexOf(FINALIZER)}`;
    const release = [
      { op: 'test', path: at, value: FINALIZER },
      { op: 'remove', path: at },
    ];
    return {
      message: [
        `It was deleted, and its finalizer holds it until the ${type.entry} entry ${quoted(entry)} is out of Consul.`,
        dependants.length > 0 && `That entry is needed by ${listOf(dependants.map(describeResource))}.`,
        words ? `The controller reports: ${words}` : "consul-k8s's controller has not done that.",
      ],
      advice: [
        ...dependants
          .slice(0, MOST_SHOWN)
          .map((each) =>
            each.namespace === resource.namespace
              ? step(`If ${describeResource(each)} is to go too, delete it`, onResource('delete', each))
              : `Ask the owners of ${describeResource(each)} whether it is to go too.`,
          ),
        dependants.length === 0 && controllerLog(view),
        step(
          'To let the resource go and leave the entry in Consul, as after an uninstall, remove the finalizer',
          onResource('patch', resource, sh`--type json -p ${json(release)}`),
        ),
      ],
      services: servicesConcerned(resource),
    };
  },
});

/** Consul names the service whose entries would no longer hold. */
function dependantsOf(resource: ConfigResource, words: string, view: ConfigView): ConfigResource[] {
  const service = /(?:discovery chain|service) "([^"]+)"/.exec(words)?.[1];
  if (service === undefined) return [];
  const kinds = ['ServiceRouter', 'ServiceSplitter', 'ServiceIntentions'];
  return view.claiming(kinds, service, resource).filter((each) => each !== resource && needsHttp(each));
}
