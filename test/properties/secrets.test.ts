// No secret leaves. Findings are the one source of the status, MeshFindings, Events and the log's lines on them.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KNOWN_KEYS } from '../../src/consul-k8s/known-keys.ts';
import { findings, stream } from '../support/check.ts';
import { CANARY, CREDENTIAL_FORMS } from '../support/credentials.ts';
import { FAULTS, LIVE_REASONS } from '../support/faults.ts';
import { checkMesh } from '../support/mesh.ts';
import { C, deployment } from '../support/objects.ts';
import { holds, onceForEach } from './run.ts';

const SECRETS = Object.values(CREDENTIAL_FORMS).map((form) => form(CANARY));
const KEYS = [
  ...[...KNOWN_KEYS].map((key) => key.slice(C.length)),
  'service-meta-db',
  'service-meta-a.b',
  'sevrice-tags',
];

/** A list of names is cut at its commas, and each piece is then a value of its own. */
const isWhole = (secret) => !/,[^,=:]*canary/.test(secret);

const checked = onceForEach((part) => checkMesh([part]));

async function leaks(fault, team, reach?) {
  const result = await checked(FAULTS[fault]({ namespace: 'shop', name: 'web', text: 'web', ...team }));
  for (const { reason } of result.findings) reach?.(reason);
  return JSON.stringify([result.findings, result.notes, result.unseen, result.unchecked], undefined, 2)
    .split('\n')
    .filter((line) => line.toLowerCase().includes(CANARY));
}

test('a credential in any annotation, and in any words that a finding passes on, is never shown', () =>
  holds(
    fc.record({
      secret: fc.constantFrom(...SECRETS.filter(isWhole)),
      key: fc.option(fc.constantFrom(...KEYS), { freq: 2 }),
    }),
    { runs: 20, reaching: LIVE_REASONS },
    async ({ secret, key }, reach) => {
      const team = { text: secret, consul: key ? { [key]: secret } : {} };
      for (const fault of Object.keys(FAULTS)) expect(await leaks(fault, team, reach), fault).toEqual([]);
    },
  ));

test.for(Object.entries(CREDENTIAL_FORMS))('%s is not shown by a rule that takes its value apart', async ([, form]) => {
  const text = form(CANARY);
  const names = isWhole(text) ? ['a name of its choice', 'names of its choice', 'a denied upstream'] : [];
  for (const fault of ['upstreams', 'a metadata key', 'a misspelt key', 'a key on the workload', 'a denial', ...names])
    expect(await leaks(fault, { text }), fault).toEqual([]);
  const consul = { 'connect-service-port': `80,${text}` };
  expect(await leaks('no Service', { consul })).toEqual([]);
});

test.for(['a metadata key', 'a misspelt key', 'a key on the workload'])(
  'with %s, a value that may be anything is not shown, though it looks like no credential',
  async (fault) => expect(await leaks(fault, { text: CANARY })).toEqual([]),
);

test('nor is one shown in files', () =>
  holds(
    fc.tuple(fc.constantFrom(...SECRETS.filter(isWhole)), fc.constantFrom(...KEYS)),
    { runs: 150, reaching: ['PodsRefused', 'InvalidAnnotation'] },
    async ([secret, key], reach) => {
      const [manifest] = JSON.parse(JSON.stringify(deployment('web', { consul: { [key]: secret } })));
      const found = await findings(stream(manifest));
      for (const { reason } of found) reach(reason);
      expect(JSON.stringify(found).toLowerCase()).not.toContain(CANARY);
    },
  ));

test('a number that should have been quoted is not shown, where it may be a secret', async () => {
  const [manifest] = JSON.parse(JSON.stringify(deployment('web', { consul: { 'service-meta-pin': 987_654 } })));
  const found = await findings(stream(manifest));
  expect(found).toContainEqual(expect.objectContaining({ reason: 'InvalidAnnotation' }));
  expect(JSON.stringify(found)).not.toContain('987654');
});
