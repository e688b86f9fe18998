import { describe, expect, test } from 'vitest';
import { C, deployment, generated, reference, service } from '../support/objects.ts';
import { brief, briefs, problemsIn } from '../support/rules.ts';

const http = { containers: [{ name: 'app', ports: [{ name: 'http', containerPort: 8080 }] }] };
const web = (...revisions) => deployment('web', ...revisions.map((revision) => ({ spec: http, ...revision })));
const front = service('web', { app: 'web' });
const ours = generated('web', { app: 'web' }, reference('Deployment', 'web'));
const upstreams = (list) => ({ 'connect-service-upstreams': list });
const V2 = { version: 'v2.0.3' };
const LIFECYCLE = 'enable-sidecar-proxy-lifecycle';
const DRAIN = `${LIFECYCLE}-shutdown-drain-listeners`;

/** What the advice would merge into the annotations, without their prefix. */
function correctionIn({ advice }) {
  const patch = JSON.parse(/-p '(.*)'$/.exec(advice)[1]);
  const keyAt = (pointer) => pointer.split('/').at(-1).replace('~1', '/');
  const annotations = Array.isArray(patch)
    ? Object.fromEntries(
        patch.map(({ path, from }) => [keyAt(path), from ? `as ${keyAt(from).slice(C.length)}` : null]),
      )
    : patch.spec.template.metadata.annotations;
  return Object.fromEntries(Object.entries(annotations).map(([key, value]) => [key.slice(C.length), value]));
}

test.for([
  [{ 'transparent-proxy': ' true' }, { 'transparent-proxy': 'true' }],
  [{ 'transparent-proxy': '' }, { 'transparent-proxy': null }],
  [{ 'enable-metrics': 'off' }, { 'enable-metrics': 'false' }],
  [{ 'connect-inject': 'yes' }, { 'connect-inject': 'true' }, { injected: false }],
  [{ 'consul-dns': '' }, { 'consul-dns': null }, { injected: false }],
  [{ [DRAIN]: 'yes' }, { [DRAIN]: 'true' }, { injected: false }],
  [upstreams('db'), upstreams(null)],
  [upstreams('db:1,'), upstreams('db:1')],
  [upstreams('prepared_query:q'), upstreams(null)],
  [upstreams('db.svc.x:1'), upstreams(null)],
  [upstreams('db.svc.x.region:1'), upstreams(null)],
  [upstreams('db:postgres,cache:6379'), upstreams('cache:6379')],
  [upstreams('db:0'), upstreams(null)],
  [upstreams('db:089'), upstreams(null)],
  [upstreams('*:1'), upstreams(null)],
  [upstreams('http://db:5432'), upstreams('db:5432')],
  [upstreams('db:5432 cache:6379'), upstreams('db:5432,cache:6379')],
  [upstreams('db:5432,cache:5432'), upstreams('db:5432')],
  [upstreams('db:http,cache:8080'), upstreams('db:http')],
  [upstreams('db:1,db.svc:2'), upstreams('db:1')],
  [upstreams('db:1:colour=red'), upstreams(null), V2],
  [{ 'connect-service-port': '1,2' }, { 'connect-service-port': '1' }],
  [{ 'connect-service-port': '1,2', 'connect-service': 'web,b,c' }, { 'connect-service': 'web,b' }],
  [{ 'connect-service': 'a,b', 'kubernetes-service': 'a' }, { 'kubernetes-service': null }],
  [
    { 'service-meta-app.version': '1' },
    { 'service-meta-app.version': null, 'service-meta-app_version': 'as service-meta-app.version' },
  ],
  [
    { 'service-meta-consul-x': '1' },
    { 'service-meta-consul-x': null, 'service-meta-consul_x': 'as service-meta-consul-x' },
  ],
  [{ 'service-meta-notes': 'é'.repeat(257) }, { 'service-meta-notes': null }],
])('%j gets no Service, and the advice is %j', async ([consul, correction, options]) => {
  const problems = await problemsIn([web({ consul, ...options })]);
  expect(problems.map(brief)).toEqual(['InvalidAnnotation web']);
  expect(correctionIn(problems[0].finding)).toEqual(correction);
});

test.for([
  [{ 'enable-metrics': '' }],
  [{ 'consul-dns': 'yes', 'enable-consul-dataplane-as-sidecar': 'yes' }],
  [upstreams('')],
  [upstreams('db:1, cache:2:dc2,prepared_query:q:3,db.ns.part:http')],
  [upstreams('a.svc:1,a.svc.p.peer:2,a.svc.n.ns.d.dc:3')],
  [upstreams('db:1,db:2:dc2,prepared_query:db:0x10,cache:017,queue:1_000')],
  [upstreams('db:1:dc2?meshGatewayMode=local;port=a,cache:1:local_bind_address=127.0.0.2'), V2],
  [{ 'connect-service-port': '1,2', 'connect-service': 'a' }],
  [{ 'connect-service-port': '1,2' }, V2],
  [{ 'service-meta-App_version-2': 'é'.repeat(256), 'service-meta-': '.' }],
])('%j is sound on an injected Pod', async ([consul, options]) => {
  expect(await briefs([web({ consul, ...options }), front])).toEqual([]);
});

test.for([
  { 'enable-metrics-merging': '', [LIFECYCLE]: '', [DRAIN]: '', 'enable-consul-dataplane-as-sidecar': '' },
  { 'consul-dns': 'yes', 'transparent-proxy': 'false' },
  { [DRAIN]: 'yes', [LIFECYCLE]: 'false' },
])('%j in a template stalls no rollout', async (consul) => {
  expect(await briefs([web({}, { consul, replicas: 0 })])).toEqual([
    'ServiceMissing web, create web app=web for Deployment',
  ]);
  expect(await briefs([web({ consul, injected: false }), front])).toEqual(['SidecarMissing web, warning']);
});

describe('the version that runs decides', () => {
  const ports = { consul: { 'connect-service-port': '80,90' } };
  const [ON_1, ON_2] = [{ version: [1, 9, 11] }, { version: [2, 0, 3] }];

  test('after a rollback, a port list that 2.x wrote gets no Service, and ours steps back from it', async () => {
    const [{ finding }, ...rest] = await problemsIn([web({ ...ports, ...V2 })], ON_1);
    expect([finding.reason, ...rest]).toEqual(['InvalidAnnotation']);
    expect(finding.message).toContain('by consul-k8s 1.9.11, though 2.0.3 injected');
    expect(await briefs([web({ state: 'running' }, { ...ports, ...V2 }), ours], ON_1)).toEqual([
      'InvalidAnnotation web, pin web app=web,pod-template-hash=r0, at once',
    ]);
  });

  test('but a running Pod does not lose its Service to a flag that may be out of date', async () => {
    expect(await briefs([web({ ...ports, ...V2, state: 'running' }), ours], ON_1)).toEqual(['InvalidAnnotation web']);
  });

  test('after an upgrade, an old Pod is sound', async () => {
    expect(await briefs([web({ ...ports, version: 'v1.2.0' }), ours], ON_2)).toEqual([]);
  });

  test('unless it is from 0.x, which registers through an agent', async () => {
    expect(await briefs([web({ version: null }), ours], ON_2)).toEqual(['HeadlessProxyUnsupported web, warning']);
  });

  test.for([upstreams('db'), { 'connect-service-port': '1,2', 'connect-service': 'a,b,c' }])(
    '%j is said to crash only what it crashes',
    async (consul) => {
      const said = async (options) => (await problemsIn([web({ consul })], options))[0].finding.message;
      expect(await said(ON_1)).toContain('crash');
      expect(await said(ON_2)).not.toContain('crash');
    },
  );
});
