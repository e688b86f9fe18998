import { describe, expect, test } from 'vitest';
import { unknownReasons } from '../../src/api/approval.ts';
import { REASONS } from '../../src/checks/index.ts';
import { planApproval } from '../../src/cli/approve/plan.ts';

describe('approve', () => {
  const at = (second) => `2030-01-01T00:00:0${second}.000Z`;
  const finding = (name, held, second) => ({
    reason: 'GhostInstance',
    subject: { kind: 'Pod', namespace: 'shop', name },
    node: `${name}-virtual`,
    held,
    since: at(second),
  });
  const findings = [
    finding('a', 'TooWidespread', 1),
    finding('b', 'OwnerUnproven', 2),
    finding('c', 'Contested', 3),
    finding('d', 'Settling', 0),
  ];
  test.for([
    ['names each finding that it showed', undefined, 0, [['shop/a', 1]]],
    ['covers the unlisted up to the heartbeat', undefined, 7, [[undefined, 5]]],
    ['takes a virtual node for unproven entries', 'b-virtual', 0, [['b-virtual', 2]]],
    ["does not take such an entry's Pod", 'b', 0, []],
    ['has nothing for a hold that it cannot lift', 'c', 0, []],
  ])('%s', ([, name, omittedFindings, expected]) => {
    const { approvals } = planApproval(
      { reason: 'GhostInstance', name },
      { findings, omittedFindings, heartbeat: at(5) },
    );
    expect(
      approvals.map((approval) => [approval.name, (Date.parse(approval.before) - 1 - Date.parse(at(0))) / 1000]),
    ).toEqual(expected);
  });

  test.for([
    [undefined, ['shown']],
    ['unlisted', []],
  ])('of the node %s covers no replacement that the status has no room for', ([name, expected]) => {
    const shown = { reason: 'StaleNode', subject: { name: 'shown' }, held: 'HasSessions', since: at(1) };
    const status = { findings: [shown], omittedFindings: 7, heartbeat: at(5) };
    expect(planApproval({ reason: 'StaleNode', name }, status).approvals.map((each) => each.name)).toEqual(expected);
  });
});

test('an approval whose reason is misspelled is pointed out', () => {
  const notes = unknownReasons([{ reason: 'StaleNode' }, { reason: 'StaleNodes' }], REASONS);
  expect(notes).toEqual([expect.stringMatching(/StaleNodes, which is no reason.*Write StaleNode\.$/)]);
});
