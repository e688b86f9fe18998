import { bySeverity } from '../api/finding.ts';
import { definitionsOf, type Check } from '../engine/check.ts';
import { annotationMisplaced } from './annotations/annotation-misplaced.ts';
import { annotationUnknown } from './annotations/annotation-unknown.ts';
import { invalidAnnotation, unquotedValue } from './annotations/invalid-annotation.ts';
import { callsFailing } from './calls/calls-failing.ts';
import { portMismatch } from './calls/port-mismatch.ts';
import { proxyStale } from './calls/proxy-stale.ts';
import { routeDeadEnd } from './calls/route-dead-end.ts';
import { configConflict } from './config/config-conflict.ts';
import { configNotSynced } from './config/config-not-synced.ts';
import { configStuckDeleting } from './config/config-stuck-deleting.ts';
import { nameMisspelled } from './config/name-misspelled.ts';
import { configEntryNotReady, resourceNotReady } from './config/resource-not-ready.ts';
import { certificateExpiring } from './control-plane/certificate-expiring.ts';
import { componentFailing } from './control-plane/component-failing.ts';
import { consulNoLeader } from './control-plane/consul-no-leader.ts';
import { injectorDown } from './control-plane/injector-down.ts';
import { injectorUntrusted } from './control-plane/injector-untrusted.ts';
import { memberFailed } from './control-plane/member-failed.ts';
import { quorumAtRisk } from './control-plane/quorum-at-risk.ts';
import { tokensLeaked } from './control-plane/tokens-leaked.ts';
import { valueIgnored } from './control-plane/value-ignored.ts';
import { gatewayNotAuthorized, gatewayPoliciesNotWritten } from './gateways/gateway-not-authorized.ts';
import { gatewayRouteBroken, gatewayRouteBrokenInKubernetes } from './gateways/gateway-route-broken.ts';
import { exportedToNobody, peeringBroken, upstreamNotExported } from './gateways/peering-broken.ts';
import { duplicateNodeName } from './nodes/duplicate-node-name.ts';
import { staleNode } from './nodes/stale-node.ts';
import { ghostInstance } from './registration/ghost-instance.ts';
import { podNotRegistered } from './registration/pod-not-registered.ts';
import { registrationWrong } from './registration/registration-wrong.ts';
import { headlessNotDialable } from './services/headless-not-dialable.ts';
import { headlessProxyUnsupported } from './services/headless-proxy-unsupported.ts';
import { ignoreMisplaced } from './services/ignore-misplaced.ts';
import { multipleServices } from './services/multiple-services.ts';
import { nameShared } from './services/name-shared.ts';
import { portNotMeshed } from './services/port-not-meshed.ts';
import { portUndeclared } from './services/port-undeclared.ts';
import { serviceLeftHeadless } from './services/service-left-headless.ts';
import { serviceMissing } from './services/service-missing.ts';
import { serviceOrphaned } from './services/service-orphaned.ts';
import { serviceSuperseded, serviceTakenOver } from './services/service-superseded.ts';
import { syncConflict, syncShadowsConsul } from './services/sync-conflict.ts';
import { targetPortMissing } from './services/target-port-missing.ts';
import { upgradeUnsupported } from './upgrade/upgrade-unsupported.ts';
import { upstreamDenied, upstreamDeniedInFiles } from './upstreams/upstream-denied.ts';
import { upstreamUnknown } from './upstreams/upstream-unknown.ts';
import { hostNetworkInjected } from './workloads/host-network-injected.ts';
import { initFailing } from './workloads/init-failing.ts';
import { jobHeldOpen } from './workloads/job-held-open.ts';
import { nodeFailing } from './workloads/node-failing.ts';
import { manifestRefused, podsRefused } from './workloads/pods-refused.ts';
import { redirectionMissing } from './workloads/redirection-missing.ts';
import { serviceAccountMismatch } from './workloads/service-account-mismatch.ts';
import { sidecarFailing } from './workloads/sidecar-failing.ts';
import { sidecarMissing } from './workloads/sidecar-missing.ts';
import { sidecarOutdated } from './workloads/sidecar-outdated.ts';

/** Every check. Findings of one severity are shown in this order. */
export const CHECKS: readonly Check[] = [
  upgradeUnsupported,
  componentFailing,
  consulNoLeader,
  injectorDown,
  injectorUntrusted,
  quorumAtRisk,
  certificateExpiring,
  nodeFailing,
  serviceMissing,
  hostNetworkInjected,
  invalidAnnotation,
  unquotedValue,
  serviceAccountMismatch,
  multipleServices,
  targetPortMissing,
  ignoreMisplaced,
  sidecarMissing,
  headlessProxyUnsupported,
  serviceSuperseded,
  serviceTakenOver,
  serviceLeftHeadless,
  serviceOrphaned,
  nameShared,
  staleNode,
  duplicateNodeName,
  ghostInstance,
  podNotRegistered,
  registrationWrong,
  podsRefused,
  manifestRefused,
  initFailing,
  sidecarFailing,
  redirectionMissing,
  portUndeclared,
  jobHeldOpen,
  sidecarOutdated,
  ...annotationUnknown,
  ...annotationMisplaced,
  configConflict,
  configNotSynced,
  configStuckDeleting,
  nameMisspelled,
  valueIgnored,
  resourceNotReady,
  configEntryNotReady,
  gatewayRouteBroken,
  gatewayRouteBrokenInKubernetes,
  gatewayNotAuthorized,
  gatewayPoliciesNotWritten,
  peeringBroken,
  upstreamNotExported,
  exportedToNobody,
  syncConflict,
  syncShadowsConsul,
  upstreamUnknown,
  upstreamDenied,
  upstreamDeniedInFiles,
  routeDeadEnd,
  portMismatch,
  portNotMeshed,
  headlessNotDialable,
  proxyStale,
  callsFailing,
  memberFailed,
  tokensLeaked,
];

export const DEFINITIONS = definitionsOf(CHECKS);

export const REASONS = DEFINITIONS.map(({ reason }) => reason);

export const worstFirst = bySeverity(REASONS);
