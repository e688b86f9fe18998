import { expect, test } from 'vitest';
import { REASONS } from '../../src/checks/index.ts';
import { overviewOfMesh } from '../../src/cli/status/read.ts';
import { statusText } from '../../src/output/status.ts';
import { StatusError } from '../../src/util/errors.ts';

const GREEN = '\u001B[32m';
const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();
const condition = (type, status, reason = 'Fine', message = '') => ({
  type,
  status,
  reason,
  message,
  lastTransitionTime: ago(5),
  observedGeneration: 1,
});
const SOUND = {
  heartbeat: ago(5),
  mode: 'services',
  conditions: [condition('Ready', 'True'), condition('Healthy', 'True')],
};

async function screenOf(status, coloured = false) {
  const kube = { get: async () => (status ? { status } : Promise.reject(new StatusError(404, 'not found'))) };
  return statusText(await overviewOfMesh(kube, 'cluster'), {}, coloured)
    .trimEnd()
    .split('\n');
}

test('a sound mesh is green', async () => {
  expect((await screenOf(SOUND, true))[0]).toContain(`${GREEN}The mesh has no findings.`);
});

test.for([
  ['no object', undefined, 'no operator named cluster'],
  ['no status', {}, 'no operator named cluster'],
  ['an old heartbeat', { ...SOUND, heartbeat: ago(600) }, 'its last heartbeat was 10m ago'],
  ['a heartbeat that is no time', { ...SOUND, heartbeat: 'now' }, 'is not running'],
  ['a source that is down', { ...SOUND, conditions: [condition('Ready', 'False')] }, 'cannot see everything'],
  [
    'no verdict yet',
    { ...SOUND, conditions: [condition('Ready', 'True'), condition('Healthy', 'Unknown')] },
    'first look',
  ],
])('with %s, the first line says so and none is green', async ([, status, words]) => {
  const lines = await screenOf(status, true);
  expect(lines[0]).toContain(words);
  expect(lines.join()).not.toContain(GREEN);
});

test('every reason at once, with the longest names, fits the screen and ends with a command', async () => {
  const subject = { kind: 'StatefulSet', namespace: 'n'.repeat(63), name: 'w'.repeat(63) };
  const history = Array.from({ length: 20 }, () => ({ reason: REASONS[1], subject, since: ago(99), time: ago(9) }));
  const lines = await screenOf({
    ...SOUND,
    conditions: [condition('Ready', 'True', 'Fine', `Fine.\n${'A note. '.repeat(40)}\nAnother.`)],
    causes: REASONS.map((reason, index) => ({
      reason,
      severity: 'error',
      subject,
      since: ago(99),
      findings: 1000,
      workloads: 1000,
      approvable: index,
    })),
    recentlyResolved: history,
    unchecked: REASONS.map((reason) => ({ reason, why: 'No right.' })),
  });
  const command = lines.pop()!;
  expect(lines.length + Math.ceil(command.length / 100)).toBeLessThan(24);
  expect(lines.filter(({ length }) => length > 100)).toEqual([]);
  expect(lines.join('\n')).toMatch(/1000 workloads.*more causes.*To approve.*20 findings cleared.*Notes \(2\)/s);
  expect(command).toBe(`  meshhealth explain statefulset/${subject.name} -n ${subject.namespace}`);
});
