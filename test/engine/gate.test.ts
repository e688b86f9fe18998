import { describe, expect, test } from 'vitest';
import { known, unknown } from '../../src/util/result.ts';
import { ProblemStates } from '../../src/engine/problem-states.ts';
import { decide, removalOf } from '../../src/engine/gate.ts';
import { Ledger } from '../../src/engine/ledger.ts';
import { ledgerSchema } from '../../src/api/meshhealth.ts';
import { nodeRepair } from '../../src/repairs/nodes/index.ts';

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
/** Each is an ID and an address. */
const swap = (row, member, modifyIndex = 7) => {
  const [node, live] = [row, member].map((each) => ({ id: each.split('@')[0], address: each.split('@')[1] }));
  return { node: { name: 'a', ...node, modifyIndex }, member: live };
};
const action = swap('old@192.0.2.1', 'new@192.0.2.2');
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
  ['Settling', { problem: { forMs: 150_000 }, candidate: { steadySince: NOW - 149_000 } }],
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
  ['HasSessions', { plan: { hold: 'HasSessions', destroys: ['keys'] }, policy: { waived: ['HasSessions'] } }],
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

describe('a node that is stale again within the cooldown', () => {
  const [A, B, C, D] = ['a@192.0.2.1', 'b@192.0.2.2', 'c@192.0.2.3', 'd@192.0.2.4'];
  /** The last of the swaps is called for now, and the others were made. */
  const after = (swaps, changes = {}) => {
    const actions = swaps.map(([row, member], index) => swap(row, member, index));
    const removals = actions
      .slice(0, -1)
      .map((each, index) => removal({ ...removalOf(repair, each), time: ago(100 - index), ...changes }));
    // The ledger is in no order.
    return verdict({ plan: { action: actions.at(-1) }, removals: removals.toReversed() });
  };

  test.for([
    ['a second rollback', [A, B], [B, C]],
    ['a third', [A, B], [B, C], [C, D]],
    ['a second one to a new address under the same ID', ['a@192.0.2.1', 'a@192.0.2.2'], ['a@192.0.2.2', 'a@192.0.2.3']],
    ['a second one to a new ID at the same address', ['a@192.0.2.1', 'b@192.0.2.1'], ['b@192.0.2.1', 'c@192.0.2.1']],
    ['a rollback to where it first was', [A, B], [B, A]],
    ['the first rollback again, after one back', [A, B], [B, A], [A, B]],
    ['a second restore of one snapshot, with a new agent', [A, B], [A, C]],
    ['one overwrite with a row that is new', [A, B], [C, B]],
  ])('is healed after %s', ([, ...swaps]) => expect(after(swaps)).toBe('acts'));

  test.for([
    ['the removed row is back', [A, B], [A, B]],
    ['it is back in another spelling', [A, B], ['A@::ffff:192.0.2.1', B]],
    ['it is back after a second rollback', [A, B], [B, C], [B, C]],
    ['the row of the rollback before is back', [A, B], [B, C], [A, C]],
    ['its row is overwritten again and again, each time with another', [A, B], [C, B], [D, B]],
  ])('is Contested when %s', ([, ...swaps]) => expect(after(swaps)).toBe('Contested'));

  test('is healed where an earlier release did not store which row it removed', () => {
    const swaps = [
      [A, B],
      [B, C],
    ];
    expect(after(swaps, { removed: undefined, written: undefined })).toBe('acts');
  });
});

describe('the ledger', () => {
  test('takes an undone removal for no fight, also after a restart, and keeps it charged', () => {
    const [first, second] = [ledgerAt(NOW), ledgerAt(NOW)];
    for (const each of [removal(), ...others(3)]) first.record(each);
    first.recordUndo('a');
    second.absorb(ledgerSchema.parse(first.toStored([])));
    expect(verdict({ removals: second.removals })).toBe('acts');
    expect(verdict({ removals: [...second.removals, removal({ name: 'fifth' })] })).toBe('BudgetSpent');
    second.record(removal({ time: ago(5) }));
    expect(verdict({ removals: second.removals })).toBe('Contested');
  });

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

test.for([
  ['stays while the loss is the same or less', [['a', 'b'], ['a', 'b'], ['a']], undefined, 10],
  ['moves with a new loss', [[], ['a'], ['a', 'b']], undefined, 12],
  ["is an earlier process's when nothing is lost", [[]], 1, 1],
  ["is never an earlier process's when something is", [['a']], 1, 10],
] as const)('the first sight, by which an approval goes, %s', ([, passes, earlier, firstSeen]) => {
  const states = new ProblemStates(() => earlier);
  for (const [now, destroys] of passes.entries()) {
    states.observe(known([{ id: 'x', evidence: '', plan: { destroys } }]), 0, { now, wall: 10 + now });
  }
  expect(states.all).toMatchObject([{ firstSeen }]);
});
