// What cannot go together with the transparent proxy, and the Namespace labels that switch it.
import { consulKey } from '../../consul-k8s/annotations.ts';
import { fieldAt } from '../../model/kubernetes/field.ts';
import type { ForeseenRefusal } from '../../model/kubernetes/foreseen.ts';
import { isMultiPort } from '../../model/kubernetes/pod.ts';
import { valueAt } from '../../util/collections.ts';
import { listOf, parseBool, quoted } from '../../util/text.ts';
import { redirectsByDefault } from '../admission.ts';
import { badValue, has, switchOf, type Applicant } from './applicant.ts';

/** The Pod's annotation, else its Namespace's label. The chart's default for DNS is that for the proxy, once there is one. */
function isOn({ annotations, home, installation }: Applicant, key: string): boolean {
  if (installation.supports('endpointsController') === false) return false;
  const stated = key === consulKey.dns ? installation.flag('enable-consul-dns') : undefined;
  return parseBool(annotations[key] ?? home.labels[key] ?? stated ?? String(redirectsByDefault(installation))) === true;
}

export function badNamespaceLabels(applicant: Applicant): ForeseenRefusal[] {
  const { annotations, home } = applicant;
  const readsDns = isOn(applicant, consulKey.transparentProxy) && has(applicant, 'namespaceDnsLabel');
  return [consulKey.transparentProxy, ...(readsDns ? [consulKey.dns] : [])].flatMap((key) => {
    const text = home.labels[key];
    if (text === undefined || key in annotations || parseBool(text) !== undefined) return [];
    return {
      field: fieldAt('metadata', 'labels', key),
      within: home.declaration,
      cause: `Namespace ${home.namespace} has the label ${key} ${quoted(text)}, which is not a boolean`,
      remedy: 'Set the label to "true" or "false"',
    };
  });
}

export function ownDnsConfig(applicant: Applicant): ForeseenRefusal[] {
  const canOptOut = has(applicant, 'dnsOptOut');
  // Before, the webhook changed a Pod's DNS whatever the Pod or its Namespace asked for.
  const asking = canOptOut ? applicant : { ...applicant, annotations: {}, home: { ...applicant.home, labels: {} } };
  const redirected = isOn(applicant, consulKey.transparentProxy) && isOn(asking, consulKey.dns);
  if (!redirected || !valueAt(applicant.spec, ['dnsConfig']) || !has(applicant, 'dataplane')) return [];
  return [
    {
      field: fieldAt('spec', 'dnsConfig'),
      cause: "The Pod has a dnsConfig, and consul-k8s redirects a Pod's DNS only if it has none",
      remedy: canOptOut ? 'Drop the dnsConfig, or keep it and do without .consul names' : 'Drop the dnsConfig',
      change: canOptOut ? { metadata: { annotations: { [consulKey.dns]: 'false' } } } : { spec: { dnsConfig: null } },
    },
  ];
}

export function multiPortConflicts(applicant: Applicant): ForeseenRefusal[] {
  if (!isMultiPort(applicant.settings) || !has(applicant, 'multiPortPods')) return [];
  const conflicts = [
    { key: consulKey.transparentProxy, name: 'the transparent proxy', on: isOn(applicant, consulKey.transparentProxy) },
    { key: consulKey.metrics, name: 'metrics', on: switchOf(applicant, consulKey.metrics, false) },
    {
      key: consulKey.metricsMerging,
      name: 'metrics merging',
      on: switchOf(applicant, consulKey.metricsMerging, false),
    },
  ].filter(({ on }) => on);
  if (conflicts.length === 0) return [];
  const names = listOf(conflicts.map(({ name }) => name));
  return [
    {
      ...badValue(applicant, consulKey.service, `lists several services, which rules out ${names}`),
      remedy: `Turn off ${names}`,
      change: { metadata: { annotations: Object.fromEntries(conflicts.map(({ key }) => [key, 'false'])) } },
    },
  ];
}
