import type { ServicePlan } from '../model/kubernetes/service.ts';
import { groupBy } from '../util/collections.ts';
import type { Rendering } from './advice.ts';
import type { Finding, HoldReason } from './finding.ts';
import type { Unchecked } from './meshhealth.ts';

/** Live findings have `since`, the time of the pass. Those in files have a place instead. */
export interface CheckedFinding extends Finding {
  readonly since?: string;
  /** What would keep the operator from repairing it. */
  readonly held?: HoldReason;
  /** What its repair would write. */
  readonly plan?: string;
  /** Before an upgrade: the release of consul-k8s that brings it. */
  readonly release?: string;
  readonly file?: string;
  readonly line?: number;
  /** The template that rendered output names for it. */
  readonly source?: string;
  /** The kustomization, chart or file of values that was rendered to find it. */
  readonly rendering?: string;
  /** The others that have the very same finding. */
  readonly alsoRendering?: readonly string[];
}

/** The outcome of one read-only pass. */
export interface CheckResult {
  /** Worst first. */
  readonly findings: readonly CheckedFinding[];
  /** How to print their advice. */
  readonly printing: Rendering;
  /** The Services that would close `ServiceMissing` findings. */
  readonly services: readonly ServicePlan[];
  /** What should have been read and could not be. With any, a lack of findings proves nothing. */
  readonly unseen: readonly string[];
  /** What the pass did not try to cover. */
  readonly notes: readonly string[];
  /** The reasons that were not looked for, and why. Files always leave out the same ones, and list none. */
  readonly unchecked?: readonly Unchecked[];
  /** What it did cover, as words for the summary. */
  readonly covered: string;
  readonly meshWorkloads: number;
  /** Of files: their names. */
  readonly workloads?: readonly string[];
  /** How many findings are silenced, and how many a baseline hides. */
  readonly silenced?: number;
  readonly baselined?: number;
  /** Of files: how many charts, kustomizations and templates were passed over, in whole or in part. */
  readonly skipped?: number;
}

/** A mistake in a base is one finding, however many overlays have it. */
export function folded(result: CheckResult): CheckResult {
  // Its impact names the Pods of one rendering.
  const alike = groupBy(result.findings, (each) =>
    each.rendering ? JSON.stringify({ ...each, rendering: '', impact: '' }) : each,
  );
  const findings = [...alike.values()].map(([first, ...others]) =>
    others.length > 0 ? { ...first, alsoRendering: others.flatMap(({ rendering }) => rendering ?? []) } : first,
  );
  return { ...result, findings };
}
