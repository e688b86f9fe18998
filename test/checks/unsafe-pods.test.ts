import { describe, expect, test } from 'vitest';
import { servicesOf } from '../../src/sources/kubernetes/services/projection.ts';
import { isOurs } from '../../src/model/kubernetes/service.ts';
import { deployment, generated, pod, reference, service, workload } from '../support/objects.ts';
import { briefs, problemsIn } from '../support/rules.ts';

const web = (...revisions) => deployment('web', ...revisions);
const WEB = reference('Deployment', 'web');
const host = { spec: { hostNetwork: true } };
const optIn = { annotations: { 'meshhealth.dev/generate-service': 'true' } };
const running = { state: 'running' };
const typo = { consul: { 'connect-service-upstreams': 'db' } };
const ours = generated('web', { app: 'web' }, WEB);
const pinned = generated('web', { app: 'web', 'pod-template-hash': 'r0' }, WEB, { pinnedBy: 'pod-template-hash' });

describe('a hostNetwork Pod gets no Service, even if it opts in', () => {
  test.for([
    ['with the redirection variable', {}],
    ['with the 0.x script', { redirect: false, init: { command: ['sh', '-c', 'consul connect redirect-traffic'] } }],
    ['with NET_ADMIN', { redirect: false, init: { securityContext: { capabilities: { add: ['NET_ADMIN'] } } } }],
    ['with a privileged init container', { redirect: false, init: { securityContext: { privileged: true } } }],
    ['under the CNI plugin', { init: { env: [] } }],
    ['when the annotation says off and the Pod says on', { consul: { 'transparent-proxy': 'false' } }],
    ['when it was not injected, and does not say', { injected: false }],
  ])('%s', async ([, options]) => {
    expect(await briefs([web({ ...host, ...optIn, ...options })])).toEqual(['HostNetworkInjected web']);
  });
});

test('with redirection provably off, it is a warning, and a Service needs the opt-in', async () => {
  expect(await briefs([web({ ...host, redirect: false })])).toEqual([
    'HostNetworkInjected web, warning',
    'ServiceMissing web, held OptedOut',
  ]);
  expect(await briefs([web({ ...host, redirect: false }), service('web', { app: 'web' })])).toEqual([
    'HostNetworkInjected web, warning',
  ]);
  expect(await briefs([web({ ...host, ...optIn, redirect: false })])).toEqual([
    'HostNetworkInjected web, warning',
    'ServiceMissing web, create web app=web for Deployment',
  ]);
});

test('the message says how far the harm has got, and the advice names the resource behind a workload', async () => {
  const shipper = (options) =>
    workload('DaemonSet', 'logs', { ...host, owner: reference('Rollout', 'source'), ...options });
  const said = async (...objects) => (await problemsIn(objects))[0].finding;
  expect((await said(shipper())).message).toContain('Do not give them a Service');
  expect((await said(shipper(), service('s', { app: 'logs' }))).message).toContain('Service s selects them');
  expect((await said(shipper(running), service('s', { app: 'logs' }))).message).toContain('has already redirected');
  expect((await said(shipper())).advice).toContain('Rollout source');
});

describe('our Service withdraws', () => {
  const twin = (options) => pod('twin', { labels: { app: 'web', 'pod-template-hash': 'r0' }, ...options });
  test.for([
    [
      'by a pin, from a hostNetwork rollout',
      [web(running, host), ours],
      'HostNetworkInjected web, pin web app=web,pod-template-hash=r0, at once',
    ],
    [
      'by a pin, from a mistyped upstream',
      [web(running, typo), ours],
      'InvalidAnnotation web, pin web app=web,pod-template-hash=r0, at once',
    ],
    [
      'by a pin to the revision with most Pods',
      [web(running, { ...running, replicas: 2 }, host), ours],
      'HostNetworkInjected web, pin web app=web,pod-template-hash=r1, at once',
    ],
    [
      'by a pin, for a Pod that has an address but still waits',
      [web({ state: 'addressed' }, host), ours],
      'HostNetworkInjected web, pin web app=web,pod-template-hash=r0, at once',
    ],
    [
      'by a pin, from a stranger',
      [web(running), pod('x', { labels: { app: 'web' }, ...host }), ours],
      'HostNetworkInjected x, pin web app=web,pod-template-hash=r0, at once',
    ],
    ['by deletion, when no Pod has an address', [web({}, host), ours], 'HostNetworkInjected web, delete web, at once'],
    [
      'by deletion, when only that saves the node',
      [web(running), twin(host), ours],
      'HostNetworkInjected twin, delete web, at once',
    ],
    [
      'not at all, when it would hurt and no node is at risk',
      [web(running), twin(typo), ours],
      'InvalidAnnotation twin, held NoSafeSelector',
    ],
    [
      'not at all for a node that its pin already spares',
      [web(running, host), twin(typo), pinned],
      'HostNetworkInjected web, held NoSafeSelector',
      'InvalidAnnotation twin, held NoSafeSelector',
    ],
    [
      'never by a pin that lets other Pods in',
      [web(running, running), twin({ ...typo, injected: false }), pinned, service('r1', { 'pod-template-hash': 'r1' })],
      'InvalidAnnotation twin, held NoSafeSelector',
    ],
    [
      'without a finding, from the Pods of a workload that is being deleted',
      [web({ ...host, metadata: { deletionTimestamp: '2030-01-01T00:00:00Z' } }), ours],
      'cleanup, delete web, at once',
    ],
    [
      'not from a Pod whose mistake harms only itself',
      [web(running, { consul: { 'connect-service-upstreams': 'db:0' } }), ours],
      'InvalidAnnotation web',
    ],
    [
      'not from a mistyped upstream that 2.x survives',
      [web(running, { ...typo, version: 'v2.0.3' }), ours],
      'InvalidAnnotation web',
    ],
    [
      'not from a Pod that the webhook never sees',
      [
        web(running),
        twin({ ...host, injected: false, labels: { app: 'consul', x: 'y' } }),
        generated('web', { x: 'y' }, WEB),
        service('front', { app: 'web' }),
      ],
      'SidecarMissing twin, warning',
    ],
    ['no further, once pinned', [web(running, host), pinned], 'HostNetworkInjected web'],
    ['not for a Pod that is terminating', [web(running, { ...host, state: 'terminating' }, running), ours]],
    ["never when it is the user's", [web(running, host), service('web', { app: 'web' })], 'HostNetworkInjected web'],
  ])('%s', async ([, objects, ...expected]) => {
    expect(await briefs(objects)).toEqual(expected);
  });
});

test('a corrected revision gets a pinned Service while the bad Pod lingers, and only then', async () => {
  expect(await briefs([web(host, {})])).toEqual([
    'HostNetworkInjected web',
    'ServiceMissing web, create web app=web,pod-template-hash=r1 for Deployment',
  ]);
  expect(await briefs([web({}, host)])).toEqual(['HostNetworkInjected web']);
  expect(await briefs([web(running, host, {}), pinned])).toEqual(['HostNetworkInjected web']);
});

describe('cleanup', () => {
  const done = { state: 'finished', status: { conditions: [{ type: 'Complete', status: 'True' }] } };
  const jobs = generated('web', { 'controller-uid': 'r0' }, reference('Job', 'web'));
  test.for([
    ['unpins when the cause has gone', [web(running), pinned], ['cleanup, select web app=web']],
    [
      'keeps the pin while it passes a gateway by',
      [web(running), pod('gateway', { labels: { app: 'web' }, consul: { 'gateway-kind': 'mesh-gateway' } }), pinned],
      [],
    ],
    ['keeps the pin while the template is bad', [web(running, { ...host, replicas: 0 }), pinned], []],
    [
      'deletes a pinned Service that selects nothing',
      [web({ replicas: 0 }, host), pinned],
      ['HostNetworkInjected web', 'cleanup, delete web'],
    ],
    ['waits for a terminating Pod', [web({ state: 'terminating' }, host), pinned], ['HostNetworkInjected web']],
    ["deletes a finished Job's Service", [workload('Job', 'web', done), jobs], ['cleanup, delete web']],
    ['keeps that of a Job between two tries', [workload('Job', 'web', { state: 'finished' }), jobs], []],
    ['keeps that of a Deployment scaled to zero', [web({ replicas: 0 }), ours], []],
  ])('%s', async ([, objects, expected]) => {
    expect(await briefs(objects)).toEqual(expected);
  });

  test('does nothing while the owner cannot be read', async () => {
    expect(await briefs([web(running), pinned], { failing: 500 })).toEqual([]);
  });
});

describe('a Service is not ours', () => {
  const owned = (raw) => isOurs(servicesOf('cluster').project(raw));
  test.for([
    ['without the managed-by label', ({ metadata }) => delete metadata.labels['app.kubernetes.io/managed-by']],
    ["with another install's name", ({ metadata }) => (metadata.labels['meshhealth.dev/instance'] = 'cluster-2')],
    ['without the annotation', ({ metadata }) => delete metadata.annotations['meshhealth.dev/owner-uid']],
    ['without an owner', ({ metadata }) => delete metadata.ownerReferences],
    ['with another owner', ({ metadata }) => (metadata.ownerReferences = [reference('Deployment', 'copy')])],
    ['with a port', ({ spec }) => (spec.ports = [{ port: 80 }])],
    [
      'when someone else manages its spec',
      ({ metadata }) => metadata.managedFields.push({ manager: 'helm', fieldsV1: { 'f:spec': {} } }),
    ],
    [
      'when it was applied with kubectl',
      ({ metadata }) => (metadata.annotations['kubectl.kubernetes.io/last-applied-configuration'] = '{}'),
    ],
  ])('%s', ([, change]) => {
    const raw = structuredClone(ours);
    expect(owned(raw)).toBe(true);
    change(raw);
    expect(owned(raw)).toBe(false);
  });
});
