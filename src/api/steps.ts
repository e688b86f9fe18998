// The steps of `explain`.

/** What a Pod needs to serve in the mesh, in the order in which it comes about. */
export const OWN_STEPS = [
  'injected',
  'selected by a Service',
  'in Endpoints',
  'registered',
  'past init',
  'sidecar ready',
  'passing',
] as const;

/** What it needs besides, to call another service. */
export const CALL_STEPS = [
  'resolves',
  'routed',
  'exists',
  'has passing instances',
  'reachable',
  'allowed',
  'delivered',
] as const;

/** What the proxies themselves say, of one call or of all. */
export const PROXY_STEPS = ['proxies in sync', 'traffic'] as const;

/** What a part of Consul's own release needs. */
export const COMPONENT_STEPS = ['created', 'scheduled', 'started', 'ready'] as const;

/** What a route or another resource needs, before any call. */
const RESOURCE_STEPS = ['accepted', 'gateway ready'] as const;

export type StepName = (
  typeof OWN_STEPS | typeof CALL_STEPS | typeof PROXY_STEPS | typeof COMPONENT_STEPS | typeof RESOURCE_STEPS
)[number];

/** What a Pod that cannot be registered never gets through. */
export const REGISTRATION_STEPS = ['selected by a Service', 'in Endpoints', 'registered', 'past init'] as const;
