import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { loginToken, TOKENS } from '../../src/sources/consul/tokens.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { moduleFor } from '../support/modules.ts';
import { NAMESPACE, pod } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith, WALL } from '../support/rules.ts';

const tokensLeaked = moduleFor('TokensLeaked');

const UID = randomUUID();
const withUid = (raw) => ({ ...raw, metadata: { ...raw.metadata, uid: UID } });
const cached = withUid(pod('web-0', { state: 'running' }));
const uncached = withUid(pod('plain'));

function token(name, { uid, namespace = NAMESPACE, ageMs = 3_600_000, ...more } = {}) {
  return {
    AccessorID: randomUUID(),
    SecretID: 'hush',
    AuthMethod: 'ours',
    Local: true,
    CreateTime: new Date(WALL - ageMs).toISOString(),
    Description: `token created via login: ${JSON.stringify({ pod: `${namespace}/${name}`, 'pod-uid': uid })}`,
    ...more,
  };
}

function judge(listed, { methods = ['ours'], readAt = WALL, failing, ...options } = {}) {
  const values = sourcesWith([cached])
    .set(TOKENS, { tokens: listed.flatMap((raw) => loginToken(raw) ?? []), readAt })
    .set(INJECTORS, [{ deployment: { flags: { 'acl-auth-method': methods } } }]);
  return evaluated(tokensLeaked, 'all', values, { kube: serverWith([cached, uncached], { failing }), ...options });
}

test.for([
  ['a Pod that is gone', [token('gone')], {}, 1],
  ['a namesake that was replaced', [token('web-0', { uid: randomUUID() })], {}, 1],
  ['the same outside our cache', [token('plain', { uid: randomUUID() })], {}, 1],
  ["a method that a live Pod's token proves ours", [token('gone'), token('web-0', { uid: UID })], { methods: [] }, 1],
  ['a sole cluster', [token('gone')], { methods: [], settings: { claim: { soleCluster: true } } }, 1],
  ['a live Pod', [token('web-0'), token('web-0', { uid: UID }), token('web-0', { uid: '$(POD_UID)' })], {}, 0],
  ['a live Pod outside our cache', [token('plain'), token('plain', { uid: UID })], {}, 0],
  ['a Pod that cannot be read', [token('gone')], { failing: 403 }, 0],
  ['no Pod name', [token(''), token('$(POD_NAME)'), token('..')], {}, 0],
  ['a description that is no login', [token('gone', { Description: 'by {hand' }), null], {}, 0],
  ["another cluster's method", [token('gone', { AuthMethod: 'theirs' })], {}, 0],
  ["another datacenter's token", [token('gone', { Local: false })], {}, 0],
  ['a token that will expire', [token('gone', { ExpirationTime: '2031-01-01T00:00:00Z' })], {}, 0],
  ['a young token', [token('gone', { ageMs: 60_000 })], {}, 0],
  ['a namespace out of scope', [token('gone')], { settings: { scope: { excluded: [NAMESPACE] } } }, 0],
])('%s', async ([, listed, options, problems]) => {
  expect((await judge(listed, options)).problems).toHaveLength(problems);
});

test("a namesake here does not prove another cluster's method ours", async () => {
  const evaluation = await judge([token('gone'), token('web-0')], { methods: [] });
  expect(evaluation).toMatchObject({ problems: [], unchecked: [{ reason: 'TokensLeaked' }] });
});

test('a token counts only while it is in two lists running', async () => {
  const [first, second] = [token('job-1'), token('job-2')];
  const { memo } = await judge([first]);
  const next = await judge([second], { memo, readAt: WALL + 1 });
  expect(next.problems).toEqual([]);
  expect((await judge([second], { memo: next.memo, readAt: WALL + 1 })).problems).toEqual([]);
  expect((await judge([second], { memo: next.memo, readAt: WALL + 2 })).problems).toHaveLength(1);
});

test('thousands are one finding, from a bounded number of reads', async () => {
  const [{ finding }] = (await judge(Array.from({ length: 2000 }, (_, index) => token(`job-${index}`)))).problems;
  expect(finding.message).toMatch(/200 login tokens .* 1800 newer tokens/);
});

test('the secret is not kept', () => {
  expect(JSON.stringify(loginToken(token('gone')))).not.toContain('hush');
});
