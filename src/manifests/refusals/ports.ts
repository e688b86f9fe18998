// The webhook resolves most of these ports whether or not the Pod uses them.
import { CONSUL, consulKey } from '../../consul-k8s/annotations.ts';
import type { ForeseenRefusal } from '../../model/kubernetes/foreseen.ts';
import { portValue } from '../../model/kubernetes/pod.ts';
import { nulls } from '../../util/collections.ts';
import { listOf, nearest, quoted } from '../../util/text.ts';
import { badValue, has, switchOf, type Applicant } from './applicant.ts';

const METRICS_PORT = `${CONSUL}service-metrics-port`;
const UNPRIVILEGED = 1024;
const MAX_PORT = 65_535;

export function badPorts(applicant: Applicant): ForeseenRefusal[] {
  const merges = mergesMetrics(applicant);
  return [
    ...(applicant.annotations[METRICS_PORT] ? outOfRange(applicant, METRICS_PORT, 1) : unknownServicePort(applicant)),
    ...outOfRange(applicant, `${CONSUL}prometheus-scrape-port`),
    ...(has(applicant, 'gracefulShutdown')
      ? outOfRange(applicant, `${CONSUL}sidecar-proxy-lifecycle-graceful-port`)
      : []),
    ...(merges ? [...outOfRange(applicant, `${CONSUL}merged-metrics-port`), ...incompleteTls(applicant)] : []),
  ];
}

/** Only the first of a list is read. */
function firstOf({ annotations }: Applicant, key: string): string {
  return annotations[key]?.split(',')[0] ?? '';
}

function outOfRange(applicant: Applicant, key: string, least = UNPRIVILEGED): ForeseenRefusal[] {
  if (!applicant.annotations[key]) return [];
  const port = portValue(applicant.settings, firstOf(applicant, key));
  if (port >= least && port <= MAX_PORT) return [];
  return [
    badValue(applicant, key, `is not a port from ${least} to ${MAX_PORT}, by number or by a container port's name`),
  ];
}

/** It stands in for the metrics port, and any number will do. */
function unknownServicePort(applicant: Applicant): ForeseenRefusal[] {
  const { annotations, settings } = applicant;
  const text = annotations[consulKey.ports];
  const first = firstOf(applicant, consulKey.ports);
  if (!text || portValue(settings, first) !== 0 || /^(\+?0+|-\d+)$/.test(first)) return [];
  const ports = settings.ports.filter(({ native }) => !native);
  const names = ports.flatMap(({ name }) => name ?? []);
  const meant = nearest(first, names) ?? ports[0]?.name ?? ports[0]?.number.toString();
  const problem = `names no port of the Pod's containers, which have ${listOf(names.map(quoted)) || 'no named port'}`;
  return [badValue(applicant, consulKey.ports, problem, meant && meant + text.slice(first.length))];
}

function mergesMetrics(applicant: Applicant): boolean {
  const { annotations, settings } = applicant;
  const chosen = [METRICS_PORT, consulKey.ports].find((key) => annotations[key]);
  const hasPort = chosen
    ? portValue(settings, firstOf(applicant, chosen)) > 0
    : !(consulKey.ports in annotations) && settings.ports.some(({ native }) => !native);
  return hasPort && [consulKey.metrics, consulKey.metricsMerging].every((key) => switchOf(applicant, key, false));
}

const TLS_PARTS = [['ca-file', 'ca-path'], ['cert-file'], ['key-file']].map((names) =>
  names.map((name) => `${CONSUL}prometheus-${name}`),
);

function incompleteTls(applicant: Applicant): ForeseenRefusal[] {
  const given = TLS_PARTS.flat().filter((key) => applicant.annotations[key]);
  const missing = TLS_PARTS.filter((keys) => !keys.some((key) => given.includes(key)));
  if (given[0] === undefined || missing.length === 0) return [];
  return [
    {
      ...badValue(applicant, given[0], `needs ${listOf(missing.map((keys) => keys.join(' or ')))} beside it`),
      remedy: 'Add what is missing, or serve the metrics without TLS',
      change: { metadata: { annotations: nulls(given) } },
    },
  ];
}
