import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { renderFinding } from '../../src/api/finding.ts';
import { nodeRepair } from '../../src/repairs/nodes/index.ts';
import { known, unknown } from '../../src/util/result.ts';
import { judgeNodes } from '../support/rules.ts';

const row = (changes) => ({
  name: 'a',
  id: 'old',
  address: '192.0.2.1',
  datacenter: 'dc1',
  modifyIndex: 7,
  agentless: false,
  ...changes,
});
const live = (changes) => ({
  name: 'a',
  id: 'new',
  address: '192.0.2.2',
  datacenter: 'dc1',
  status: 'alive',
  server: false,
  ...changes,
});

const lock = (name, deletesKeys = false) => ({ name, deletesKeys });

function judge(nodes, gossip, sessions = known([])) {
  return judgeNodes({ nodes, gossip, sessions }).problems;
}

function brief({ plan, forMs }) {
  return [plan.hold, plan.action && 'replace', forMs && 'after the leader'].filter(Boolean).join(' ');
}

test.for([
  ['another ID and address', [row()], [[live()]], 'replace'],
  [
    'another ID at the same address',
    [row()],
    [[live({ address: '192.0.2.1' })], [live({ address: '192.0.2.1' })]],
    'replace',
  ],
  ['another address alone', [row({ id: 'new' })], [[live()]], 'replace after the leader'],
  ['no ID', [row({ id: '' })], [[live()]], 'replace after the leader'],
  ["a server's name", [row()], [[live({ server: true })]], 'IsServer'],
  ["its member's ID on another row", [row(), row({ name: 'b', id: 'new' })], [[live()]], 'Contested'],
  ['a member on which the servers disagree', [row()], [[live()], [live({ id: 'old' })]], 'Contested'],
  ['a member that one server lacks', [row()], [[live()], []], 'Contested'],
])('a row with %s is stale', ([, nodes, gossip, expected]) => {
  expect(judge(nodes, gossip).map(brief)).toEqual([expected]);
});

test('two rows whose members share an ID are both held, since the second swap would rename the first', () => {
  const rows = [row(), row({ name: 'b', id: 'older' })];
  expect(judge(rows, [[live(), live({ name: 'b' })]]).map(brief)).toEqual(['Contested', 'Contested']);
});

test('the breaker counts the clients of the server that sees fewest', () => {
  const gossip = [[live(), live({ name: 'b', id: 'other' })], [live()]];
  expect(judgeNodes({ nodes: [row()], gossip, sessions: known([]) }).blastRadius).toEqual({ affected: 1, of: 1 });
});

test('a disputed member holds no other node', () => {
  const other = live({ name: 'b', id: 'newer' });
  expect(judge([row(), row({ name: 'b', id: 'older' })], [[live(), other], [other]]).map(brief)).toEqual([
    'Contested',
    'replace',
  ]);
});

test.for([
  ['agrees', [row({ id: 'NEW', address: '::ffff:192.0.2.2' })], [[live()]]],
  ['has no member', [row()], [[live({ name: 'ab' })]]],
  ['has a failed member', [row()], [[live({ status: 'failed' })]]],
  ['has a member that left', [row()], [[live({ status: 'left' })]]],
  ['has a member in another datacenter', [row()], [[live({ datacenter: 'dc2' })]]],
  ['has a member in another partition', [row({ partition: 'east' })], [[live()]]],
  ['has two members that differ in case', [row()], [[live(), live({ name: 'A', id: 'x' })]]],
  ['is virtual or external', [row({ agentless: true })], [[live()]]],
  ['no server answered for', [row()], []],
])('a row that %s is not', ([, nodes, gossip]) => {
  expect(judge(nodes, gossip)).toEqual([]);
});

test.for([known([lock('a'), lock('b')]), unknown('the token may not see them')])(
  'sessions hold the repair: %j',
  (sessions) => {
    expect(judge([row()], [[live()]], sessions).map(brief)).toEqual(['HasSessions replace']);
  },
);

test("a node's name stays text in the suggested commands", () => {
  const name = `a'; echo $(id) "\n\u001b[2J/../x`;
  const [{ finding }] = judge([row({ name })], [[live({ name })]], known([lock('a')]));
  const [sessions, swap] = renderFinding(finding)
    .advice.split('\n')
    .map((line) => {
      const command = line.slice(line.indexOf(': curl ') + 7);
      return execFileSync('sh', ['-c', `set -- ${command}; for last; do :; done; printf %s "$last"`], {
        env: {},
      }).toString();
    });
  expect(sessions).toBe(`/v1/session/node/${encodeURIComponent(name)}`);
  expect(JSON.parse(swap)[1].Node.Node.Node).toBe(name);
});

test('the message and the plan name the sessions that would end, and say which delete their keys', () => {
  const [{ finding, plan }] = judge([row()], [[live()]], known([lock('cron'), lock('jobs', true), lock('leader')]));
  for (const text of [finding.message, nodeRepair.describe(plan.action)]) {
    expect(text).toContain(
      '1 session ("jobs"), whose keys will be deleted for good, and 2 sessions ("cron" and "leader"), whose locks will be released.',
    );
  }
});

test('the plan names every session, where the message counts most of them', () => {
  const sessions = Array.from({ length: 30 }, (_, index) => lock(`lock-${index}`));
  const [{ finding, plan }] = judge([row()], [[live()]], known(sessions));
  expect(finding.message).toContain('25 more');
  for (const { name } of sessions) expect(nodeRepair.describe(plan.action)).toContain(`"${name}"`);
});

test.for([
  ['no session', known([]), 0],
  ['a session that releases its keys', known([lock('a')]), 0],
  ['a session that deletes its keys', known([lock('a'), lock('b', true)]), 1],
  ['sessions that cannot be seen', unknown('the token may not see them'), 1],
])('what a node with %s may lose for good', ([, sessions, losses]) => {
  expect(judge([row()], [[live()]], sessions)[0].plan.destroys).toHaveLength(losses);
});

test('live members that differ only in case are one finding', () => {
  const member = (name, status = 'alive') => ({ name, status, address: '192.0.2.1' });
  const duplicateNodeNames = (gossip) => judgeNodes({ gossip }, 'DuplicateNodeName').problems;
  const found = duplicateNodeNames([[member('Web'), member('web'), member('db'), member('DB', 'failed')]]);
  expect(found.map(({ finding }) => finding.subject.name)).toEqual(['web']);
  const [lagging, current] = [[member('web')], [member('Web'), member('web')]];
  expect(duplicateNodeNames([lagging, current])).toEqual(found);
  expect(duplicateNodeNames([current, lagging])).toEqual(found);
});
