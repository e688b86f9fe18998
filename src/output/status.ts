// What `status` prints: one screen, that starts with whether to believe it and ends with the command to run.
import { renderCommand, type Destination } from '../api/command.ts';
import { describeSubject, qualifiedName } from '../api/finding.ts';
import type { Happening, Overview } from '../api/overview.ts';
import { describeAge } from '../util/dates.ts';
import { redact } from '../util/secrets.ts';
import { count, listOf, printable, truncate } from '../util/text.ts';
import { COLOURS, painter, printableJson, roomAbove, WIDTH, type Paint } from './check.ts';

const HISTORY_LINES = 3;

type Style = Parameters<Paint>[0];
type Line = readonly [text: string, style?: Style];

export function statusText(overview: Overview, destination: Destination, coloured: boolean): string {
  const paint = painter(coloured);
  const command = commandOf(overview, destination);
  const head: Line[] = [headline(overview), ...operatorLines(overview), ...controlPlaneLines(overview), ['']];
  const tail: Line[] = [
    ...waitingLines(overview),
    ...historyLines(overview),
    ...quietLines(overview),
    [''],
    [`${overview.next.purpose}:`],
  ];
  const room = roomAbove(command) - head.length - tail.length;
  const lines = [...head, ...causeLines(overview, room), ...tail].map(([text, style]) => {
    const fitted = truncate(printable(redact(text)), WIDTH).trimEnd();
    return style ? paint(style, fitted) : fitted;
  });
  return `${[...lines, `  ${paint('cyan', command)}`].join('\n')}\n`;
}

export function statusJson(overview: Overview, destination: Destination): string {
  return printableJson({ ...overview, next: commandOf(overview, destination) });
}

function commandOf({ next }: Overview, destination: Destination): string {
  return renderCommand(next.command, destination) ?? 'meshhealth check';
}

function ageOf(time: string, overview: Overview): string {
  return describeAge(Date.parse(overview.time) - Date.parse(time));
}

function headline(overview: Overview): Line {
  const { name, namespace, operator, causes } = overview;
  const [errors = 0, warnings = 0] = ['error', 'warning'].map((severity) =>
    causes.reduce((sum, cause) => sum + (cause.severity === severity ? cause.findings : 0), 0),
  );
  const tally = errors + warnings > 0 ? `${count(errors, 'error')} and ${count(warnings, 'warning')}` : 'no findings';
  const where = namespace === undefined ? 'The mesh' : `Namespace ${namespace}`;
  const last = operator.heartbeat === undefined ? '' : ageOf(operator.heartbeat, overview);
  const doubt = {
    watching: undefined,
    surveying: `meshhealth has not finished its first look. So far it has ${tally}.`,
    blind: `meshhealth cannot see everything. What it can see has ${tally}.`,
    stopped: `meshhealth is not running: it was stopped ${last} ago. What follows is from then.`,
    dead: `meshhealth is not running: its last heartbeat was ${last} ago. What follows is from then.`,
    absent: `meshhealth is not running: no operator named ${name} has reported in this cluster.`,
    unseen: 'Cannot tell whether meshhealth is running, so what follows may be out of date.',
  }[operator.state];
  if (doubt) return [doubt, ['bold', errors > 0 || !/^(surveying|blind)$/.test(operator.state) ? 'red' : 'yellow']];
  return [`${where} has ${tally}.`, ['bold', errors > 0 ? 'red' : warnings > 0 ? 'yellow' : 'green']];
}

function row(title: string, text: string): string {
  return `${title.padEnd(15)}${text}`;
}

function operatorLines(overview: Overview): Line[] {
  const { state, heartbeat, mode, why } = overview.operator;
  if (state === 'unseen') return [[row('Operator', why ?? '')]];
  if (heartbeat === undefined || state === 'dead' || state === 'stopped') return [];
  const repairs =
    mode === undefined ? '' : /^(observe|suspended)$/.test(mode) ? `; mode: ${mode}` : `; repairs: ${mode}`;
  const sight = why === undefined ? 'sees every source' : `cannot see ${why}`;
  return [
    [
      row('Operator', `alive ${ageOf(heartbeat, overview)} ago${repairs}; ${sight}`),
      why === undefined ? undefined : 'yellow',
    ],
  ];
}

/** What is short of Pods comes first, in case the line is cut. */
function controlPlaneLines({ controlPlane, operator }: Overview): Line[] {
  if (operator.heartbeat === undefined) return [];
  const { version, components = [] } = controlPlane ?? {};
  const parts = components
    .toSorted((a, b) => Number(a.ready >= a.wanted) - Number(b.ready >= b.wanted))
    .map(({ name, ready, wanted }) => `${name} ${ready}/${wanted}`);
  const isShort = components.some(({ ready, wanted }) => ready < wanted);
  const text = `${version ? `consul-k8s ${version}; ` : ''}${listOf(parts, 3) || "no workload of Consul's release is seen"}`;
  return [[row('Control plane', text), isShort ? 'yellow' : undefined]];
}

function causeLines(overview: Overview, room: number): Line[] {
  const { causes } = overview;
  if (causes.length === 0) return [];
  const columns = (severity: string, reason: string, touches: string, age: string, subject: string): string =>
    `${severity.padEnd(9)}${reason.padEnd(26)}${touches.padEnd(16)}${age.padEnd(7)}${subject}`;
  // The heading and an empty line take two.
  const shown = causes.length > room - 2 ? causes.slice(0, Math.max(room - 3, 1)) : causes;
  const rest = causes.slice(shown.length).map(({ reason }) => reason);
  return [
    [columns('', 'CAUSE', 'TOUCHES', 'SINCE', 'ON'), 'dim'],
    ...shown.map(({ severity, reason, findings, workloads, since, subject, shared }): Line => {
      const touches = shared
        ? 'the whole mesh'
        : workloads > 0
          ? count(workloads, 'workload')
          : count(findings, 'object');
      const more = findings > 1 ? ` and ${findings - 1} more` : '';
      const on = truncate(describeSubject(subject), WIDTH - 58 - more.length) + more;
      return [columns(severity, reason, touches, ageOf(since, overview), on), COLOURS[severity]];
    }),
    ...(rest.length > 0
      ? [[`${''.padEnd(9)}and ${count(rest.length, 'more cause')}: ${listOf(rest, 3)}`, 'dim'] as const]
      : []),
    [''],
  ];
}

function waitingLines({ causes }: Overview): Line[] {
  const waiting = causes.flatMap(({ reason, approvable }) => (approvable > 0 ? `${approvable} ${reason}` : []));
  return waiting.length > 0 ? [[row('To approve', listOf(waiting, 3)), 'yellow']] : [];
}

function historyLines(overview: Overview): Line[] {
  const { resolved, repaired, operator } = overview;
  if (operator.heartbeat === undefined) return [];
  if (resolved.length + repaired.length === 0) return [[row('Last hour', 'nothing cleared, and nothing was repaired')]];
  const withVerb = (verb: string) => (each: Happening) => ({ ...each, verb });
  const newest = [...resolved.map(withVerb('cleared')), ...repaired.map(withVerb('repair'))].toSorted(
    (a, b) => Date.parse(b.time) - Date.parse(a.time),
  );
  return [
    [
      row(
        'Last hour',
        `${count(resolved.length, 'finding')} cleared, and ${count(repaired.length, 'repair')}${overview.historyCut ? ', of those that are kept' : ''}`,
      ),
    ],
    ...newest
      .slice(0, HISTORY_LINES)
      .map(({ verb, what, subject, time }): Line => [
        row('', `${`${ageOf(time, overview)} ago`.padEnd(9)}${verb.padEnd(9)}${what} on ${qualifiedName(subject)}`),
        'dim',
      ]),
  ];
}

function quietLines({ silenced, unchecked, notes, operator }: Overview): Line[] {
  if (operator.heartbeat === undefined) return [];
  return [
    [row('Silenced', count(silenced, 'finding'))],
    [
      row(
        'Unchecked',
        unchecked.length > 0 ? `${count(unchecked.length, 'reason')}: ${listOf(unchecked, 3)}` : 'nothing',
      ),
    ],
    ...notes
      .slice(0, 1)
      .map((note): Line => [row(notes.length > 1 ? `Notes (${notes.length})` : 'Note', note), 'yellow']),
  ];
}
