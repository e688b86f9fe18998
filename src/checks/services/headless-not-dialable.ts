import { annotate, or, step, type Step } from '../../api/advice.ts';
import { json, sh } from '../../api/command.ts';
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { CheckView } from '../../engine/check.ts';
import { on, type View } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { applicationPorts, excludedInbound, hasPort } from '../../model/calls/ports.ts';
import { CONFIG_API_VERSION, type ConfigResource } from '../../model/consul/config-entry.ts';
import { byController, consulName, isLive, type Pod } from '../../model/kubernetes/pod.ts';
import type { Service } from '../../model/kubernetes/service.ts';
import { CATALOG } from '../../sources/consul/catalog.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { twiceInGrace } from '../../sources/polled.ts';
import { quoted } from '../../util/text.ts';
import { onResource } from '../config/resources.ts';
import { podsThat } from '../kinds/pods.ts';
import { hostNetworkInjected } from '../workloads/host-network-injected.ts';
import { headlessProxyUnsupported } from './headless-proxy-unsupported.ts';
import { multipleServices } from './multiple-services.ts';

const DIALLED_DIRECTLY = { transparentProxy: { dialedDirectly: true } };

export const headlessNotDialable = objectCheck({
  reason: 'HeadlessNotDialable',
  summary: "A StatefulSet's headless Service hands out Pod addresses, which the mesh does not carry.",
  severity: 'warning',
  steps: ['routed'],
  causedBy: [headlessProxyUnsupported, multipleServices, hostNetworkInjected],
  on: podsThat(
    'stateful Pods',
    (pod) => isLive(pod) && pod.injected && pod.redirection !== 'off' && pod.controller?.kind === 'StatefulSet',
  ),
  optional: [CONFIG_RESOURCES, CATALOG],
  triggers: [on(CATALOG, () => [])],
  lookups: [CONFIG_ENTRIES],

  find(pod, view) {
    const headless = view.namespace
      .selecting(pod)
      .find((each) => each.headless && !each.marks && offersPods(each, pod));
    const [serving] = headless ? view.namespace.serving(pod) : [];
    if (!headless || !serving) return undefined;
    // Every StatefulSet has a headless Service, and one with a single Pod has no peer to dial.
    view.again(10 * twiceInGrace(view.settings));
    if (view.get(PODS).find(byController, pod.controller?.uid ?? '', pod.namespace).size < 2) return undefined;
    const name = consulName(pod, serving.name);
    return takesPodAddresses(name, view) === false && { headless, name };
  },

  describe: ({ subject: workload, found: [{ headless, name }] }, view) => ({
    message: [
      `The headless Service ${headless.name} hands out the addresses of its Pods, and the mesh carries a call to such an address only if ${quoted(name)} has dialedDirectly.`,
      'So calls to one of its Pods, such as those between its replicas, fail.',
    ],
    advice: [
      dialDirectly(name, workload.namespace, view),
      or(
        annotate(workload, 'turn redirection off, if its Pods are to talk outside the mesh', {
          [consulKey.transparentProxy]: 'false',
        }),
      ),
    ],
    services: [name],
    upstreams: [name],
    forMs: view.settings.graceMs,
  }),
});

/** On a port that its sidecar guards. With no ports listed, that can be any. */
function offersPods(service: Service, pod: Pod): boolean {
  const excluded = excludedInbound(pod);
  if (service.ports.length === 0) return excluded.length === 0;
  return applicationPorts(service, pod).some(({ target }) => !hasPort(excluded, target));
}

function defaultsOf(name: string, view: View): ConfigResource[] | undefined {
  const all = view.lastKnown(CONFIG_RESOURCES)?.all;
  return all?.filter(
    ({ type, entry }) => type.kind === 'ProxyDefaults' || (type.kind === 'ServiceDefaults' && entry === name),
  );
}

/** Through the mesh or, in permissive mode, beside it. Undefined if that cannot be seen. */
function takesPodAddresses(name: string, view: CheckView): boolean | undefined {
  const resources = defaultsOf(name, view);
  if (resources?.some((each) => each.takesPodAddresses)) return true;
  if (!view.lastKnown(CATALOG)) {
    // The ProxyDefaults may be in a namespace that is not read.
    const seesAll = view.lastKnown(CONFIG_RESOURCES)?.refused.length === 0 && !view.settings.scope.namespaces;
    return seesAll
      ? false
      : view.skip('Whether a service has dialedDirectly takes a Consul address, or every ProxyDefaults, to see.');
  }
  view.again(twiceInGrace(view.settings));
  const reads = [view.ask(CONFIG_ENTRIES, 'service-defaults'), view.ask(CONFIG_ENTRIES, 'proxy-defaults')];
  const isSet = reads.some(
    (read, isGlobal) =>
      read.known &&
      read.value.some(
        (each) =>
          (isGlobal || each.Name === name) &&
          (each.TransparentProxy?.DialedDirectly || each.MutualTLSMode === 'permissive'),
      ),
  );
  return isSet || (reads.every(({ known }) => known) ? false : view.skip("Consul's config entries cannot be read."));
}

function dialDirectly(name: string, namespace: string, view: View): Step {
  const purpose =
    'Let its Pods be dialled directly. To call each other, they also need an intention, and their own service as a declared upstream';
  const own = defaultsOf(name, view)?.find(({ type }) => type.kind === 'ServiceDefaults');
  if (own) return step(purpose, onResource('patch', own, sh`--type merge -p ${json({ spec: DIALLED_DIRECTLY })}`));
  const manifest = {
    apiVersion: CONFIG_API_VERSION,
    kind: 'ServiceDefaults',
    metadata: { name, namespace },
    spec: DIALLED_DIRECTLY,
  };
  return step(purpose, sh`echo ${json(manifest)} | kubectl create -f -`);
}
