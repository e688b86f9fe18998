import { describe, expect, test } from 'vitest';
import { allowsWrite, serviceRulesIn } from '../../../src/model/consul/rules.ts';
import { gateway } from '../../support/calls.ts';
import { checkMesh } from '../../support/mesh.ts';
import { configEntry, expectFindings, role, uncheckedIn } from '../../support/whole-mesh.ts';

const ROLE = 'consul-terminating-gateway-acl-role';
const OWN = 'service "terminating-gateway" { policy = "write" }';
const linking = (name, conditions?) => [
  gateway('terminating-gateway', { 80: 8443 }),
  { entries: [{ ID: 'legacy', Service: 'legacy', Address: '192.0.2.70', ModifyIndex: 1 }] },
  configEntry('TerminatingGateway', 'terminating-gateway', { services: [{ name }] }, conditions),
];
const FOUND = ['GatewayNotAuthorized terminating-gateway'];

// prettier-ignore
describe('a terminating gateway', () => test.for([
  ['with write on its own name only', [...linking('legacy'), role(ROLE, OWN)], FOUND, 'the policy gateway-policy', 'service "legacy" { policy = "write" }'],
  ['that links every service', [...linking('*'), role(ROLE, OWN)], FOUND, 'service_prefix "" { policy = "write" }'],
  ['with a service identity', [...linking('legacy'), role(ROLE, OWN, { ServiceIdentities: [{ ServiceName: 'legacy' }] })], []],
  ['whose controller could not write the policy', [...linking('legacy', { ConsulACLsSynced: ['False', 'FailedToSetACLs', 'no role'] }), role(ROLE, OWN)], FOUND, 'FailedToSetACLs'],
])('%s', expectFindings));

test('the rule in the advice cures it', async () => {
  const { findings } = await checkMesh([...linking('legacy'), role(ROLE, OWN)]);
  const [, rule] = /-rules '([^']*)'/.exec(findings[0].advice);
  await expectFindings(['', [...linking('legacy'), role(ROLE, `${OWN}\n${rule}`)], []]);
});

test.for([
  ['a token that may not read roles', { ...role(ROLE, OWN), forbidden: ['consul roles'] }, 'tokens.hcl'],
  ['a role of another name', role('by-hand', OWN), 'has no role'],
])('with %s, it is unchecked', async ([, part, words]) => {
  const { why, found } = await uncheckedIn([...linking('legacy'), part], 'GatewayNotAuthorized');
  expect(found).toEqual([]);
  expect(why).toContain(words);
});

// prettier-ignore
test.for([
  [true, 'service "db" { policy = "write" }'],
  [true, 'acl = "read"\nservice "db" {\n  intentions = "read"\n  policy = "write"\n}'],
  [true, 'service { "a" { policy = "read" } "db" { policy = "write" } }'],
  [true, 'partition "default" { namespace "default" { service_prefix "d" { policy = "write" } } }'],
  [true, 'service_prefix "" { policy = "deny" } service_prefix "d" { policy = "write" }'],
  [true, 'service "db" { policy = "read" } service "db" { policy = "write" }'],
  [true, '{"service": {"a": {"policy": "read"}, "db": {"policy": "write"}}}'],
  [true, '{"service": [{"a": [{"policy": "read"}]}, {"db": [{"policy": "write"}]}]}'],
  [false, ''],
  [false, 'service "db" { policy = "read" intentions = "write" }'],
  [false, 'service_prefix "" { policy = "write" } service "db" { policy = "read" }'],
  [false, 'service "db" { policy = "write" } service "db" { policy = "deny" }'],
  [false, 'node "db" { policy = "write" } service "db2" { policy = "write" }'],
  [false, '# service "db" { policy = "write" }\n/* service_prefix "" { policy = "write" } */'],
])('write on db is %s by %j', ([allowed, rules]) => expect(allowsWrite(serviceRulesIn(rules), 'db')).toBe(allowed));
