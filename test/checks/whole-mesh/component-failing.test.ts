import { describe, expect, test } from 'vitest';
import { FAULTS } from '../../support/faults.ts';
import { checkMesh, explainMesh } from '../../support/mesh.ts';
import { service, workload } from '../../support/objects.ts';
import {
  apiGateway,
  component,
  expectFindings,
  GRACE,
  NO_CONSUL,
  node,
  silencing,
  uncheckedIn,
  warningOn,
} from '../../support/whole-mesh.ts';

const crashing = { failure: { kind: 'crashing', exitCode: 2 } };
const unready = { failure: { kind: 'unready' } };
const inInit = { failure: { kind: 'unready', container: 'gateway-init' } };
const blocked = (reason, message?) => ({ failure: { kind: 'blocked', reason, message } });
const servers = (pod, options = {}) => component('server', { pods: [pod, pod, pod], ...options });
const one = (role, pod, options = {}) => component(role, { pods: [pod], ...options });
const rollout = (role, pod) => component(role, { pods: [{}, pod], replicas: 1 });
const stuckApps = Array.from({ length: 50 }, (_, index) =>
  FAULTS['no entry']({ namespace: `team-${index % 5}`, name: `app-${index}` }),
);

const SERVER = 'ComponentFailing consul-server';
const INJECTOR = 'ComponentFailing consul-connect-injector';
const NO_VOLUME = [
  servers({ unscheduled: 'pod has unbound immediate PersistentVolumeClaims', claim: 'data-0' }),
  {
    objects: [
      {
        kind: 'PersistentVolumeClaim',
        metadata: { namespace: 'consul', name: 'data-0' },
        spec: { storageClassName: 'fast' },
      },
    ],
  },
  one('connect-injector', crashing),
  NO_CONSUL,
];
const unplaced = {
  unscheduled: '0/2 nodes are available: 2 node(s) had untolerated taint {node.kubernetes.io/not-ready: }.',
};
const NO_CRDS = { uninstalled: ['gateway.networking.k8s.io'] };
const overTls = (port) => ({ ...crashing, env: { CONSUL_GRPC_PORT: port, CONSUL_USE_TLS: 'true' } });
const GRPC_PORTS = { serverTags: { grpc_port: '8502', grpc_tls_port: '8503', build: '1.16.4:' } };
const balancer = service(
  'gate',
  { component: 'ingress-gateway' },
  { namespace: 'consul', spec: { type: 'LoadBalancer' } },
);

// prettier-ignore
describe('a component', () => test.for([
  ['servers that crash', [servers(crashing), NO_CONSUL], [SERVER], 'exit code 2', '2 more Pods', 'no new mesh Pod can start', 'logs consul-server-0 -c main'],
  ['servers with no volume, and the injector that waits', NO_VOLUME, [SERVER], 'PersistentVolumeClaim data-0 is Pending', '"fast"', 'consul-connect-injector needs it'],
  ['servers that fit no Node', [servers({ unscheduled: 'Insufficient cpu', claim: 'data-0' })], [SERVER], 'Insufficient cpu', 'describe pod/consul-server-0'],
  ['servers out of memory', [servers({ failure: { kind: 'crashing', reason: 'OOMKilled' } })], [SERVER], 'server.resources.limits.memory'],
  ['servers scaled to zero', [component('server', { pods: [] })], [SERVER], 'scaled to zero'],
  ['one server of three', [component('server', { pods: [{}, {}, crashing] })], [`warning ${SERVER}`], '2 of 3 Pods ready'],
  ['one on a Node that is down', [component('server', { pods: [{}, {}, { ...unready, nodeName: 'off' }] }), node('off', '', 'Unknown')], [`warning ${SERVER}`], 'Node off is not ready'],
  ["an injector without the Gateway API's CRDs", [one('connect-injector', crashing), NO_CRDS], [INJECTOR, 'InjectorDown consul-connect-injector'], 'lacks gatewayclasses, gateways', 'manageExternalCRDs'],
  ['a rollout that dials the plain gRPC port with TLS', [rollout('connect-injector', overTls('8502')), GRPC_PORTS], [INJECTOR], 'is stuck', 'port 8503 with it', 'rollout undo'],
  ['a rollout with a bad image', [rollout('mesh-gateway', blocked('ImagePullBackOff', 'not found'))], ['ComponentFailing consul-mesh-gateway'], 'cannot pull its image', 'not found'],
  ['a missing Secret, which only an Event names', [one('sync-catalog', blocked('ContainerCreating')), warningOn('Pod', 'consul-sync-catalog-0', 'FailedMount', 'secret "ca" not found')], ['ComponentFailing consul-sync-catalog'], 'secret "ca" not found'],
  ['a gateway with no load balancer', [one('ingress-gateway', inInit), { objects: [balancer] }], ['ComponentFailing consul-ingress-gateway'], 'LoadBalancer Service gate has no address'],
  ['Pods that are refused', [component('sync-catalog', { pods: [], replicas: 1, verdict: ['ReplicaFailure', 'True', 'FailedCreate', 'exceeded quota'] })], ['ComponentFailing consul-sync-catalog'], 'cannot be created: exceeded quota'],
  ['a Job that has failed', [component('tls-init', { pods: [], replicas: 1, verdict: ['Failed', 'True', 'BackoffLimitExceeded', 'no more tries'] })], ['ComponentFailing consul-tls-init'], 'BackoffLimitExceeded', 'delete job/consul-tls-init'],
  ['a part that no release has yet', [one('something-new', crashing)], ['ComponentFailing consul-something-new'], 'exit code 2'],
])('%s', expectFindings));

// prettier-ignore
describe('several', () => test.for([
  ['all that no Node is ready for', [servers(unplaced), one('webhook-cert-manager', unplaced), one('connect-injector', unplaced), NO_CONSUL], [expect.stringContaining('ComponentFailing')], 'No Node is ready', 'network plugin', 'namespaceSelector'],
  ['fifty workloads that wait for the servers', [servers(crashing), one('connect-injector', crashing), one('mesh-gateway', inInit), ...stuckApps], [SERVER]],
  ['all that waits for the ACL Job, its cleanup too', [servers({}), one('server-acl-init', {}), one('server-acl-init-cleanup', {}), one('connect-injector', crashing), one('mesh-gateway', inInit)], ['ComponentFailing consul-server-acl-init'], 'has not finished'],
  ['an injector with no certificate', [one('webhook-cert-manager', crashing), one('connect-injector', blocked('ContainerCreating'))], ['ComponentFailing consul-webhook-cert-manager']],
  ['what never ran does not wait for Consul', [one('server-acl-init', {}), one('sync-catalog', blocked('ContainerCreating'))], ['ComponentFailing consul-server-acl-init', 'ComponentFailing consul-sync-catalog']],
  ['faults of their own, in the order of their start', [one('ingress-gateway', blocked('ErrImagePull')), one('sync-catalog', blocked('ErrImagePull')), servers(crashing)], [SERVER, 'ComponentFailing consul-sync-catalog', 'ComponentFailing consul-ingress-gateway']],
  ['one wrong port in the whole upgrade', [GRPC_PORTS, ...['mesh-gateway', 'connect-injector'].map((each) => rollout(each, overTls('8502')))], [INJECTOR], 'The same stops consul-mesh-gateway.'],
  ['one wrong image in all the gateways', ['mesh-gateway', 'ingress-gateway'].map((each) => rollout(each, blocked('ErrImagePull', 'dataplane:0 not found'))), ['ComponentFailing consul-ingress-gateway'], 'The same stops'],
  ["a gateway's fault hides no workload's", [one('mesh-gateway', crashing), stuckApps[0]], ['ComponentFailing consul-mesh-gateway', 'PodNotRegistered app-0']],
  ['silenced servers hide nothing', [servers(crashing, silencing('ComponentFailing')), one('sync-catalog', crashing)], ['ComponentFailing consul-sync-catalog']],
])('%s', expectFindings));

// prettier-ignore
describe('no alarm', () => test.for([
  ['a first start', [GRACE, servers({ ...unready, age: 100 }), one('server-acl-init', { age: 100 }), one('mesh-gateway', { ...inInit, age: 100 })], []],
  ['a rolling upgrade', [GRACE, component('server', { pods: [{}, {}, { ...unready, age: 100 }] }), rollout('connect-injector', { ...unready, age: 30 })], []],
  ['a Job that is complete, beside a Pod that failed', [one('server-acl-init', { failure: { kind: 'exited', exitCode: 1 } }, { verdict: ['Complete', 'True'] })], []],
  ['a gateway that is scaled to zero', [component('ingress-gateway', { pods: [] })], []],
  ["a DaemonSet's Pod on a Node that is gone", [component('cni', { kind: 'DaemonSet', pods: [{}, { ...unready, nodeName: 'gone' }] })], []],
  ["a team that copies Consul's labels", [servers(crashing, { namespace: 'shop' })], []],
])('%s', expectFindings));

test('the right gRPC port is not blamed', async () => {
  const { findings } = await checkMesh([rollout('connect-injector', overTls('8503')), GRPC_PORTS]);
  expect(findings.map(({ message }) => message.includes('gRPC'))).toEqual([false]);
});

test('a kind that is not granted, and a malformed object, are unchecked and stop nothing', async () => {
  const odd = one('sync-catalog', {});
  odd.objects[0].spec.replicas = 'many';
  const { why, found } = await uncheckedIn([servers(crashing), odd, { forbidden: ['jobs'] }], 'ComponentFailing');
  expect(found).toEqual([SERVER]);
  expect(why).toMatch(/Listing jobs .* is not granted.*Deployment consul\/consul-sync-catalog cannot be read/s);
});

describe('explain', () => {
  const explain = (parts, type, name) => explainMesh(parts, type, name, { namespace: 'consul' });
  const log = (text) => `2030-01-01T11:00:00.000Z [ERROR] ${text}\n`;
  const noKind = { ...crashing, log: log('no matches for kind "Gateway" in version "gateway.networking.k8s.io/v1"') };
  const bootstrapped = { log: log('ACLs already bootstrapped but unable to find the bootstrap token') };

  // prettier-ignore
  test.for([
    ['sound servers', [servers({})], 'sts', 'consul-server', undefined, 'every step passes'],
    ['servers with no volume', NO_VOLUME, 'sts', 'consul-server', 'scheduled', 'data-0'],
    ['the injector that waits for them', NO_VOLUME, 'deploy', 'consul-connect-injector', 'started', 'data-0'],
    ['an injector whose log names the CRDs', [one('connect-injector', noKind)], 'deploy', 'consul-connect-injector', 'started', 'CRDs are not installed'],
    ['an ACL Job that runs for ever', [one('server-acl-init', bootstrapped)], 'job', 'consul-server-acl-init', 'ready', 'bootstrapped before'],
    ['a log that ends with its shutdown', [servers({ ...crashing, log: [1, 2].map((n) => log(`no API ${n}`)).join('') + log('once') + log('http: Server closed').repeat(3) })], 'sts', 'consul-server', 'started', 'no API 2'],
    ['a ready part whose work fails', [one('sync-catalog', { log: log('error registering service: the moon is full') })], 'deploy', 'consul-sync-catalog', undefined, 'the moon is full'],
    ['a log that no pattern knows', [servers({ ...crashing, log: log('the moon is full') })], 'sts', 'consul-server', 'started', 'the moon is full'],
  ])('%s', async ([, parts, type, name, step, words]) => {
    const { broken, lead, text } = await explain(parts, type, name);
    expect(broken?.name, text).toBe(step);
    expect(text.replaceAll(/\s+/g, ' ')).toContain(words);
    expect(lead?.message).toBe((await checkMesh(parts)).findings[0]?.message);
  });

  test('passes on the Event that refuses the Pods of a DaemonSet', async () => {
    const [agent] = workload('DaemonSet', 'cni', { namespace: 'consul', status: { desiredNumberScheduled: 2 } });
    const refusal = warningOn('DaemonSet', 'cni', 'FailedCreate', 'failed calling webhook');
    expect((await explain([{ objects: [agent] }, refusal], 'ds', 'cni')).broken.detail).toContain('calling webhook');
  });

  test("blames a gateway's proxy, and not its init container, when the proxy crashes", async () => {
    const { broken } = await explainMesh(
      [apiGateway({ failure: { kind: 'crashing', container: 'edge' } })],
      'pod',
      'edge-0',
    );
    expect(broken.name).toBe('sidecar ready');
  });

  test("tells a team that its Pod waits for Consul's servers", async () => {
    const { lead } = await explainMesh([servers(crashing), stuckApps[0]], 'deploy', 'app-0', { namespace: 'team-0' });
    expect(lead).toMatchObject({ reason: 'ComponentFailing', subject: { name: 'consul-server' } });
  });
});
