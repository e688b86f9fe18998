import { expect, test } from 'vitest';
import { CHECKS } from '../src/checks/index.ts';
import { definitionsOf } from '../src/engine/check.ts';
import { liveModules } from '../src/engine/modules.ts';

test('a reason that the operator never reports is given no alert', () => {
  const reported = new Set(liveModules(CHECKS).flatMap(({ reasons }) => reasons));
  const others = definitionsOf(CHECKS).filter(({ reason }) => !reported.has(reason));
  expect(others.length).toBeGreaterThan(0);
  for (const { reason, alerts } of others) expect(alerts, reason).toEqual({ error: false, warning: false });
});
