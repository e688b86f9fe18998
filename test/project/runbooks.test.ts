import { existsSync, readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { HOLDS, SEVERITIES } from '../../src/api/finding.ts';
import { OUTCOMES } from '../../src/api/meshhealth.ts';
import { CHECKS, REASONS } from '../../src/checks/index.ts';
import { liveModules } from '../../src/engine/modules.ts';
import { sourcesOf } from '../../src/engine/sources.ts';
import { needsConsul } from '../../src/sources/source.ts';

interface Rule {
  alert: string;
  expr: string;
  for?: string;
  labels: { severity: string; audience: string };
  annotations: Record<string, string>;
}

const docs = new URL('../../docs/', import.meta.url);
const read = (path: string) => readFileSync(new URL(path, docs), 'utf8');

const runbooks = read('runbooks.md');
const groups: { name: string; rules: Rule[] }[] = load(read('../config/chart/files/alerts.yaml')).groups;
const rules = groups.flatMap((group) => group.rules);
const panels: { targets: { expr: string }[] }[] = JSON.parse(read('../config/chart/files/dashboard.json')).panels;
const onEnvoy = groups.find(({ name }) => name === 'meshhealth.envoy')!.rules;
const onOperator = rules.filter((rule) => !onEnvoy.includes(rule));
const expressions = [...onOperator, ...panels.flatMap(({ targets }) => targets)].map(({ expr }) => expr);

/** The text under each heading of one level, by its title. */
function sections(markdown: string, marker: string) {
  const parts = markdown.split(new RegExp(`^${marker} `, 'm')).slice(1);
  return new Map(parts.map((part) => [part.slice(0, part.indexOf('\n')), part.slice(part.indexOf('\n')).trim()]));
}

describe('the runbooks', () => {
  test('have a section for each alert, and no other', () => {
    expect([...sections(runbooks, '##').keys()]).toEqual(rules.map(({ alert }) => alert));
  });

  test.for(rules)('are complete for $alert', ({ alert, annotations }) => {
    const parts = sections(sections(runbooks, '##').get(alert) ?? '', '###');
    expect([...parts.keys()]).toEqual(['Meaning', 'Impact', 'Diagnosis', 'Mitigation']);
    expect([...parts.values()]).not.toContain('');
    expect(Object.keys(annotations)).toEqual(['summary', 'description']);
  });

  test.for(onEnvoy)('end with the command that explains the Pod of $alert', ({ alert }) => {
    expect(sections(runbooks, '##').get(alert)).toMatch(
      /`meshhealth explain pod\/POD -n NAMESPACE( --to SERVICE)?`\.$/,
    );
  });

  test('list each alert with the kind, the audience and the delay of its rule', () => {
    const rows = [...runbooks.matchAll(/^\| \[(\w+)\]\S+ +\| (.+?) +\| (\w+) +\| (.+?) +\|/gm)].map((row) =>
      row.slice(1),
    );
    const kindOf = ({ labels }: Rule) =>
      ({ critical: 'page', warning: 'ticket' })[labels.severity] ?? 'ticket, or a page';
    const audienceOf = ({ labels }: Rule) => (labels.audience === 'platform' ? 'platform' : 'team');
    expect(rows).toEqual(rules.map((rule) => [rule.alert, kindOf(rule), audienceOf(rule), rule.for ?? 'at once']));
  });

  test('link only to files and headings that exist', () => {
    const links = [...runbooks.matchAll(/\]\(([^)#]*)(?:#([^)]+))?\)/g)];
    const broken = links.filter(([, file, anchor]) => {
      const path = file || 'runbooks.md';
      if (!existsSync(new URL(path, docs))) return true;
      return anchor && !new RegExp(`^#+ ${anchor.replaceAll('-', '[ -]')}$`, 'im').test(read(path));
    });
    expect(links).not.toEqual([]);
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});

/** The alerts that count such a finding. What follows an `unless` only silences. */
function alertsFor(finding: Record<string, string>) {
  const counts = ({ expr }: Rule) => {
    const [, selector] = /meshhealth_findings\{([^}]*)\}/.exec(expr.split('unless')[0]) ?? [];
    const matchers = [...(selector ?? '').matchAll(/(reason|severity)([=!])[=~]?"([^"]*)"/g)];
    const holds = ([, label, sign, values]: string[]) => values.split('|').includes(finding[label]) === (sign === '=');
    return selector !== undefined && matchers.every(holds);
  };
  return rules.filter(counts);
}

describe('a finding', () => {
  const reported = new Set(liveModules(CHECKS).flatMap(({ reasons }) => reasons));
  const all = REASONS.flatMap((reason) => SEVERITIES.map((severity) => ({ reason, severity })));
  const kinds = all.filter(({ reason }) => reported.has(reason));

  test('that the operator never reports has no alert', () => {
    const others = all.filter((kind) => !kinds.includes(kind));
    expect(others).not.toEqual([]);
    expect(others.filter((kind) => alertsFor(kind).length > 0)).toEqual([]);
  });

  test('is counted by exactly one alert, but for a ghost that gets no traffic', () => {
    const others = kinds.filter((kind) => alertsFor(kind).length !== 1);
    expect(others).toEqual([
      { reason: 'GhostInstance', severity: 'warning' },
      // No rule gives this one, which both its page and the ticket would count.
      { reason: 'PodNotRegistered', severity: 'warning' },
    ]);
  });

  test.for(['ConsulNoLeader', 'InjectorDown', 'InjectorUntrusted', 'CertificateExpiring'])(
    'of %s pages as an error, and not as a warning',
    (reason) => {
      const paging = SEVERITIES.map((severity) => alertsFor({ reason, severity })[0].labels.severity);
      expect(paging).toEqual(['critical', 'warning']);
    },
  );

  test('of a workload or a config entry keeps its namespace', () => {
    const meshWide = /^(Component|Consul|Injector|Quorum|Certificate|Member|Tokens|StaleNode|Sync)/;
    const alerts = kinds.filter(({ reason }) => !meshWide.test(reason)).flatMap(alertsFor);
    expect(alerts.filter(({ expr }) => !expr.includes('by (job, namespace'))).toEqual([]);
  });
});

describe('the rules and panels', () => {
  test("excuse blindness for each of Consul's sources, and for no other", () => {
    const { expr = '' } = rules.find(({ alert }) => alert === 'MeshHealthBlind') ?? {};
    const sources = sourcesOf(liveModules(CHECKS), true)
      .filter(needsConsul)
      .map(({ name }) => name);
    expect(new Set(/source=~"([^"]*)"/.exec(expr)?.[1].split('|'))).toEqual(new Set(sources));
  });

  test('wait for longer than a minute of failed calls stays in their window', () => {
    const rule = onEnvoy.find(({ alert }) => alert === 'MeshHealthCallsFailing')!;
    const windows = [...rule.expr.matchAll(/\[(\d+)m\]/g)].map(([, minutes]) => Number(minutes));
    expect(windows).not.toEqual([]);
    expect(Number.parseInt(rule.for!, 10)).toBeGreaterThan(Math.max(...windows) + 1);
  });

  test('select every metric by the job that the chart replaces', () => {
    // A metric is a word with an underscore that is neither a function nor one of Grafana's variables.
    const unscoped = /(?<![$\w])[a-z]+_\w+\b(?!\(|\{job="meshhealth")/;
    expect(expressions.filter((expression) => unscoped.test(expression))).toEqual([]);
  });

  test.for([
    { label: 'reason', known: REASONS },
    { label: 'severity', known: SEVERITIES },
    { label: 'held', known: HOLDS },
    { label: 'outcome', known: OUTCOMES },
  ])('match only values of $label that the operator has', ({ label, known }) => {
    const matchers = [...expressions.join('\n').matchAll(new RegExp(`\\b${label}[=!~]+"([^"]*)"`, 'g'))];
    const values = matchers.flatMap(([, alternatives = '']) => alternatives.split('|'));
    expect(values).not.toEqual([]);
    expect(known).toEqual(expect.arrayContaining(values));
  });
});
