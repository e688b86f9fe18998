import type { InputStatus } from '../util/input-status.ts';
import { groupBy } from '../util/collections.ts';
import type { Repair } from '../model/problem.ts';
import type { ReportedFinding, Subject } from '../model/finding.ts';
import { LIMITS, type Condition, type RepairRecord, type Status, type StoredLedger } from '../model/meshhealth.ts';
import { listOf, truncate } from '../util/text.ts';
import type { Entry } from './finding-store.ts';

export interface Snapshot {
  readonly now: number;
  /** Worst first. */
  readonly entries: readonly Entry[];
  readonly sources: readonly SourceState[];
  /** Every key has had a pass, so that an absent finding means something. */
  readonly surveyed: boolean;
  readonly hasConsul: boolean;
  readonly repairs: readonly Repair[];
  readonly recentRepairs: readonly RepairRecord[];
  readonly ledger: StoredLedger;
}

export interface StoredObject {
  readonly generation: number;
  readonly suspended: boolean;
  readonly conditions: readonly Condition[];
}

export interface SourceState {
  readonly name: string;
  readonly failure: string | undefined;
  readonly lastSuccess: number | undefined;
}

/** A source that is watched per namespace is as good as its worst watch. */
export function sourceStates(inputs: readonly InputStatus[]): SourceState[] {
  return [...groupBy(inputs, ({ source }) => source)].map(([name, parts]) => ({
    name,
    failure: parts.find(({ failure }) => failure)?.failure?.why ?? parts.find(({ skipped }) => skipped)?.skipped,
    lastSuccess: Math.min(...parts.map(({ lastSuccess }) => lastSuccess ?? 0)) || undefined,
  }));
}

export function buildStatus(snapshot: Snapshot, stored: StoredObject): Status {
  const { now, entries, sources } = snapshot;
  const open = entries.filter((entry) => entry.open).map(({ finding }) => finding);
  const errors = open.filter(({ severity }) => severity === 'error').length;
  const summary = summarise(open, snapshot);
  const stamp = (state: ConditionState): Condition => ({
    ...state,
    message: truncate(state.message, LIMITS.text),
    observedGeneration: stored.generation,
    lastTransitionTime:
      stored.conditions.find(({ type, status }) => type === state.type && status === state.status)
        ?.lastTransitionTime ?? timestamp(now),
  });
  return {
    observedGeneration: stored.generation,
    conditions: [stamp(readiness(snapshot)), stamp(health(errors, summary, snapshot))],
    mode: stored.suspended ? 'suspended' : snapshot.repairs.join(',') || 'observe',
    summary,
    heartbeat: timestamp(now),
    counts: {
      errors,
      warnings: open.length - errors,
      settling: entries.length - open.length,
      held: open.filter(({ held }) => held).length,
    },
    findings: entries.slice(0, LIMITS.findings).map(({ finding }) => ({
      ...bounded(finding),
      node: finding.node && truncate(finding.node, LIMITS.name),
      advice: boundedAdvice(finding.advice),
    })),
    omittedFindings: Math.max(entries.length - LIMITS.findings, 0),
    sources: sources.map(({ name, failure, lastSuccess }) => ({
      name,
      up: failure === undefined,
      lastSuccess: lastSuccess === undefined ? undefined : timestamp(lastSuccess),
      message: failure,
    })),
    recentRepairs: snapshot.recentRepairs.map(bounded),
    ledger: snapshot.ledger,
  };
}

type ConditionState = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

function readiness({ sources, hasConsul }: Snapshot): ConditionState {
  const problems = describeProblems(sources);
  if (problems) return { type: 'Ready', status: 'False', reason: 'SourceUnknown', message: problems };
  const message = hasConsul
    ? 'Every source can be read.'
    : 'No Consul address is set, so only the Kubernetes rules run.';
  return { type: 'Ready', status: 'True', reason: hasConsul ? 'Watching' : 'KubernetesOnly', message };
}

function health(errors: number, summary: string, { sources, surveyed }: Snapshot): ConditionState {
  const problems = describeProblems(sources);
  if (errors > 0) return { type: 'Healthy', status: 'False', reason: 'ErrorsFound', message: summary };
  if (problems) return { type: 'Healthy', status: 'Unknown', reason: 'SourceUnknown', message: problems };
  if (!surveyed) return { type: 'Healthy', status: 'Unknown', reason: 'Surveying', message: summary };
  return { type: 'Healthy', status: 'True', reason: 'NoErrors', message: summary };
}

function describeProblems(sources: readonly SourceState[]): string {
  return sources.flatMap(({ name, failure }) => (failure === undefined ? [] : [`${name}: ${failure}`])).join('; ');
}

function summarise(open: readonly ReportedFinding[], { sources, surveyed, hasConsul }: Snapshot): string {
  const blind = sources.filter(({ failure }) => failure !== undefined).map(({ name }) => name);
  const reasons = [...groupBy(open, ({ reason }) => reason)].map(([reason, { length }]) => `${length} ${reason}`);
  const parts = [listOf(reasons, 3), blind.length > 0 && `cannot see ${listOf(blind)}`].filter(Boolean);
  return (parts.join('; ') || (surveyed ? 'No findings' : 'Surveying')) + (hasConsul ? '' : ' (Kubernetes only)');
}

/** One overlong string would make the server refuse the whole status. */
function bounded<T extends { subject: Subject; message: string }>(record: T): T {
  const subject = { ...record.subject, name: truncate(record.subject.name, LIMITS.name) };
  return { ...record, subject, message: truncate(record.message, LIMITS.text) };
}

/** Whole lines only: half a command is worse than none. */
function boundedAdvice(advice: string): string {
  return advice.length <= LIMITS.text ? advice : advice.slice(0, Math.max(advice.lastIndexOf('\n', LIMITS.text), 0));
}

function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}
