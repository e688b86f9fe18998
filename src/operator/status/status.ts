import type { ReportedFinding } from '../../api/finding.ts';
import {
  LIMITS,
  statusSchema,
  type Condition,
  type ControlPlaneState,
  type RepairRecord,
  type ResolvedFinding,
  type Status,
  type StoredLedger,
  type Unchecked,
} from '../../api/meshhealth.ts';
import type { RepairName } from '../../api/problem.ts';
import type { FindingEntry, MutedEntry } from '../../engine/outlets.ts';
import { groupBy, isRecord, valueAt } from '../../util/collections.ts';
import type { SourceStatus } from '../../util/source-status.ts';
import { count, listOf, truncate } from '../../util/text.ts';
import { wholeLines } from '../whole-lines.ts';
import { causesOf } from './causes.ts';

export interface Snapshot {
  readonly now: number;
  /** Worst first. */
  readonly entries: readonly FindingEntry[];
  readonly muted?: readonly MutedEntry[];
  readonly controlPlane?: ControlPlaneState;
  readonly sources: readonly SourceState[];
  /** Every key has had a pass, so that an absent finding means something. */
  readonly evaluated: boolean;
  /** It lacks something that a few seconds may bring: a reconnection, or a pass that is under way. */
  readonly provisional?: boolean;
  readonly unchecked: readonly Unchecked[];
  /** Further lines of Ready's message. They do not make it False. */
  readonly notes?: readonly string[];
  readonly hasConsul: boolean;
  readonly repairs: readonly RepairName[];
  readonly recentRepairs: readonly RepairRecord[];
  readonly recentlyResolved?: readonly ResolvedFinding[];
  readonly ledger: StoredLedger;
}

export interface StoredObject {
  readonly generation: number;
  readonly suspended: boolean;
  readonly specErrors: readonly string[];
  readonly conditions: readonly Condition[];
  /** Someone else has lately written the status. */
  readonly contested: boolean;
}

export interface SourceState {
  readonly name: string;
  readonly failure: string | undefined;
  readonly lastSuccess: number | undefined;
}

/** A source that is watched per namespace is as good as its worst watch. */
export function sourceStates(statuses: readonly SourceStatus[]): SourceState[] {
  const present = statuses.filter(({ absence }) => absence === undefined);
  return [...groupBy(present, ({ source }) => source)].map(([name, parts]) => ({
    name,
    failure: parts.find(({ failure }) => failure)?.failure?.why ?? parts.find(({ skipped }) => skipped)?.skipped,
    lastSuccess: Math.min(...parts.map(({ lastSuccess }) => lastSuccess ?? 0)) || undefined,
  }));
}

/** The server has refused the whole status, so this one says less. */
export interface StatusRefusal {
  readonly message: string;
  /** Keeps only the conditions, the counts and what limits the repairs. */
  readonly bare: boolean;
}

export function buildStatus(snapshot: Snapshot, stored: StoredObject, refusal?: StatusRefusal): Status {
  const { now, entries, sources, muted = [], recentlyResolved = [] } = snapshot;
  const open = entries.filter((entry) => entry.open).map(({ finding }) => finding);
  const errors = open.filter(({ severity }) => severity === 'error').length;
  const summary = summarise(open, snapshot, stored);
  const doubts = doubtsAbout(snapshot, stored, refusal);
  const dated = (state: ConditionState): Condition => ({
    ...state,
    observedGeneration: stored.generation,
    lastTransitionTime:
      stored.conditions.find(({ type, status }) => type === state.type && status === state.status)
        ?.lastTransitionTime ?? timestamp(now),
  });
  const status = bounded({
    observedGeneration: stored.generation,
    conditions: [dated(readiness(doubts, snapshot, stored)), dated(health(errors, summary, doubts, snapshot))],
    mode: stored.suspended ? 'suspended' : snapshot.repairs.join(',') || 'observe',
    summary,
    heartbeat: timestamp(now),
    counts: {
      errors,
      warnings: open.length - errors,
      settling: entries.length - open.length,
      held: open.filter(({ held }) => held).length,
      silenced: muted.filter(({ hiddenBy }) => !hiddenBy).length,
    },
    controlPlane: snapshot.controlPlane,
    causes: causesOf(
      entries.filter((entry) => entry.open),
      muted,
    ),
    findings: entries
      .slice(0, LIMITS.findings)
      .map(({ finding }) => ({ ...finding, advice: wholeLines(finding.advice, LIMITS.text) })),
    omittedFindings: 0,
    sources: sources.map(({ name, failure, lastSuccess }) => ({
      name,
      up: failure === undefined,
      lastSuccess: lastSuccess === undefined ? undefined : timestamp(lastSuccess),
      message: failure,
    })),
    unchecked: [...snapshot.unchecked],
    recentRepairs: [...snapshot.recentRepairs],
    recentlyResolved: [...recentlyResolved],
    ledger: snapshot.ledger,
  });
  const shown = refusal ? smaller(status, refusal) : status;
  return { ...shown, omittedFindings: entries.length - shown.findings.length };
}

type ConditionState = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;
type Uncertainty = Pick<Condition, 'reason' | 'message'>;

export const ANOTHER_WRITER = 'AnotherWriter';
export const STOPPED = 'Stopped';

/** Why the status may not be the whole truth. */
function doubtsAbout(
  { sources }: Snapshot,
  { contested }: StoredObject,
  refusal: StatusRefusal | undefined,
): Uncertainty[] {
  const other = 'Something else writes this status, such as a second operator with this --name and no --leader-elect';
  const refused = refusal && `The whole status was refused, so this one says less: ${truncate(refusal.message, 500)}`;
  return [
    ...(contested ? [{ reason: ANOTHER_WRITER, message: other }] : []),
    ...(refused ? [{ reason: 'StatusRefused', message: refused }] : []),
    ...sources.flatMap(({ name, failure }) =>
      failure === undefined ? [] : { reason: 'SourceUnknown', message: `${name}: ${failure}` },
    ),
  ];
}

function together(doubts: readonly Uncertainty[]): Uncertainty | undefined {
  return doubts[0] && { reason: doubts[0].reason, message: doubts.map(({ message }) => message).join('; ') };
}

function readiness(doubts: readonly Uncertainty[], snapshot: Snapshot, stored: StoredObject): ConditionState {
  const { hasConsul, notes = [] } = snapshot;
  const doubt = together(doubts);
  const { reason, message } =
    doubt ??
    (hasConsul
      ? { reason: 'Watching', message: 'Every source can be read.' }
      : { reason: 'KubernetesOnly', message: 'No Consul address is set, so only the Kubernetes rules run.' });
  return {
    type: 'Ready',
    status: doubt ? 'False' : 'True',
    reason,
    message: [message, ...stored.specErrors, ...notes].join('\n'),
  };
}

function health(
  errors: number,
  summary: string,
  doubts: readonly Uncertainty[],
  { evaluated }: Snapshot,
): ConditionState {
  const doubt = together(doubts);
  if (errors > 0) return { type: 'Healthy', status: 'False', reason: 'ErrorsFound', message: summary };
  if (doubt) return { type: 'Healthy', status: 'Unknown', ...doubt };
  if (!evaluated) return { type: 'Healthy', status: 'Unknown', reason: 'Surveying', message: summary };
  return { type: 'Healthy', status: 'True', reason: 'NoErrors', message: summary };
}

function summarise(open: readonly ReportedFinding[], snapshot: Snapshot, { specErrors }: StoredObject): string {
  const { sources, evaluated, hasConsul } = snapshot;
  const unknown = sources.filter(({ failure }) => failure !== undefined).map(({ name }) => name);
  const reasons = [...groupBy(open, ({ reason }) => reason)].map(([reason, { length }]) => `${length} ${reason}`);
  const parts = [
    listOf(reasons, 3),
    unknown.length > 0 && `cannot see ${listOf(unknown)}`,
    specErrors.length > 0 && `cannot read ${count(specErrors.length, 'part')} of the spec`,
  ].filter(Boolean);
  return (parts.join('; ') || (evaluated ? 'No findings' : 'Surveying')) + (hasConsul ? '' : ' (Kubernetes only)');
}

/** One overlong string or list would make the server refuse the whole status. The schema says where to cut. */
function bounded(status: Status): Status {
  const excess = statusSchema.safeParse(status).error?.issues.filter((issue) => issue.code === 'too_big') ?? [];
  const cuts = excess.filter(({ origin }) => origin === 'string' || origin === 'array');
  if (cuts.length === 0) return status;
  const copy = structuredClone(status);
  for (const { path, maximum } of cuts) {
    const keys = path.map(String);
    const [parent, value] = [valueAt(copy, keys.slice(0, -1)), valueAt(copy, keys)];
    if (Array.isArray(value)) value.length = Number(maximum);
    else if (typeof value === 'string' && isRecord(parent))
      parent[String(keys.at(-1))] = truncate(value, Number(maximum));
  }
  // The entries of a list that was too long have yet to be checked.
  return bounded(copy);
}

const SHORT_TEXT = 512;

/** Leaves out the entries that the server names, and shortens the rest. */
function smaller(status: Status, { message, bare }: StatusRefusal): Status {
  const kept = <T extends { message: string }>(field: keyof Status, entries: readonly T[]): T[] =>
    entries
      .filter((_, index) => !bare && !message.includes(`${field}[${index}]`))
      .map((entry) => ({ ...entry, message: truncate(entry.message, SHORT_TEXT) }));
  return {
    ...status,
    findings: kept('findings', status.findings).map((each) => ({
      ...each,
      advice: wholeLines(each.advice, SHORT_TEXT),
    })),
    recentRepairs: kept('recentRepairs', status.recentRepairs),
    ...((bare || /causes|controlPlane|recentlyResolved/.test(message)) && {
      causes: [],
      controlPlane: undefined,
      recentlyResolved: [],
    }),
    // Without these an entry is only unproven. The rest of the ledger holds repairs back, and has to stay.
    ledger: bare ? { ...status.ledger, deletedNodes: [] } : status.ledger,
  };
}

export function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}
