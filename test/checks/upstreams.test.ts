import { expect, test } from 'vitest';
import { DESTINATIONS } from '../../src/sources/consul/destinations.ts';
import { INTENTIONS } from '../../src/sources/consul/intentions.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { PODS } from '../../src/sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../src/sources/kubernetes/services/index.ts';
import { moduleFor } from '../support/modules.ts';
import { deployment, NAMESPACE, pod, service } from '../support/objects.ts';
import { evaluated, rendered, serverWith, SETTINGS, sourcesWith, WALL } from '../support/rules.ts';

const upstreamDenied = moduleFor('UpstreamDenied');
const upstreamUnknown = moduleFor('UpstreamUnknown');

const CATALOG = [
  'sound',
  'sound-sidecar-proxy',
  'moved',
  'moved-sidecar-proxy',
  'plain',
  'native',
  'legacy',
  'mq-sidecar-proxy',
  'web12-sidecar-proxy',
];
const ENTRIES = {
  'service-resolver': [{ Name: 'moved', Redirect: { Service: 'sound' } }, { Name: 'sound' }],
  'service-router': [{ Name: 'front' }],
  'service-splitter': [{ Name: 'canary', Splits: [{ Service: 'sound' }] }],
  'service-defaults': [
    { Name: 'resize', EnvoyExtensions: [{ Name: 'builtin/aws/lambda' }] },
    { Name: 'crop', Meta: { 'serverless.consul.hashicorp.com/v1alpha1/lambda/enabled': 'true' } },
    { Name: 'nothing', EnvoyExtensions: [{ Name: 'builtin/lua' }] },
  ],
  'terminating-gateway': [{ Name: 'egress', Services: [{ Name: 'legacy' }] }],
};

/** Answers as a Consul of 1.9 or later does, which the pinned one cannot. */
function consulOf({ intentions = [], allowed = true, requests = [], groups = [] }) {
  const answer = ({ pathname, searchParams }) => {
    const last = pathname.split('/').at(-1);
    if (last === 'services') return Object.fromEntries(CATALOG.map((name) => [name, []]));
    if (last === 'datacenters') return ['dc1', 'dc2'];
    if (last === 'sameness-group') return groups;
    if (last === 'check') return { Allowed: allowed };
    if (last !== 'match') return ENTRIES[last] ?? (last === 'native' ? [{}] : []);
    const matching = (name) => intentions.filter(({ DestinationName }) => [name, '*'].includes(DestinationName));
    return Object.fromEntries(searchParams.getAll('name').map((name) => [name, matching(name)]));
  };
  const call = async (path, schema) => {
    requests.push(path);
    return { value: schema.parse(answer(new URL(path, 'http://consul.invalid'))) };
  };
  return { call, setup: new Set(['hidesNothing']) };
}

async function judged(rule, upstreams, options = {}) {
  const { others = [], caller, flags, settings, changes } = options;
  const consul = { 'connect-service-upstreams': upstreams, ...caller?.consul };
  const objects = [service('web', { app: 'web' }), deployment('web', { replicas: 3, ...caller, consul }), others].flat(
    2,
  );
  const values = sourcesWith(objects);
  const clients = { consul: () => consulOf(options), settings: SETTINGS };
  for (const source of [DESTINATIONS, INTENTIONS])
    values.set(source, await source.read(clients, { get: () => values.get(PODS) }));
  if (flags) values.set(INJECTORS, [{ deployment: { flags } }]);
  const result = await evaluated(rule, NAMESPACE, values, {
    kube: serverWith(objects),
    settings,
    changes: changes?.(values),
    // As after a pass that found nothing.
    memo: changes && [[new Map()]],
  });
  return { ...result, text: result.problems.map((each) => rendered(each).finding.message).join('\n') };
}

const SCOPED = { settings: { scope: { namespaces: [NAMESPACE], excluded: [] } } };
const db = (options, consul) => [service('db', { app: 'db' }, options), pod('db', { ...options, consul })];

test.for([
  ['a mesh service', 'sound:1, sound.svc:2,SOUND:3'],
  ['virtual services', 'moved:1,front:2,canary:3'],
  ["a terminating gateway's service, and a native one", 'legacy:1,native:2'],
  ['Lambdas that the sidecar calls itself', 'resize:1,crop:2'],
  ['other datacenters', 'a:1:dc2,b.svc.dc2.dc:2,c:3:dc=dc2,d:4:dc2?port=x,e.svc.x.ns.dc2.dc:5'],
  ['peers, partitions and namespaces', 'a.svc.x.peer:1,b.svc.x.ns:2,c.svc.x.ns.y.ap:3,d.x:4,e.x.y:5'],
  ['a namespace, where there are some', 'a.x:1', { flags: { 'enable-namespaces': ['true'] } }],
  ['a prepared query', 'prepared_query:a:1'],
  ['what InvalidAnnotation reports', 'a,:1,http://b:2'],
  ['a service that is scaled to zero', 'db:1', { others: [service('db', { app: 'db' })] }],
  ['one that starts in another namespace', 'db:1', { others: db({ namespace: 'data' }) }],
  ['one whose Pods alone exist', 'db:1', { others: [pod('x', { consul: { 'connect-service': 'db' } })] }],
  ['a silenced caller', 'db:1', { caller: { annotations: { 'meshhealth.dev/ignore': 'UpstreamUnknown' } } }],
  ['a caller that is going', 'db:1', { caller: { state: 'terminating' } }],
])('no unknown upstream: %s', async ([, upstreams, options]) => {
  expect((await judged(upstreamUnknown, upstreams, options)).problems).toEqual([]);
});

test.for([
  ['suond:1', /^Its upstream "suond" .* Did you mean "sound"\?$/],
  ['suond.svc.dc1.dc:1', /"suond"/],
  ['nothing:1:dc1', /^Its upstream "nothing" .* fail\.$/],
  ['nothing:1', /"nothing"/, { groups: [{ Name: 'all', DefaultForFailover: false }] }],
  ['suond:3', /"suond"/, { caller: { consul: { 'consul-namespace': '' } } }],
  ['suond:2', /Did you mean "sound"/, SCOPED],
  ['plain:1', /has no sidecar or terminating gateway/],
  ['sound.shop.svc.cluster.local:1', /Did you mean "sound"/, { flags: { 'log-level': ['info'] } }],
  ['db:1', /Did you mean "postgres"/, { others: db({}, { 'connect-service': 'postgres' }) }],
  ['a1:1,a2:2,a3:3,a4:4,a5:5', /The same goes for 2 more\.$/],
])('the unknown upstream %s is one finding', async ([upstreams, words, options]) => {
  const { problems, text } = await judged(upstreamUnknown, upstreams, options);
  expect(problems).toHaveLength(1);
  expect(text).toMatch(words);
});

test('a new Pod is given the grace period', async () => {
  const metadata = { creationTimestamp: new Date(WALL - 50_000).toISOString() };
  const young = pod('young', { consul: { 'connect-service-upstreams': 'db:1' } });
  Object.assign(young.metadata, metadata);
  expect(await judged(upstreamUnknown, 'sound:1', { others: [young] })).toMatchObject({
    problems: [],
    againInMs: 10_000,
  });
});

test.for([
  ['a name that may be out of scope', SCOPED],
  ['a short one', SCOPED, 'db:1'],
  ['one that is an edit from another', SCOPED, 'round:1'],
  ['one that is numbered like another', SCOPED, 'web21:1'],
  ['a name that a sameness group may have', { groups: [{ Name: 'all', DefaultForFailover: true }] }],
  ['a Pod in another Consul namespace', { caller: { consul: { 'consul-namespace': 'shop' } } }],
])('%s is unchecked', async ([, options, upstreams = 'nothing:1']) => {
  const unchecked = [{ reason: 'UpstreamUnknown' }];
  expect(await judged(upstreamUnknown, upstreams, options)).toMatchObject({ problems: [], unchecked });
});

function intention(SourceName, DestinationName, Action, more) {
  const Precedence = 9 - (SourceName === '*' ? 1 : 0) - (DestinationName === '*' ? 3 : 0);
  return { SourceName, SourceNS: 'default', DestinationName, Action, Precedence, ...more };
}

test.for([
  ['default allow', [], true, ''],
  ['default deny', [], false, 'the default is to deny'],
  ['an exact denial', [intention('web', 'sound', 'deny')], true, 'web => sound (deny)'],
  ["another's denial", [intention('api', 'sound', 'deny')], true, ''],
  ['deny all', [intention('*', '*', 'deny')], true, '* => * (deny)'],
  ['an exception to it', [intention('*', '*', 'deny'), intention('web', '*', 'allow')], false, ''],
  [
    'the destination outranks the source',
    [intention('web', '*', 'allow'), intention('*', 'sound', 'deny')],
    true,
    '* => sound',
  ],
  ['L7 rules', [intention('web', 'sound', undefined), intention('*', '*', 'deny')], false, ''],
  ["a peer's namesake", [intention('web', 'sound', 'deny', { SourcePeer: 'east' })], true, ''],
  ["another namespace's namesake", [intention('web', 'sound', 'deny', { SourceNS: 'other' })], true, ''],
])('intentions: %s', async ([, intentions, allowed, words]) => {
  const { problems, text } = await judged(upstreamDenied, 'sound:1', { intentions, allowed });
  expect(problems).toHaveLength(words ? 1 : 0);
  expect(text).toContain(words);
});

test('no denial is told of a name that is unknown, leads elsewhere or is in another datacenter', async () => {
  const { problems } = await judged(upstreamDenied, 'suond:1,moved:2,canary:3,sound:4:dc2', { allowed: false });
  expect(problems).toEqual([]);
});

test('the source is the name that the Pod is registered under', async () => {
  const options = {
    intentions: [intention('shop', 'sound', 'deny')],
    caller: { consul: { 'connect-service': 'shop' } },
  };
  expect((await judged(upstreamDenied, 'sound:1', options)).text).toContain('"shop" may not call');
});

test('a thousand callers take as few requests as one', async () => {
  const requests = [];
  await judged(upstreamDenied, 'sound:1,moved:2', { requests, caller: { replicas: 1000 } });
  expect(requests).toHaveLength(6);
});

test.for([
  ['web', 1],
  ['db', 0],
])('a change to the Service %s has only the Pods that it selects judged again', async ([name, findings]) => {
  const changes = (values) => new Map([[SERVICES, new Set([values.get(SERVICES).store.get(NAMESPACE, name)])]]);
  const { problems } = await judged(upstreamDenied, 'sound:1', { allowed: false, others: db(), changes });
  expect(problems).toHaveLength(findings);
});
