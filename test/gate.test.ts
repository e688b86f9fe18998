import { describe, expect, test } from 'vitest';
import { known, unknown } from '../src/util/result.ts';
import { ProblemStates } from '../src/engine/problem-states.ts';
import { decide, removalOf } from '../src/engine/gate.ts';
import { Ledger } from '../src/engine/ledger.ts';
import { nodeRepair } from '../src/modules/nodes/repair.ts';

const NOW = Date.now();
const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();
const POLICY = {
  repairs: ['nodes'],
  waived: [],
  budget: { nodes: 5, windowMs: 600_000 },
  breaker: { nodes: 3, percent: 20 },
};
const repair = { name: 'nodes', limits: nodeRepair.limits(POLICY) };
const ledgerAt = (wall, windowMs = 1) => new Ledger(windowMs, { wall: () => wall });
const action = { node: { name: 'a', id: 'old', modifyIndex: 7 }, member: { id: 'new' } };
const removal = (changes) => ({ ...removalOf(repair, action), time: ago(10), state: 'done', ...changes });
const others = (length, changes) => Array.from({ length }, (_, i) => removal({ name: `other-${i}`, ...changes }));
const approval = (changes) => ({ approvals: [{ reason: 'StaleNode', before: ago(0), ...changes }] });

function verdict({ plan, problem, candidate, policy, spec, ...situation } = {}) {
  const finding = { reason: 'StaleNode', subject: { kind: 'ConsulNode', name: 'a' } };
  const { act, held } = decide(
    {
      repair,
      settleMs: 20_000,
      problem: { finding, plan: { action, ...plan }, ...problem },
      firstSeen: NOW - 30_000,
      steadySince: NOW - 20_000,
      ...candidate,
    },
    {
      now: NOW,
      wall: NOW,
      policy: { ...POLICY, ...policy },
      spec: spec?.known === false ? spec : known({ suspend: false, approvals: [], ...spec }),
      removals: [],
      undone: known(new Map()),
      ...situation,
    },
  );
  return act ? 'acts' : held;
}

const HOLDS = [
  ['Settling', { candidate: { steadySince: NOW - 19_999 } }],
  ['Settling', { problem: { leastSettleMs: 150_000 }, candidate: { steadySince: NOW - 149_000 } }],
  ['ObserveOnly', { policy: { repairs: ['services'] } }],
  ['Suspended', { spec: { suspend: true } }],
  ['SourceUnknown', { candidate: { unknown: unknown('down') } }],
  ['PermissionDenied', { candidate: { denied: unknown('no', true) } }],
  ['SourceUnknown', { undone: unknown('down') }],
  ['Contested', { undone: known(new Map([['a', 'record']])) }],
  ['IsServer', { plan: { hold: 'IsServer' } }],
  ['Contested', { removals: [removal()] }],
  ['Contested', { removals: [removal({ state: 'attempted', fingerprint: 'earlier' })] }],
];
const APPROVABLE = [
  ['HasSessions', { plan: { hold: 'HasSessions' } }],
  ['TooWidespread', { candidate: { blastRadius: { affected: 4, of: 10 } } }],
  ['TooWidespread', { candidate: { blastRadius: { affected: 21, of: 100 } } }],
  ['BudgetSpent', { removals: others(5) }],
  ['BudgetSpent', { removals: others(5, { state: 'attempted' }) }],
];

describe('the gate', () => {
  test.for([
    ['once settled', {}],
    ['at once when waiting would harm', { plan: { urgent: true }, candidate: { steadySince: NOW } }],
    ['on sessions with --end-sessions', { plan: { hold: 'HasSessions' }, policy: { waived: ['HasSessions'] } }],
    ['at the count of the breaker', { candidate: { blastRadius: { affected: 3, of: 3 } } }],
    ['at the share of the breaker', { candidate: { blastRadius: { affected: 20, of: 100 } } }],
    ['on the last of the budget', { removals: others(4) }],
    ['when the window has passed', { removals: others(5, { time: ago(601) }) }],
    ['when removals were refused', { removals: others(5, { state: 'refused' }) }],
    ['on a removal that a crash left charged', { removals: [...others(4), removal({ state: 'attempted' })] }],
    ['after the cooldown', { removals: [removal({ time: ago(1801) })] }],
  ])('acts %s', ([, changes]) => expect(verdict(changes)).toBe('acts'));

  test.for(HOLDS)('holds as %s, approved or not', ([hold, changes]) => {
    expect(verdict(changes)).toBe(hold);
    expect(verdict({ ...changes, spec: { ...changes.spec, ...approval() } })).toBe(hold);
  });

  test.for(APPROVABLE)('holds as %s until approved', ([hold, changes]) => {
    expect(verdict(changes)).toBe(hold);
    for (const covering of [{}, { name: 'a' }]) expect(verdict({ ...changes, spec: approval(covering) })).toBe('acts');
    for (const other of [{ name: 'ab' }, { reason: 'ServiceMissing' }, { before: ago(30) }]) {
      expect(verdict({ ...changes, spec: approval(other) })).toBe(hold);
    }
  });

  test('lifts OwnerUnproven only for an approval that names the node', () => {
    const finding = {
      reason: 'GhostInstance',
      subject: { kind: 'Pod', namespace: 'shop', name: 'web' },
      node: 'n-virtual',
    };
    const named = (name) =>
      verdict({
        problem: { finding },
        plan: { hold: 'OwnerUnproven' },
        spec: approval({ reason: 'GhostInstance', name }),
      });
    expect([undefined, 'web', 'shop/web', 'n'].map(named)).toEqual(Array(4).fill('OwnerUnproven'));
    expect(named('n-virtual')).toBe('acts');
  });

  test('does not settle on evidence that has not been read again', () => {
    expect(verdict({ problem: { observed: { at: NOW - 1 } } })).toBe('Settling');
    expect(verdict({ problem: { observed: { at: NOW } } })).toBe('acts');
  });

  test('holds while the spec cannot be read', () => expect(verdict({ spec: unknown('down') })).toBe('SourceUnknown'));

  test('shows Settling before any other hold', () => {
    expect(verdict({ candidate: { steadySince: NOW }, spec: { suspend: true }, policy: { repairs: [] } })).toBe(
      'Settling',
    );
  });
});

describe('the ledger', () => {
  test('caps an approval dated in the future at its first sight, also across a restart', () => {
    const { approvals } = approval({ before: '2999-01-01T00:00:00Z' });
    const [first, second] = [ledgerAt(NOW), ledgerAt(NOW + 60_000)];
    expect(first.cap(approvals)[0].before).toBe(ago(0));
    second.absorb(first.toStored([]));
    expect(second.cap(approvals)[0].before).toBe(ago(0));
  });

  test('gives back a first sight once, and never one that it stored itself', () => {
    const [first, second] = [ledgerAt(NOW), ledgerAt(NOW + 60_000)];
    const stored = first.toStored([['finding', NOW]]);
    second.absorb(stored);
    expect(second.claimFirstSeen('finding')).toBe(NOW);
    second.absorb(stored);
    expect(second.claimFirstSeen('finding')).toBeUndefined();
  });

  test("keeps one record per attempt, and one repair's flood does not evict the other's", () => {
    const ledger = ledgerAt(NOW, 600_000);
    for (const state of ['attempted', 'attempted', 'done']) ledger.record(removal({ state }));
    for (const flood of others(1200, { repair: 'instances' })) ledger.record(flood);
    const { removals } = ledger.toStored([]);
    expect(removals.filter(({ repair }) => repair === 'nodes')).toEqual([removal()]);
    expect(removals).toHaveLength(501);
  });
});

describe('the settle timer', () => {
  const seen = (evidence) => known([{ id: 'x', evidence }]);
  test.for([
    [
      'runs on with the same evidence',
      [
        [seen('a'), 0],
        [seen('a'), 0],
      ],
      0,
    ],
    [
      'restarts with new evidence',
      [
        [seen('a'), 0],
        [seen('b'), 0],
      ],
      2,
    ],
    [
      'restarts after a source was unknown',
      [
        [unknown('down'), 0],
        [seen('a'), 0],
      ],
      2,
    ],
    [
      'restarts after a failure between two passes',
      [
        [seen('a'), 0],
        [seen('a'), 1],
      ],
      2,
    ],
  ])('%s', ([, passes, steadySince]) => {
    const states = new ProblemStates(() => undefined);
    for (const [now, [view, epoch]] of [[seen('a'), 0], ...(passes as unknown[])].entries()) {
      states.observe(view, epoch, { now, wall: now });
    }
    expect(states.all).toMatchObject([{ firstSeen: 0, steadySince }]);
  });
});
