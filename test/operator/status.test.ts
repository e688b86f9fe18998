import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { generatedFiles } from '../../scripts/generated.ts';
import { HOLDS } from '../../src/api/finding.ts';
import { statusSchema } from '../../src/api/meshhealth.ts';
import { REASONS } from '../../src/checks/index.ts';
import { buildStatus } from '../../src/operator/status/status.ts';

const since = '2030-01-01T00:00:00.000Z';
const entry = (severity, open = true, changes = {}) => ({
  open,
  finding: {
    reason: 'StaleNode',
    severity,
    subject: { kind: 'ConsulNode', name: 'a' },
    message: 'm',
    advice: 'a',
    since,
    ...changes,
  },
});
const unknown = { sources: [{ name: 'catalog', failure: 'down' }] };
const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

function status(changes, conditions = []) {
  const snapshot = {
    now: Date.parse(since),
    entries: [],
    sources: [],
    evaluated: true,
    unchecked: [],
    hasConsul: true,
    repairs: [],
    recentRepairs: [],
    ledger: {},
  };
  return buildStatus({ ...snapshot, ...changes }, { generation: 1, suspended: false, specErrors: [], conditions });
}

test.for([
  ['nothing', {}, ['True', 'True']],
  ['a warning', { entries: [entry('warning')] }, ['True', 'True']],
  ['a settling error', { entries: [entry('error', false)] }, ['True', 'True']],
  ['an error', { entries: [entry('error')] }, ['True', 'False']],
  ['an unknown source', unknown, ['False', 'Unknown']],
  ['an error and an unknown source', { ...unknown, entries: [entry('error')] }, ['False', 'False']],
  ['an unfinished first pass', { evaluated: false }, ['True', 'Unknown']],
])('Ready and Healthy with %s', ([, changes, expected]) => {
  expect(status(changes).conditions.map((condition) => condition.status)).toEqual(expected);
});

test('a condition keeps its transition time until it changes', () => {
  const later = status({ now: Date.parse(since) + 5000, entries: [entry('error')] }, status({}).conditions);
  expect(later.conditions.map(({ lastTransitionTime }) => lastTransitionTime.slice(-3))).toEqual(['00Z', '05Z']);
});

test('what is unchecked is listed, and leaves the mesh healthy', () => {
  const unchecked = [{ reason: 'StaleNode', why: 'no Consul address is set' }];
  expect(status({ unchecked })).toMatchObject({ unchecked, conditions: [{ status: 'True' }, { status: 'True' }] });
});

test('any number of findings, of any length, fit the schema, and no command is cut', () => {
  const long = 'x'.repeat(9000);
  const huge = entry('error', true, {
    subject: { kind: 'ConsulNode', name: long },
    message: long,
    advice: `short\n${long}`,
  });
  const built = statusSchema.parse(status({ entries: Array.from({ length: 70 }, () => huge) }));
  expect(built).toMatchObject({ omittedFindings: 20, counts: { errors: 70 }, summary: '70 StaleNode' });
  expect(built.findings[0].advice).toBe('short');
});

test.for([...generatedFiles()])('%s is what `npm run generate` writes', ([path, text]) => {
  expect(read(path)).toBe(text);
});

test('the findings page has a section for each reason and a row for each hold', () => {
  const page = read('docs/findings.md');
  expect([...page.matchAll(/^### (\w+)$/gm)].map(([, reason]) => reason)).toEqual(REASONS);
  for (const hold of HOLDS) expect(page).toContain(`| \`${hold}\``);
});
