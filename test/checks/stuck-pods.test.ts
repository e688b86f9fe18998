import { describe, expect, test } from 'vitest';
import { C, deployment, generated, pod, reference, service, workload } from '../support/objects.ts';
import { briefs, problemsIn } from '../support/rules.ts';

const web = (...revisions) => deployment('web', ...revisions);
const WEB = reference('Deployment', 'web');
const front = (name = 'web', options = {}) => service(name, { app: 'web' }, options);
const account = (name, consul = {}) => ({ acls: true, consul, spec: { serviceAccountName: name } });
const target = (...names) => ({ spec: { ports: names.map((targetPort) => ({ port: 80, targetPort })) } });
const http = { spec: { containers: [{ name: 'app', ports: [{ name: 'http', containerPort: 8080 }] }] } };
const ignore = { [`${C}service-ignore`]: 'true' };
const headless = { spec: { clusterIP: 'None' } };
const headlessly = ({ spec }) => ({ spec: { ...spec, ...headless.spec } });
const sidecar = { spec: { initContainers: [{ ...http.spec.containers[0], restartPolicy: 'Always' }] } };
const registers = { consul: { 'connect-service-port': 'http' } };
const multiPort = { 'connect-service': 'a,b', 'connect-service-port': '1,2' };
const running = { state: 'running' };
const named = { consul: { 'connect-service': 'x' } };

describe('a fault', () => {
  test.for([
    ['ServiceAccountMismatch web', 'the default account, with no Service named after it', [web({ acls: true })]],
    ['ServiceAccountMismatch web', "an account that is not the Service's name", [web(account('shop')), front()]],
    [
      'ServiceAccountMismatch web',
      'an account that is not connect-service',
      [web(account('web', named.consul)), front()],
    ],
    [
      'ServiceAccountMismatch web',
      'an account that is not kubernetes-service',
      [web(account('web', { 'kubernetes-service': 'x' }))],
    ],
    ['MultipleServices web', 'a metrics Service', [web(), front(), front('metrics')]],
    ['MultipleServices web', 'two names under ACLs', [web(account('web')), front('a'), front()]],
    [
      'MultipleServices web',
      "a StatefulSet's headless Service",
      [workload('StatefulSet', 'web'), front(), front('peers', headless)],
    ],
    [
      'MultipleServices web',
      'a Service that a multi-port Pod does not list',
      [web({ consul: multiPort }), front('a'), front('b'), front('c')],
    ],
    ['TargetPortMissing web', 'a port name that the Pod lacks', [web(http), front('web', target('htpp'))]],
    [
      'TargetPortMissing web',
      'a port of another protocol',
      [web(http), front('web', { spec: { ports: [{ port: 53, targetPort: 'http', protocol: 'UDP' }] } })],
    ],
    [
      'TargetPortMissing web',
      "an init container's port",
      [web({ init: http.spec.containers[0] }), front('web', target('http'))],
    ],
    [
      'TargetPortMissing web',
      'one Service of a multi-port Pod',
      [web({ consul: multiPort }), front('a'), front('b', target('x'))],
    ],
    [
      'TargetPortMissing web',
      'an unknown target first',
      [web({ ...http, ...registers }), front('web', target('x', 'http'))],
    ],
    ['TargetPortMissing web', 'an unknown target, and no port to stop at', [web(), front('web', target(1, 'x'))]],
    ['TargetPortMissing web', "a native sidecar's port", [web(sidecar), front('web', target('http'))]],
    ['SidecarMissing web, warning', 'the label app=consul', [web({ injected: false, labels: { app: 'consul' } })]],
    ['IgnoreMisplaced web, warning', 'the annotation', [front('web', { metadata: { annotations: ignore } })]],
    ['SidecarMissing web, warning', 'a bypassed webhook', [web({ ...running, injected: false }), front()]],
    ...[null, 'v1.0.0', 'v1.2.9', 'v1.3.4', 'v1.4.1'].map((version) => [
      'HeadlessProxyUnsupported web, warning',
      `consul-k8s ${version ?? '0.x'}`,
      [web({ version }), front('web', headless)],
    ]),
  ])('%s: %s', async ([expected, , objects]) => {
    expect(await briefs(objects)).toEqual([expected]);
  });
});

describe('a sound set-up', () => {
  test.for([
    ["an account of the Service's name", [web(account('web')), front()]],
    ['an account of the name in connect-service', [web(account('x', named.consul)), front()]],
    ['any account without ACLs', [web({ spec: { serviceAccountName: 'shop' } }), front()]],
    ['a multi-port Pod under ACLs', [web(account('a', multiPort)), front('a'), front('b')]],
    ['two Services and one connect-service', [web(named), front(), front('metrics')]],
    [
      'two Services and kubernetes-service',
      [web({ consul: { 'kubernetes-service': 'web' } }), front(), front('metrics')],
    ],
    ['a second Service that is ignored', [web(), front(), front('metrics', { metadata: { labels: ignore } })]],
    ['a second Service whose Endpoints omit the Pod', [web(), front(), front('metrics', target('metrics'))]],
    ['a port name that the Pod has', [web(http), front('web', target('http'))]],
    [
      'an unknown target after the registered port',
      [web({ ...http, ...registers }), front('web', target('http', 'x'))],
    ],
    ['an unknown target after its number', [web({ ...http, ...registers }), front('web', target(8080, 'x'))]],
    ['an unknown target on a headless Service', [web(http), front('web', headlessly(target('x', 'http')))]],
    ['an unknown target without redirection', [web({ ...http, redirect: false }), front('web', target('x', 'http'))]],
    ['an unknown target where 2.x picks the port', [web({ version: 'v2.0.3' }), front('web', target(1, 'x'))]],
    ['a port number that the Pod does not declare', [web(), front('web', target(9999))]],
    ["a native sidecar's port, on a headless Service", [web(sidecar), front('web', headlessly(target('http')))]],
    ['the annotation beside the label', [front('web', { metadata: { annotations: ignore, labels: ignore } })]],
    ['a Pod that did not ask', [web({ injected: false, consul: { 'connect-inject': 'false' } })]],
    ['a finished Pod with no sidecar', [web({ injected: false, state: 'finished' })]],
    ['an old consul-k8s without redirection', [web({ version: 'v1.0.0', redirect: false }), front('web', headless)]],
    ['an old consul-k8s with a cluster IP', [web({ version: null }), front()]],
    ...['v1.3.5', 'v1.4.2', 'v1.10.0', 'v2.0.0'].map((version) => [
      `a headless Service on ${version}`,
      [web({ version }), front('web', headless)],
    ]),
    [
      'a gateway with two Services and the default account',
      [web({ acls: true, consul: { 'gateway-kind': 'ingress-gateway' } }), front(), front('b')],
    ],
  ])('%s', async ([, objects]) => {
    expect(await briefs(objects)).toEqual([]);
  });
});

test('the advice on an old consul-k8s asks for no mode in ProxyDefaults, which it refuses', async () => {
  const [{ finding }] = await problemsIn([web({ version: 'v1.2.0' }), front('web', headless)]);
  expect(finding.advice).toContain('cluster IP');
  expect(finding.advice).not.toContain('ProxyDefaults');
});

describe('Endpoints that are written by hand', () => {
  const manual = service('legacy', undefined);
  const naming = (targetRef, labels) => ({
    kind: 'Endpoints',
    metadata: { namespace: 'shop', name: 'legacy', labels },
    subsets: [
      { notReadyAddresses: [{ targetRef: { kind: 'Pod', namespace: 'shop', name: 'web-r0-0', ...targetRef } }] },
    ],
  });
  const CREATE = 'ServiceMissing web, create web app=web for Deployment';
  test.for([
    ['serve the Pod that they name', [web(), manual, naming()], []],
    [
      "do so despite the Service's label",
      [web(), service('legacy', undefined, { metadata: { labels: ignore } }), naming()],
      [],
    ],
    [
      'keep a Service from its sibling',
      [web({ replicas: 2 }), manual, naming()],
      ['ServiceMissing web, held NoSafeSelector'],
    ],
    ['do not when they name another', [web(), manual, naming({ name: 'other' })], [CREATE]],
    ['do not without its namespace', [web(), manual, naming({ namespace: undefined })], [CREATE]],
    ['do not when they are ignored', [web(), manual, naming({}, ignore)], [CREATE]],
    ['do not when there are none', [web(), manual], [CREATE]],
  ])('%s', async ([, objects, expected]) => {
    expect(await briefs(objects)).toEqual(expected);
  });

  test.for([
    [500, 'ServiceMissing web, held SourceUnknown'],
    [403, 'ServiceMissing web, create web app=web for Pod'],
  ])('after a %i: %s', async ([failing, expected]) => {
    expect(await briefs([pod('web'), manual], { failing })).toEqual([expected]);
  });
});

describe('handover', () => {
  const ours = generated('ours', { app: 'web' }, WEB);
  const pinned = generated('ours', { app: 'web', 'pod-template-hash': 'r0' }, WEB, { pinnedBy: 'pod-template-hash' });
  const pin = 'pin ours app=web,pod-template-hash=r0';
  const same = { ...running, ...named };
  const applied = { ...ours, spec: front().spec };
  test.for([
    ['under one name, ours is pinned', [web(same), ours, front()], [`ServiceSuperseded web, warning, ${pin}`]],
    ['and then waits for a rollout', [web(same), pinned, front()], ['ServiceSuperseded web, warning']],
    ['and then goes', [web({ replicas: 0 }, same), pinned, front()], ['cleanup, delete ours']],
    ['or comes back if theirs goes first', [web(same), pinned], ['cleanup, select ours app=web']],
    [
      'but not to hide that later Pods lost theirs',
      [web(same, same), { ...pinned, metadata: { ...pinned.metadata, name: 'web-mesh' } }],
      ['ServiceMissing web, held ServiceWasDeleted, select web-mesh app=web'],
    ],
    [
      'before any Pod has an address, ours is deleted',
      [web(named), ours, front()],
      ['ServiceSuperseded web, warning, delete ours'],
    ],
    [
      'mid-rollout, ours gives up no Pod',
      [web(same, same), ours, front()],
      ['ServiceSuperseded web, warning, held NoSafeSelector'],
    ],
    [
      'for a bare Pod, ours stays',
      [pod('web', same), ours, front()],
      ['ServiceSuperseded web, warning, held NoSafeSelector'],
    ],
    [
      'ours stays if theirs covers only some Pods',
      [web({ ...same, labels: { app: 'web', v: '1' } }, same), ours, service('v1', { v: '1' })],
      [],
    ],
    ['ours stays if theirs is ignored', [web(same), ours, front('web', { metadata: { labels: ignore } })], []],
    ['ours stays if theirs names a port that is missing', [web(same), ours, front('web', target('x'))], []],
    ['ours stays if consul-k8s cannot resolve a port of theirs', [web(same), ours, front('web', target('x', 1))], []],
    [
      'ours stays if the Pods name it',
      [web({ ...running, consul: { 'kubernetes-service': 'ours' } }), ours, front()],
      [],
    ],
    [
      'ours stays as one name of a multi-port Pod',
      [web({ ...running, consul: { 'connect-service': 'ours,web' } }), ours, front()],
      [],
    ],
    [
      "a Job's needs no pin, and keeps its only label",
      [workload('Job', 'web', same), generated('ours', { 'controller-uid': 'r0' }, reference('Job', 'web')), front()],
      ['ServiceSuperseded web, warning'],
    ],
    [
      'of two of ours, the broader steps aside',
      [
        web(running),
        ours,
        pod('api', { labels: { app: 'web', tier: 'api' } }),
        generated('api', { app: 'web', tier: 'api' }, reference('Pod', 'api')),
      ],
      [`MultipleServices api, ${pin}`],
    ],
    [
      'ours steps aside even while its pin keeps a bad Pod out',
      [web({}, { spec: { hostNetwork: true } }), pinned, service('r0', { 'pod-template-hash': 'r0' })],
      ['HostNetworkInjected web', 'MultipleServices web, delete ours'],
    ],
    ['under two names, ours is pinned', [web(running), ours, front()], [`MultipleServices web, ${pin}`]],
    [
      'and lets go of a revision that it blocks',
      [web(running, { state: 'addressed' }), ours, front()],
      [`MultipleServices web, ${pin}`],
    ],
    [
      'ours leaves a multi-port Pod that does not list it at once',
      [web(same, { consul: multiPort }), ours, front('a'), front('b')],
      [`MultipleServices web, ${pin}, at once`],
    ],
    ["ours is let go when the user's is applied over it", [web(running), applied], ['ServiceSuperseded ours, warning']],
  ])('%s', async ([, objects, expected]) => {
    expect(await briefs(objects)).toEqual(expected);
  });
});

describe('silencing', () => {
  const silence = (reasons) => ({ annotations: { 'meshhealth.dev/ignore': reasons } });
  const host = { spec: { hostNetwork: true } };
  test.for([
    [
      'works on the workload',
      [web({ metadata: silence('SidecarMissing, MultipleServices') }), front(), front('b')],
      [],
    ],
    ['works on the template', [web(silence('MultipleServices')), front(), front('b')], []],
    [
      'works on a Service',
      [front('web', { metadata: { annotations: { ...ignore, ...silence('IgnoreMisplaced').annotations } } })],
      [],
    ],
    [
      'covers only the reasons named',
      [web({ metadata: silence('Multiple') }), front(), front('b')],
      ['MultipleServices web'],
    ],
    ['lifts no refusal', [web({ ...host, metadata: silence('HostNetworkInjected') })], []],
    [
      'stops no withdrawal',
      [web({ ...host, metadata: silence('HostNetworkInjected') }), generated('web', { app: 'web' }, WEB)],
      ['cleanup, delete web, at once'],
    ],
  ])('%s', async ([, objects, expected]) => {
    expect(await briefs(objects)).toEqual(expected);
  });
});
