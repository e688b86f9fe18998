// What people and controllers do to a namespace. Names and labels are few, so that they collide.
import fc from 'fast-check';
import { INVALID } from './oracle.ts';
import { mostly } from './run.ts';

const kind = mostly(1, 'Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'CronJob', 'Rollout', 'Pod');
const name = fc.constantFrom('web', 'api', 'db');
const labels = mostly(1, { app: 'a' }, { app: 'b' }, { app: 'a', tier: 'x' }, { tier: 'x' });
const extraLabels = mostly(2, {}, { version: '1' }, { version: '2' }, { tier: 'x' });
const state = mostly(1, 'new', 'addressed', 'running');
const pick = fc.nat(11);

const template = fc.record({
  extraLabels,
  consul: mostly(
    1,
    {},
    { 'connect-service': 'web' },
    { 'connect-service': 'other' },
    { 'connect-service': 'web,api' },
    { 'kubernetes-service': 'web' },
    { 'kubernetes-service': 'front' },
    { 'gateway-kind': 'mesh-gateway' },
  ),
  invalid: mostly(7, {}, ...INVALID),
  hostNetwork: mostly(6, false, true),
  redirect: mostly(3, true, false),
  injected: mostly(12, true, false),
  account: mostly(6, undefined, 'default', 'web', 'api'),
  generate: mostly(5, undefined, 'true', 'true', 'false'),
});

/** Each is one mark short of being ours. */
export const DISGUISES = ['otherInstall', 'unlabelled', 'otherOwner', 'ported', 'managed', 'applied'];

const change = (weight, type, fields = {}) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), ...fields }),
});
const deploy = change(4, 'deploy', { kind, name, labels, template, state, replicas: mostly(3, 1, 2) });

const anyChange = fc.oneof(
  deploy,
  change(4, 'rollOut', { pick, template, state }),
  change(1, 'restart', { pick }),
  change(2, 'copyPod', { pick, template }),
  change(4, 'runKubelet'),
  change(2, 'retireOldPods', { pick }),
  change(1, 'scale', { pick, replicas: fc.nat(2) }),
  change(1, 'endPod', { pick, how: fc.constantFrom('terminating', 'finished', 'gone') }),
  change(1, 'endWorkload', { pick, how: fc.constantFrom('finished', 'leaving', 'gone') }),
  change(3, 'addService', {
    name: fc.constantFrom('front', 'metrics', 'web', 'api'),
    selector: fc.oneof(labels, extraLabels),
    variant: mostly(3, 'plain', 'ignored', 'namedPort', 'externalName'),
  }),
  change(2, 'deleteService', { pick }),
  change(1, 'disguiseService', { pick, disguise: fc.constantFrom(...DISGUISES) }),
);

/** `seen` is false for a change that the next one follows before the operator has looked. */
const step = (changes) => fc.record({ change: changes, seen: mostly(5, true, false) });

export const histories = fc.record({
  approving: fc.boolean(),
  steps: fc
    .tuple(step(deploy.arbitrary), fc.array(step(anyChange), { maxLength: 14, size: 'max' }))
    .map(([first, rest]) => [first, ...rest]),
});
