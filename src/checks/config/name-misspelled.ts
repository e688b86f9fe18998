import { clusterCheck } from '../../engine/check.ts';
import { silencedBy } from '../../consul-k8s/annotations.ts';
import { inScope } from '../../model/kubernetes/scope.ts';
import { FILES } from '../../sources/files.ts';
import { metadata } from '../../sources/kubernetes/metadata.ts';
import type { Declared } from '../../sources/source.ts';
import { unique, valueAt, valuesAt } from '../../util/collections.ts';
import type { Vocabulary } from '../../util/slips.ts';
import { quoted } from '../../util/text.ts';
import { MOST_SHOWN } from '../upstreams/calls.ts';

const ROUTE = ['spec.rules.*.backendRefs.*.name'];

/** Where each kind names a service. */
const REFERENCES: Readonly<Record<string, readonly string[]>> = {
  ServiceDefaults: ['metadata.name'],
  ServiceIntentions: ['spec.destination.name', 'spec.sources.*.name'],
  ServiceRouter: ['spec.routes.*.destination.service'],
  ServiceSplitter: ['spec.splits.*.service'],
  ServiceResolver: ['metadata.name', 'spec.redirect.service', 'spec.failover.*.service'],
  IngressGateway: ['spec.listeners.*.services.*.name'],
  ExportedServices: ['spec.services.*.name'],
  HTTPRoute: ROUTE,
  TCPRoute: ROUTE,
};

/** Files are seldom all of a mesh, so a name that they lack is no mistake unless it is nearly one of theirs. */
export const nameMisspelled = clusterCheck({
  reason: 'NameMisspelled',
  summary: 'In files, a config entry or a route has a name that is one slip from one that they define.',
  severity: 'warning',
  alerts: { error: false, warning: false },
  needs: [FILES],
  find(view) {
    const { raw, names } = view.get(FILES);
    return raw.flatMap((object) => {
      const slips = slipsIn(object, names).slice(0, MOST_SHOWN);
      if (slips.length === 0) return [];
      const { namespace, name, uid, annotations } = metadata.parse(object.metadata);
      if (!inScope(view.settings.scope, namespace)) return [];
      const { apiVersion, kind } = object;
      return {
        subject: { apiVersion, kind, namespace, name, uid, silenced: silencedBy(annotations) },
        message: slips.map(
          ([word, meant]) => `It names ${quoted(word)}, which no file defines. Did you mean ${quoted(meant)}?`,
        ),
        advice: ['If the name is a mistake, correct it.'],
      };
    });
  },
});

function slipsIn(object: Declared['raw'][number], { services, gateways }: Declared['names']): [string, string][] {
  const namesAt = (path: string): string[] => {
    const keys = path.split('.');
    const key = keys.pop() ?? '';
    // What is elsewhere may be called anything.
    const local = valuesAt(object, keys.join('.')).filter(
      (each) => !valueAt(each, ['peer']) && !valueAt(each, ['datacenter']),
    );
    return local.map((each) => valueAt(each, [key])).filter((each) => typeof each === 'string');
  };
  const slips = (words: readonly string[], known: Vocabulary): [string, string][] =>
    unique(words).flatMap((word) => [known.meant(word) ?? []].flat().map((meant): [string, string] => [word, meant]));
  const parents = namesAt('spec.parentRefs.*.name');
  const isConsuls = !object.kind.endsWith('Route') || parents.some((name) => gateways.has(name));
  return [
    ...slips(parents, gateways),
    ...slips(isConsuls ? (REFERENCES[object.kind] ?? []).flatMap(namesAt) : [], services),
  ];
}
