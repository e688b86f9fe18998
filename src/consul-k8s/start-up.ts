// The order in which the parts of Consul's chart come up, by their label `component`.

/** Any other part comes up beside the certificate manager, which only the injector needs. */
const STAGES: ReadonlyMap<string, number> = new Map([
  ['tls-init', 0],
  ['gossip-encryption-autogenerate', 0],
  ['server', 1],
  ['server-acl-init', 2],
  ['partition-init', 2],
  ['webhook-cert-manager', 3],
  ['connect-injector', 4],
]);

/** These wait in their init container until the injector has registered them. */
const REGISTERED = /-gateway$|^consul-telemetry-collector$/;

/** These wait for no other part. The ACL Job's cleanup waits until that Job has succeeded. */
const INDEPENDENT = /^(webhook-cert-manager|cni)$|(?<!acl-init)-cleanup$/;

export function stageOf(role: string): number {
  return STAGES.get(role) ?? (REGISTERED.test(role) ? 5 : 3);
}

export function waitsFor(role: string, other: string): boolean {
  if (other === 'webhook-cert-manager') return role === 'connect-injector';
  return STAGES.has(other) && !INDEPENDENT.test(role) && stageOf(other) < stageOf(role);
}

/** All that it does for the others is to write a Secret, so only a container that has never run can be waiting for it. */
export function onlyWritesSecrets(role: string): boolean {
  return stageOf(role) === 0 || role === 'webhook-cert-manager';
}

/** No call and no new Pod depends on it. */
export function isAuxiliary(role: string): boolean {
  return /-cleanup$|^consul-telemetry-collector$/.test(role);
}
