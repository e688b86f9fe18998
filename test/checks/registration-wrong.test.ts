import { describe, expect, test } from 'vitest';
import { INSTANCES } from '../../src/sources/consul/instances/index.ts';
import { ghosts, moduleFor } from '../support/modules.ts';
import { pod } from '../support/objects.ts';
import { pair, registrable, VIRTUAL } from '../support/registrations.ts';
import { evaluated, rendered, serverWith, sourcesWith } from '../support/rules.ts';

const misregistered = moduleFor('RegistrationWrong');

const [app, proxy] = pair();
const on = (instances, changes = {}, failing = []) => ({
  node: { ...VIRTUAL, ...changes },
  instances,
  failing: new Set(failing),
});
const FAR = { name: 'm-virtual' };
const AGENT = { name: 'any-name', virtual: false };
const failed = [on(pair(), {}, [app.id, proxy.id])];
const readyFor = (seconds) => ({ conditions: [['Ready', 'True', seconds]] });
const multiPort = { consul: { 'connect-service': 'a,b' }, redirect: false, services: ['a', 'b'] };
const gateway = { injected: false, consul: { 'connect-inject': 'false', 'gateway-kind': 'mesh-gateway' } };
const gatewayEntry = { ...app, id: app.pod };

async function judged(options, catalog, { live = options, readAt, healthReadAt, ...view } = {}) {
  const values = sourcesWith(registrable('web', options), { catalog, readAt });
  Object.assign(values.get(INSTANCES), { healthReadAt });
  return evaluated(misregistered, 'all', values, { kube: serverWith(registrable('web', live)), ...view });
}

const messages = ({ problems }) => problems.map((problem) => rendered(problem).finding.message);

describe('RegistrationWrong', () => {
  test.for([
    ['no entry for the proxy web-sidecar-proxy, so it cannot get past', { state: 'addressed' }, [on([app])]],
    ['no entry for the service web,', {}, [on([proxy])]],
    ['registered as old and web, and should have one name', {}, [on([...pair(), ...pair('old')])]],
    ['more than once, as web-r0-0-web on node m-virtual and', {}, [on(pair()), on(pair(), FAR)]],
    ['runs on Node n, but web-r0-0-web is on catalog node m-virtual', {}, [on(pair(), FAR)]],
    ['sends its traffic to 192.0.2.2', {}, [on(pair('web', { address: '192.0.2.2' }))]],
    ['critical check on web-r0-0-web and web-r0-0-web-sidecar-proxy', readyFor(61), failed],
    ['critical check on web-r0-0-web-sidecar-proxy,', readyFor(61), [on(pair(), {}, [proxy.id])]],
    ['critical check on its catalog node any-name', readyFor(61), [on(pair(), AGENT, [''])]],
    ['no entry for the service b and the proxy b-sidecar-proxy', multiPort, [on(pair('a'))]],
    ['should have only a and b', multiPort, [on([...pair('a'), ...pair('b'), ...pair('c')])]],
    ['critical check on web-r0-0,', { ...gateway, ...readyFor(61) }, [on([gatewayEntry], {}, [app.pod])]],
  ])('says: %s', async ([words, options, catalog]) => {
    expect(messages(await judged(options, catalog))).toEqual([expect.stringContaining(words)]);
  });

  test.for([
    ['a sound Pod', readyFor(600), [on(pair())]],
    ['a Pod with no entry', {}, []],
    ['an address that is spelt another way', {}, [on(pair('web', { address: '::ffff:192.0.2.1' }))]],
    ['an agent of any name', {}, [on(pair(), AGENT)]],
    ['a service that is named like a proxy', {}, [on(pair('a-sidecar-proxy'))]],
    ['a multi-port Pod', multiPort, [on([...pair('a'), ...pair('b')])]],
    ['a multi-port Pod that lacks a Service', { ...multiPort, services: ['a'] }, [on(pair('a'))]],
    ['a gateway', gateway, [on([gatewayEntry])]],
    ["the application's crash loop", { conditions: [['Ready', 'False', 600]] }, failed],
    ['a Pod that has just become ready', readyFor(59), failed],
    ['a Pod that has just been made', { age: 59 }, [on([app])]],
    ['a terminating Pod', { state: 'terminating', ...readyFor(600) }, failed],
    ['a finished Pod', { state: 'finished' }, [on([app])]],
    ['a Pod that has lost its Service', { services: [], ...readyFor(600) }, failed],
    ["a predecessor's entries", {}, [on(pair()), on(pair('web', { podUid: 'old' }), FAR)]],
    ["a predecessor's entries with no UID", {}, [on(pair()), on(pair('web', { podUid: undefined }), FAR)]],
    ['what MultipleServices explains', { services: ['web', 'old'] }, [on([...pair(), ...pair('old')])]],
    ['what InvalidAnnotation explains', { consul: { 'connect-service-upstreams': 'db:0' } }, [on([app])]],
    ['a silenced Pod', { annotations: { 'meshhealth.dev/ignore': 'RegistrationWrong' } }, [on([app])]],
    ['a workload being deleted', { metadata: { deletionTimestamp: '2030-01-01T00:00:00Z' } }, [on([app])]],
  ])('is quiet for %s', async ([, options, catalog]) => {
    expect(messages(await judged(options, catalog))).toEqual([]);
  });

  test.for([
    ['been stopped', { state: 'terminating', ...readyFor(600) }],
    ['become unready', { conditions: [['Ready', 'False', 0]] }],
  ])('is quiet for a Pod that has %s since the Pods were read', async ([, live]) => {
    expect(messages(await judged(readyFor(600), failed, { live }))).toEqual([]);
  });

  test.for([
    ['2001:DB8::1', 0],
    ['2001:db8::2', 1],
  ])("takes either of a dual-stack Pod's addresses, and no other: %s", async ([address, findings]) => {
    const objects = registrable('web');
    objects.find(({ kind }) => kind === 'Pod').status.podIPs = [{ ip: '192.0.2.1' }, { ip: '2001:db8::1' }];
    for (const changes of [{ address }, { address, podUid: undefined }].slice(0, 2 - findings)) {
      const values = sourcesWith(objects, { catalog: [on(pair('web', changes))] });
      const options = { kube: serverWith(objects), settings: { claim: { soleCluster: true } } };
      expect((await evaluated(misregistered, 'all', values, options)).problems).toHaveLength(findings);
      expect((await evaluated(ghosts, VIRTUAL.name, values, options)).problems).toEqual([]);
    }
  });

  test('goes by no read that is older than the end of the grace', async () => {
    const stale = await judged(readyFor(70), failed, { readAt: -11_000 });
    expect(stale).toMatchObject({ problems: [], refresh: expect.arrayContaining(['n-virtual']) });
    expect(messages(await judged(readyFor(70), failed, { healthReadAt: () => -11_000 }))).toEqual([]);
    expect(messages(await judged(readyFor(70), failed, { healthReadAt: () => -9000 }))).toHaveLength(1);
  });
});

describe('an entry with no UID', () => {
  const placed = (nodeName, podIP, name = app.pod, consul = {}) => {
    const raw = pod(name, { state: 'running', spec: { nodeName }, consul });
    return { ...raw, status: { ...raw.status, podIP } };
  };
  const moved = placed('m', '192.0.2.2');

  async function verdicts({ cached = [moved], live = cached, node = {}, failing }) {
    const values = sourcesWith(cached, { catalog: [on(pair('web', { podUid: undefined }), node)] });
    const options = { kube: serverWith(live, { failing }), settings: { claim: { soleCluster: true } }, focus: {} };
    const { problems } = await evaluated(ghosts, node.name ?? VIRTUAL.name, values, options);
    return problems.map(({ finding, plan }) => `${finding.message.split(',')[0]}: ${plan?.action ? 'remove' : 'keep'}`);
  }

  test.for([
    ['The Pod of this name is now on Node m: remove', {}],
    ['The Pod of this name is now on Node m: remove', { cached: [placed('m', app.address)] }],
    ['The Pod of this name is now on Node m: keep', { failing: 500 }],
    ['The Pod of this name is now at 192.0.2.2: keep', { cached: [placed('n', '192.0.2.2')] }],
    ['The Pod of this name is now at 192.0.2.2: keep', { live: [placed('n', '192.0.2.2')] }],
    ['The Pod of this name is now at 192.0.2.2: keep', { node: AGENT }],
  ])('%s (%#)', async ([expected, given]) => {
    expect(await verdicts(given)).toEqual([expected]);
  });

  const impostor = placed('n', app.address, 'web-r0-0-web', { 'service-meta-pod-name': app.pod });
  test.for([
    ['its Pod is where it says', { cached: [placed('n', app.address)] }],
    ['a direct read finds its Pod back on the node', { live: [placed('n', app.address)] }],
    ['its namesake is on the node, with no address yet', { cached: [placed('n', undefined)] }],
    ["only the case of the node's name differs", { cached: [placed('n', app.address)], node: { name: 'N-virtual' } }],
    ['its agent has a name of its own', { cached: [placed('n', app.address)], node: AGENT }],
  ])('is no ghost when %s', async ([, given]) => {
    expect(await verdicts(given)).toEqual([]);
  });

  test('is no ghost while a Pod that has overwritten its name runs at its address', async () => {
    const instances = pair('web', { podUid: undefined }).map((entry) => ({
      ...entry,
      id: `${app.id}-${entry.service}`,
    }));
    const values = sourcesWith([moved, impostor], { catalog: [on(instances)] });
    const options = { kube: serverWith([moved, impostor]), settings: { claim: { soleCluster: true } }, focus: {} };
    expect((await evaluated(ghosts, VIRTUAL.name, values, options)).problems).toEqual([]);
  });
});
