import { step, steps, type Step } from '../../api/advice.ts';
import { sh, type Command } from '../../api/command.ts';
import { isDown, type Injector } from '../../consul-k8s/injector.ts';
import { clusterCheck } from '../../engine/check.ts';
import type { View } from '../../engine/module.ts';
import { WEBHOOK_CERTIFICATES } from '../../sources/kubernetes/webhook-certificates.ts';
import type { Blocked } from './blocked.ts';
import { INJECTOR_READS, lastingFailure, outages, type Outage } from './injector-outage.ts';

export const injectorUntrusted = clusterCheck({
  reason: 'InjectorUntrusted',
  summary: "The API server does not trust the certificate of consul-k8s's injector.",
  severity: 'error',
  alerts: { error: 'InjectorFailing' },
  steps: ['injected'],
  ...INJECTOR_READS,
  optional: [...(INJECTOR_READS.optional ?? []), WEBHOOK_CERTIFICATES],
  find(view) {
    for (const shown of view.lastKnown(WEBHOOK_CERTIFICATES)?.values() ?? [])
      if (!shown.known)
        view.skip(`The injector's certificate cannot be read, so it shows only once Pods are refused: ${shown.why}`);
    return outages(view, untrusted);
  },
});

/** It stays Ready meanwhile, since its probe only tests that the certificate's files are not empty. */
function untrusted(injector: Injector, blocked: readonly Blocked[], view: View): Outage | undefined {
  const { namespace, trustedUntil, name } = injector;
  // One that is not up may be starting. If it is not, or cannot be reached, that is InjectorDown.
  if (isDown(injector) || lastingFailure('unreachable', blocked, injector, view) !== undefined) return undefined;
  const words = lastingFailure('untrusted', blocked, injector, view);
  const expired = trustedUntil !== undefined && view.reached(trustedUntil);
  const empty = trustedUntil === undefined && view.reached(injector.configuredAt + view.settings.graceMs);
  const read = view.lastKnown(WEBHOOK_CERTIFICATES)?.get(name);
  const shown = read?.known && trustedUntil !== undefined ? read.value : undefined;
  const cause =
    (expired && `The CA bundle of Consul's webhook ${name} expired at ${new Date(trustedUntil).toISOString()}.`) ||
    (empty && `The CA bundle of Consul's webhook ${name} holds no certificate.`) ||
    (words && `The API server rejects the certificate of Consul's injector: ${words}.`) ||
    (shown &&
      view.reached(shown.until) &&
      `The serving certificate of Consul's injector expired at ${new Date(shown.until).toISOString()}.`) ||
    (shown &&
      !shown.trusted &&
      `The CA bundle of Consul's webhook ${name} has not signed the injector's serving certificate.`);
  if (!cause) return undefined;
  const manager = (prose: string, command: Command): Step =>
    namespace === undefined
      ? { prose: `${prose}.` }
      : step(prose, sh`kubectl -n ${namespace} ${command} -l component=webhook-cert-manager`);
  return {
    cause,
    // An upgrade of the chart can empty the bundle for a moment, and a new certificate takes the kubelet a while to mount.
    forMs: words || expired ? undefined : (empty ? 1 : 2) * view.settings.graceMs,
    advice: steps(
      manager(
        "Consul's webhook-cert-manager issues the certificate and writes the bundle. Read its log",
        sh`logs --tail 100`,
      ),
      manager('A restart makes it do both again', sh`rollout restart deployment`),
      "If a GitOps tool applies the webhook's configuration, have it ignore caBundle. If Vault issues the certificate, check Vault instead.",
    ),
  };
}
