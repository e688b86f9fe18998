import { or, step, steps, type Step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import type { Description } from '../../engine/check.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { PLACEHOLDER } from '../../manifests/placeholders.ts';
import { CONFIG_GROUP, type ConfigResource } from '../../model/consul/config-entry.ts';
import { refusalsOfEntry } from '../../model/consul/entry-rules.ts';
import { ENTRY_HOLDERS } from '../../sources/kubernetes/config-entries.ts';
import { valueAt } from '../../util/collections.ts';
import { parseBool, quoted } from '../../util/text.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { configResources, type ConfigView } from '../kinds/config-resources.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';
import { conflictIn } from './config-conflict.ts';
import { controllerLog, isOverdue, NOT_APPLIED, onResource, servicesConcerned } from './resources.ts';

const MIGRATE = `${CONFIG_GROUP}/migrate-entry`;

export const configNotSynced = objectCheck({
  reason: 'ConfigNotSynced',
  summary: 'A config-entry resource has not reached Consul.',
  severity: 'error',
  alerts: NOT_APPLIED,
  causedBy: OUTAGES,
  on: configResources,
  lookups: [ENTRY_HOLDERS],
  find(resource, view) {
    if (view.resources.declared) return foreseen(resource, view);
    const { deletedAt, unsynced } = resource;
    return (
      deletedAt === undefined &&
      isOverdue(resource, view) &&
      !conflictIn(resource, view) &&
      unsynced &&
      wordsOn(resource, unsynced, view)
    );
  },
  describe: ({ objects: [resource], found: [words] }) => ({
    ...words,
    services: servicesConcerned(resource),
    steps: resource.type.kind === 'ServiceIntentions' ? ['allowed'] : [],
  }),
});

function foreseen({ type, entry, manifest }: ConfigResource, view: ConfigView): Description<never> | undefined {
  const isOn = (flag: string): boolean | undefined => parseBool(view.installation().flag(flag));
  const tenancy = { namespaces: isOn('enable-namespaces'), partitions: isOn('enable-partitions') };
  const refusals = refusalsOfEntry(type.kind, manifest, tenancy).slice(0, MOST_SHOWN);
  if (refusals.length === 0) return undefined;
  const isFilledIn = PLACEHOLDER.test(JSON.stringify([entry, valueAt(manifest, ['spec'])]));
  return {
    severity: isFilledIn ? 'warning' : 'error',
    message: [
      `consul-k8s's webhook or Consul refuses it: ${refusals.map(({ path, fault }) => `${path} ${fault}`).join('; ')}.`,
      isFilledIn && 'Its placeholders may fix that once they are filled in.',
    ],
    advice: ['Correct that, or the entry has no effect.'],
  };
}

function wordsOn(
  resource: ConfigResource,
  why: { reason: string; words: string },
  view: ConfigView,
): Description<never> {
  const entry = `${resource.type.entry} entry ${quoted(resource.entry)}`;
  if (why.reason === 'ExternallyManagedConfigError') return heldElsewhere(resource, entry, why.words, view);
  if (why.reason === 'MigrationFailedError') {
    return {
      message: `It is to adopt Consul's ${entry}, but the two differ, so Consul's stays in force (${why.reason}). No edit takes effect while it has the annotation ${MIGRATE}.`,
      advice: steps(compare(resource), endMigration(resource, 'Once it is synced, or if it was before the last edit')),
    };
  }
  if (!why.reason && !why.words) {
    return {
      message: `consul-k8s's controller has not tried to write its ${entry}, so it has no effect.`,
      advice: [controllerLog(view)],
    };
  }
  const effect = why.words.startsWith('updating') ? ', and the earlier one is still in force' : '';
  const refused = /response code: (400|500)/.test(why.words) && !/no cluster leader/i.test(why.words);
  return {
    message: `Its ${entry} has not reached Consul${effect}. The controller reports ${why.reason || 'this'}: ${why.words}`,
    advice: refused ? [step('Correct what Consul refuses', onResource('edit', resource))] : [controllerLog(view)],
    // A server's restart can fail a resource that nobody has edited for months.
    forMs: view.settings.graceMs,
  };
}

function heldElsewhere(resource: ConfigResource, entry: string, words: string, view: ConfigView): Description<never> {
  const datacenter = /different datacenter: "(.*)"/.exec(words)?.[1];
  const holder = datacenter === undefined ? view.ask(ENTRY_HOLDERS, resource) : undefined;
  const tool = holder?.known && holder.value ? `by ${quoted(holder.value)}` : 'by hand or by another tool';
  const by = datacenter === undefined ? tool : `from datacenter ${quoted(datacenter)}`;
  return {
    message: `Consul already has a different ${entry}, written ${by}, so this resource has no effect (ExternallyManagedConfigError).`,
    advice: steps(
      compare(resource),
      step(
        'Then stop the other writer, and adopt the entry',
        onResource('annotate', resource, sh`--overwrite ${MIGRATE}=true`),
      ),
      endMigration(resource, 'Once it is synced'),
      or(step('leave the entry to its holder, and delete this resource', onResource('delete', resource))),
    ),
  };
}

function compare({ type, entry }: ConfigResource): Step {
  const read = sh`consul config read -kind ${type.entry} -name ${entry}`;
  return step("Make this resource's spec equal to Consul's entry", read);
}

/** The controller refuses every difference from Consul's entry for as long as the annotation is there. */
function endMigration(resource: ConfigResource, when: string): Step {
  const prose = `${when}, remove the annotation, in its manifest too, so that edits take effect`;
  return step(prose, onResource('annotate', resource, sh`${MIGRATE}-`));
}
