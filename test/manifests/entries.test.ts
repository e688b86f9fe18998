// Config entries and routes in files.
import { describe, expect, test } from 'vitest';
import { isSlip } from '../../src/util/slips.ts';
import { checkRepository, findings, stream, WEB, WEB_SERVICE } from '../support/check.ts';
import { ACCEPTED, entryOf, REFUSED } from '../support/entries.ts';

const app = (name) => stream(WEB, WEB_SERVICE).replaceAll('web', name);
const protocol = (name, value) => entryOf('ServiceDefaults', { protocol: value }, name);
const routeTo = (service, more = {}) => entryOf('ServiceRouter', { routes: [{ destination: { service, ...more } }] });
const allowing = (source, name = `${source}-to-db`) =>
  entryOf('ServiceIntentions', { destination: { name: 'db' }, sources: [{ name: source, action: 'allow' }] }, name);
const reasons = async (files) => (await checkRepository(files)).places.map((each) => each.replace(/:\d+$/, ''));

describe('an entry by itself', () => {
  test.for(REFUSED)('is refused: %s', async ([words, entry]) => {
    const expected = { reason: 'ConfigNotSynced', severity: 'error', message: expect.stringContaining(words) };
    expect(await findings(stream(entry))).toMatchObject([expected]);
  });

  test.for(ACCEPTED)('is accepted, in case %#', async (entry) => {
    expect(await findings(stream(entry))).toEqual([]);
  });

  test('with a placeholder is only a warning', async () => {
    expect(await findings(stream(protocol('web', '${PROTOCOL}')))).toMatchObject([{ severity: 'warning' }]);
  });

  test('may name a namespace, unless the values show that there are none', async () => {
    const files = { 'a.yaml': stream(routeTo('api', { namespace: 'shop' })) };
    expect(await reasons(files)).toEqual([]);
    expect(await reasons({ ...files, 'values.yaml': 'connectInject: {}' })).toEqual(['error ConfigNotSynced a.yaml']);
    const open = 'connectInject: {}\n%{ if enterprise }';
    expect(await reasons({ ...files, 'values.yaml': open })).toEqual(['warning ConfigNotSynced a.yaml']);
  });
});

describe('entries together', () => {
  const web = (...more) => stream(app('web'), protocol('web', 'http'), ...more);
  const subsets = entryOf('ServiceResolver', { subsets: { v1: {} } });
  const ingress = entryOf(
    'IngressGateway',
    { listeners: [{ port: 80, protocol: 'tcp', services: [{ name: 'web' }] }] },
    'in',
  );

  // prettier-ignore
  test.for([
    ['two applications claim one', { 'a/a.yaml': stream(app('jobs'), allowing('jobs')), 'b/b.yaml': web(allowing('web')) }, ['error ConfigConflict b/b.yaml']],
    ['two environments do', { 'a/a.yaml': web(allowing('jobs')), 'b/b.yaml': web(allowing('web')) }, []],
    ['two folders of only entries do', { 'a/a.yaml': stream(allowing('jobs')), 'b/b.yaml': stream(allowing('web')) }, ['warning ConfigConflict b/b.yaml']],
    ['one folder claims one twice, whatever lies elsewhere', { 'a/a.yaml': stream(allowing('jobs'), allowing('web')), 'b/b.yaml': stream(protocol('db', 'tcp')) }, ['error ConfigConflict a/a.yaml']],
    ["a folder of entries goes against the service's own protocol", { 'a/k8s/a.yaml': stream(app('web'), protocol('web', 'tcp')), 'b/b.yaml': stream(routeTo('web')), 'c/c.yaml': stream(subsets, entryOf('ProxyDefaults', {})) }, ['error ConfigConflict b/b.yaml']],
    ['it goes against another folder of entries', { 'a/a.yaml': stream(protocol('web', 'tcp')), 'b/b.yaml': stream(routeTo('web')) }, ['warning ConfigConflict b/b.yaml']],
    ['it may be for another example of that service', { 'a/a.yaml': stream(app('web'), protocol('web', 'tcp')), 'b/app/a.yaml': app('web'), 'b/mesh/b.yaml': stream(routeTo('web')) }, ['warning ConfigConflict b/mesh/b.yaml']],
    ['a step between them fixes the protocol', { 'a/a.yaml': stream(app('web'), protocol('web', 'tcp')), 'b/b.yaml': stream(protocol('web', 'http')), 'c/c.yaml': stream(routeTo('web')) }, []],
    ['a route leads to another protocol', { 'a/a.yaml': web(routeTo('old')), 'b/b.yaml': stream(app('old'), protocol('old', 'tcp')) }, ['error ConfigConflict a/a.yaml']],
    ['it leads to the same', { 'a/a.yaml': web(routeTo('old')), 'b/b.yaml': stream(app('old'), protocol('old', 'http')) }, []],
    ['it leads to one that no file sets', { 'a/a.yaml': web(routeTo('old')), 'b/b.yaml': app('old') }, ['warning ConfigConflict a/a.yaml']],
    ['a ProxyDefaults elsewhere sets it', { 'a/a.yaml': stream(app('web'), routeTo('web')), 'b/b.yaml': stream(entryOf('ProxyDefaults', { config: { protocol: 'http' } })) }, []],
    ['a route leads to a subset that is not there', { 'a.yaml': web(subsets, routeTo('web', { serviceSubset: 'v2' })) }, ['error ConfigConflict a.yaml']],
    ['it is there', { 'a.yaml': web(subsets, routeTo('web', { serviceSubset: 'v1' })) }, []],
    ['a listener has another protocol', { 'a.yaml': web(ingress) }, ['error ConfigConflict a.yaml']],
  ])('where %s', async ([, files, expected]) => {
    expect(await reasons(files)).toEqual(expected);
  });
});

describe('a name', () => {
  const calling = (name) =>
    app('web').replace('"true"', `"true"\n        consul.hashicorp.com/connect-service-upstreams: ${name}:9000`);
  const gateway = (gatewayClassName, backend, parent = 'edge') => {
    const apiVersion = 'gateway.networking.k8s.io/v1';
    const spec = { parentRefs: [{ name: parent }], rules: [{ backendRefs: [{ name: backend }] }] };
    return stream(
      { apiVersion, kind: 'Gateway', metadata: { name: 'edge' }, spec: { gatewayClassName } },
      { apiVersion, kind: 'HTTPRoute', metadata: { name: 'route' }, spec },
    );
  };

  test.for([
    ['of an upstream', calling('paymnets'), 'UpstreamUnknown'],
    ['of one that may be elsewhere', calling('billing'), undefined],
    ['of a source', stream(allowing('payment')), 'NameMisspelled'],
    ['of a backend', gateway('consul', 'Payments'), 'NameMisspelled'],
    ['of a Gateway', gateway('consul', 'payments', 'egde'), 'NameMisspelled'],
    ["of another controller's backend", gateway('nginx', 'payment'), undefined],
  ])('%s', async ([, text, reason]) => {
    const found = await reasons({ 'a/a.yaml': text, 'b/b.yaml': app('payments') });
    expect(found).toEqual(reason ? [`warning ${reason} a/a.yaml`] : []);
  });

  test.for([
    ...['wbe web', 'webb web', 'paymemts payments', 'frontend front-end', 'Web web'].map((pair) => [pair, true]),
    ...['web web', 'db1 db2', 'api app', 'cache-a cache-b', 'web web2', 'db dbs', 'cart chart-x'].map((pair) => [
      pair,
      false,
    ]),
  ])('in %j is a slip: %s', ([pair, expected]) => {
    expect(isSlip(...pair.split(' '))).toBe(expected);
  });
});
