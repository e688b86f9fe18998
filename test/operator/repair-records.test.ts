import { expect, test } from 'vitest';
import { asPodEntry, registrations } from '../../src/sources/consul/node-contents.ts';
import { recordSchema } from '../../src/api/meshrepair.ts';
import { expired, factsOf, nameOf } from '../../src/operator/records/facts.ts';

const DAY = 24 * 3_600_000;
const TIME = '2030-01-01T00:00:00.000Z';
const records = (kind, length, more) =>
  Array.from({ length }, (_, i) => ({ name: `${kind}-${i}`, created: -i, ...more }));

test('records go after 30 days, or past a thousand of their kind. One that was undone goes only by age', () => {
  const all = [
    ...records('service', 1002),
    ...records('removal', 1001, { removal: 'x' }),
    ...records('undone', 1, { removal: 'x', undoAsked: true, created: -29 * DAY }),
    ...records('old', 1, { removal: 'x', undoAsked: true, created: -31 * DAY }),
  ];
  expect(expired(all, 0).map(({ name }) => name)).toEqual(['old-0', 'service-1000', 'service-1001', 'removal-1000']);
});

test('any repair gives a record that the server takes, and that counts what it has no room for', () => {
  const long = '😀\n/'.repeat(3000);
  const removed = Array.from({ length: 100 }, () => ({ long }));
  const draft = {
    repair: 'nodes',
    subject: { kind: long, name: long },
    node: long,
    plan: long,
    evidence: long,
    target: long,
    removed,
    leftOut: removed.concat(removed).map(() => long),
  };
  const facts = recordSchema.parse(factsOf(draft, TIME, false));
  expect(Buffer.byteLength(JSON.stringify(facts))).toBeLessThan(1_000_000);
  expect(facts.removed.length + facts.omitted).toBe(100);
  expect(nameOf(draft, TIME)).toMatch(/^nodes-[a-f0-9]+$/);
});

const NODE = { Node: 'n-virtual', Address: '192.0.2.1', Meta: { 'synthetic-node': 'true' } };
const SERVICE = { ID: 'web', Port: 80, Meta: { 'pod-name': 'web' } };

test('what is kept of a removal holds no secret', () => {
  const Meta = { ...SERVICE.Meta, db_password: 'SECRET', 'api-key': 'SECRET', dsn: 'postgres://app:SECRET@db/app' };
  const Proxy = { DestinationServiceName: 'web', Config: { envoy_tracing_json: '{"key":"SECRET"}' } };
  const check = { Status: 'passing', Output: 'SECRET', Definition: { Header: { Cookie: ['SECRET'] } } };
  const kept = registrations(
    {
      node: { ...NODE, Meta: { ...NODE.Meta, vault_token: 'SECRET' } },
      services: [{ ...SERVICE, Meta, Proxy }],
      checks: ['', 'web'].map((ServiceID) => ({ ...check, ServiceID })),
    },
    { withNode: true },
  );
  expect(JSON.stringify(kept)).not.toContain('SECRET');
  expect(kept.leftOut).toEqual(
    expect.arrayContaining([
      'Service.Proxy.Config.envoy_tracing_json of web',
      'Service.Meta.dsn of web',
      'Checks[0].Output of n-virtual',
    ]),
  );
  expect(kept.restore).toMatchObject([
    { Node: NODE.Node, Checks: [{ ServiceID: '' }] },
    { Service: { ...SERVICE, Proxy: { DestinationServiceName: 'web' } }, Checks: [{ Status: 'passing' }] },
  ]);
});

test.for([
  ["an agent's node", { NodeMeta: {} }],
  ["a service that is no Pod's", { Service: { ID: 'web', Meta: {} } }],
  ["the node's own check", { Checks: [{ ServiceID: '', Status: 'passing' }] }],
])('an undo takes no record of %s', ([, changes]) => {
  const [sound] = registrations({ node: NODE, services: [SERVICE], checks: [] }).restore;
  expect(asPodEntry(sound)).toMatchObject({ Service: SERVICE });
  expect(() => asPodEntry({ ...sound, ...changes })).toThrow('something other');
});
