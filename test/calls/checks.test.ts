// What the books alone prove of calls.
import { describe, expect, onTestFinished, test } from 'vitest';
import { DEAD_ENDS } from '../../src/sources/consul/dead-ends.ts';
import {
  app,
  config,
  defaults,
  failover,
  front,
  gateway,
  multiPort,
  resolver,
  router,
  splitter,
} from '../support/calls.ts';
import { findings, found, stream, WEB, WEB_SERVICE } from '../support/check.ts';
import { replacePause } from '../support/clock.ts';
import { checkMesh, consulServer, joined } from '../support/mesh.ts';
import { C } from '../support/objects.ts';
import { SETTINGS } from '../support/rules.ts';

async function reported(reason, parts) {
  const all = (await checkMesh(parts)).findings.filter((each) => each.reason === reason);
  return all.map(({ subject, message, advice }) => `${subject.kind} ${subject.name}: ${message} ${advice}`);
}

const expectTold =
  (reason, base) =>
  async ([, words, ...parts]) =>
    expect(await reported(reason, [...base, ...parts])).toEqual(words ? [expect.stringMatching(words)] : []);

describe('RouteDeadEnd', () => {
  const redirect = (Redirect) => resolver('old', { Redirect });
  const subset = (name) =>
    resolver(name, { DefaultSubset: 'v2', Subsets: { v2: { Filter: 'Service.Meta.version == v2' } } });
  const resource = (kind, name) => ({
    objects: [
      {
        apiVersion: 'consul.hashicorp.com/v1alpha1',
        kind,
        metadata: { namespace: 'shop', name, uid: kind },
        spec: {},
        status: { conditions: [{ type: 'Synced', status: 'True' }] },
      },
    ],
  });
  const HALF = splitter('api', { api: 50, dead: 50 });

  // prettier-ignore
  test.for([
    ['a share', /ConsulService api: Consul sends 50% of calls for "api" to dead, .*discovery-chain\/api/, HALF],
    ['one that a resource made', /^ServiceSplitter api: .* edit servicesplitters?\S* api/, HALF, resource('ServiceResolver', 'api'), resource('ServiceSplitter', 'api')],
    ['a path', /calls to \/admin for "api" to dead/, router('api', [{ PathPrefix: '/admin' }, { Service: 'dead' }])],
    ['a default subset', /to subset v2 of api, .* the subset's filter/, subset('api')],
    ['a redirect', /for "old" to dead/, redirect({ Service: 'dead' })],
    ['a share that stays with a service of no instances', /90% of calls for "old" to old/, splitter('old', { old: 90, api: 10 })],
    ['a failover that is dead too', /to dead/, HALF, failover('dead', { Service: 'gone' })],
    ['a failover that is not', undefined, HALF, failover('dead', { Service: 'api' })],
    ['a share of nothing', undefined, splitter('api', { api: 100, dead: 0 })],
    ['instances that do not pass', undefined, HALF, app('dead', { ready: false })],
    ['a service that is scaled to zero', undefined, subset('old')],
    ['a name that is only for routes', undefined, router('old', [{ PathPrefix: '/v1' }, { Service: 'api' }])],
    ['a route that no request gets to', undefined, router('api', [{ PathPrefix: '/' }, {}], [{ PathPrefix: '/a' }, { Service: 'dead' }])],
    ['a peer', undefined, redirect({ Peer: 'eu' })],
    ['another datacenter', undefined, redirect({ Datacenter: 'dc2' })],
    ['a Lambda', undefined, HALF, defaults('dead', { EnvoyExtensions: [{ Name: 'builtin/aws/lambda' }] })],
    ['a sameness group', undefined, HALF, config('sameness-group', 'all', { DefaultForFailover: true })],
    ['a terminating gateway', undefined, HALF, gateway('terminating-gateway', {}), config('terminating-gateway', 'terminating-gateway', { Services: [{ Name: 'dead' }] })],
    ['a token that cannot see every service', undefined, HALF, { forbidden: ['consul services'] }],
    ['a filter that Consul refuses, beside a dead end', /for "api" to dead/, resolver('odd', { DefaultSubset: 'a', Subsets: { a: { Filter: '(' } } }), HALF],
  ])('%s', expectTold('RouteDeadEnd', [app('api')]));

  test('a poll reads ten sound chains in turn, and every one that has changed or is dead', async () => {
    const names = Array.from({ length: 100 }, (_, index) => `old-${index}`);
    const state = joined(app('api'), HALF, ...names.map((name) => resolver(name, { Redirect: { Service: 'api' } })), {
      asked: [],
    });
    const consul = consulServer(state);
    const watch = DEAD_ENDS.watch({ consul: () => consul, settings: SETTINGS }, () => {});
    const [stop, polls] = [new AbortController(), []];
    const paused = replacePause(async () => {
      const asked = state.asked.splice(0);
      const chains = asked.flatMap((path) => /discovery-chain\/(.*)/.exec(path)?.[1] ?? []);
      polls.push({ requests: asked.length, chains, dead: [...watch.value.keys()] });
      if (polls.length === 11) Object.assign(state.config.at(-1), { ModifyIndex: 2, Redirect: { Service: 'dead' } });
      if (polls.length === 12) stop.abort();
    });
    onTestFinished(() => paused.mockRestore());
    await watch.run(stop.signal);

    const steady = polls.slice(1, 11);
    expect(polls.map(({ chains }) => chains.length)).toEqual([101, ...steady.map(() => 11), 12]);
    expect(Math.max(...steady.map(({ requests }) => requests))).toBeLessThan(20);
    expect(new Set(steady.flatMap(({ chains }) => chains))).toEqual(new Set(['api', ...names]));
    expect(polls.slice(-2).map(({ dead }) => dead.toSorted())).toEqual([['api'], ['api', 'old-99']]);
  });
});

describe('PortMismatch', () => {
  const declaring = (ports) => ({ containers: [{ name: 'app', ports }, { name: 'consul-dataplane' }] });
  const ONLY_8080 = declaring([{ containerPort: 8080 }]);
  const second = (metadata) => ({ objects: front('more', app('api').pods, { ports: { 81: 8081 }, metadata }) });
  const WRONG = { port: 8081, ports: { 80: 8080 } };

  // prettier-ignore
  test.for([
    ['a health port', /to port 8080 .* registered with port 8081.*connect-service-port":"8080"/, app('api', WRONG)],
    ['a target that no container declares', /to port 9000/, app('api', { ports: { 80: 9000 }, spec: ONLY_8080 })],
    ['a target by its name', /to port 9000/, app('api', { ports: { 80: 'web' }, spec: declaring([{ containerPort: 8080 }, { name: 'web', containerPort: 9000 }]) })],
    ['the second of two Services', /Service more .*to port 8081/, app('api', { ports: { 80: 20_200 }, annotations: { 'meshhealth.dev/ignore': 'MultipleServices' } }), second()],
    ['the same port', undefined, app('api')],
    ['one of two', undefined, app('api', { ports: { 80: 9090, 81: 8080 } })],
    ['a default target that nothing declares', undefined, app('api', { ports: { 80: 80 }, spec: ONLY_8080 })],
    ["the sidecar's metrics", undefined, app('api', { ports: { 80: 20_200 } })],
    ["the application's metrics", undefined, app('api', { ports: { 80: 9090 }, spec: declaring([{ containerPort: 8080 }, { name: 'metrics', containerPort: 9090 }]) })],
    ['a Service that consul-k8s ignores', undefined, app('api'), second({ labels: { [`${C}service-ignore`]: 'true' } })],
    ['a multi-port Pod', undefined, multiPort('both', { store: 8080, admin: 9090 })],
    ['no port, which is another finding', undefined, app('api', { ...WRONG, port: 0 })],
    ['a silenced Pod', undefined, app('api', { ...WRONG, annotations: { 'meshhealth.dev/ignore': 'PortMismatch' } })],
  ])('%s', expectTold('PortMismatch', []));

  test('is found in files, where the first port is the one that is registered', async () => {
    const listening = (...ports) =>
      `${WEB}          ports:\n${ports.map((each) => `            - containerPort: ${each}\n`).join('')}`;
    const sending = `${WEB_SERVICE}  ports:\n    - port: 80\n      targetPort: 8080\n`;
    expect(await findings(stream(listening(8081, 8080), sending))).toMatchObject([
      { reason: 'PortMismatch', severity: 'warning' },
    ]);
    expect(await found(stream(listening(8080, 8081), sending))).toEqual([]);
    const annotated = listening(8081, 8080).replace('annotations:\n', `$&        ${C}connect-service-port: "8080"\n`);
    expect(await found(stream(annotated, sending))).toEqual([]);
  });
});
