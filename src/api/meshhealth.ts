// The one schema of the MeshHealth resource. The CRD is generated from it, and the types are inferred from it.
import * as z from 'zod';
import { HOLDS, SEVERITIES } from './finding.ts';
import { REPAIRS } from './problem.ts';

export const GROUP = 'meshhealth.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;
export const KIND = 'MeshHealth';
export const PLURAL = 'meshhealths';

/** Every list and string is bounded, so the object stays far below what etcd accepts. */
export const LIMITS = {
  findings: 50,
  recentRepairs: 20,
  recentlyResolved: 100,
  causes: 128,
  components: 32,
  approvals: 256,
  silences: 256,
  firstSeen: 2000,
  removals: 1000,
  deletedNodes: 1000,
  namesInUse: 500,
  awaiting: 20,
  sources: 64,
  unchecked: 64,
  name: 512,
  text: 4096,
} as const;

export const OUTCOMES = ['succeeded', 'unverified', 'abandoned', 'failed'] as const;
export type Outcome = (typeof OUTCOMES)[number];

export const name = z.string().max(LIMITS.name);
export const text = z.string().max(LIMITS.text);
export const time = z.iso.datetime({ offset: true });
/** Any word, so that a new check changes no CRD. */
const reason = z
  .string()
  .regex(/^[A-Z][A-Za-z0-9]*$/)
  .max(LIMITS.name);
const amount = z.int().min(0);
export const subject = z
  .object({
    kind: name.describe('A kind of Kubernetes, or ConsulNode, or Controller.'),
    namespace: name.optional().describe('Absent for a subject that has none.'),
    name: name.describe('Its name.'),
  })
  .describe('What it is about.');

export const approvalSchema = z.object({
  reason: reason.describe('The reason of the findings to release.'),
  name: name.min(1).optional().describe('Only the finding on this subject: NAME, NAMESPACE/NAME, or a virtual node.'),
  before: time.describe('Only findings first seen before this time, and before the approval itself was seen.'),
  by: name
    .optional()
    .describe("Who approves. With the chart's policies, the API server refuses any name but the writer's."),
});

export const silenceSchema = z.object({
  reason: reason.describe('The reason of the findings to silence.'),
  namespace: name.min(1).optional().describe('Only the findings in this namespace.'),
  name: name.min(1).optional().describe('Only the finding on the subject of this name.'),
  until: name.describe('When it ends: a day, such as 2027-01-31, or a time with its zone.'),
  why: text.min(1).describe('For whoever is on call next.'),
});

export const specSchema = z.object({
  suspend: z.boolean().default(false).describe('Stops every repair. Observation goes on.'),
  approvals: z
    .array(approvalSchema)
    .max(LIMITS.approvals)
    .default([])
    .describe('Releases repairs that wait for a person. Each is still re-checked and paced.'),
  silences: z
    .array(silenceSchema)
    .max(LIMITS.silences)
    .optional()
    .describe('Keeps findings out of the status, Events and alerts for a time. It stops no repair.'),
});

const condition = z.object({
  type: z.enum(['Ready', 'Healthy']),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: name,
  message: text,
  lastTransitionTime: time,
  observedGeneration: amount,
});

export const findingSchema = z.object({
  reason: reason.describe('The cause, in one word.'),
  severity: z.enum(SEVERITIES).describe('An error makes Healthy false.'),
  subject,
  node: name.optional().describe('The catalog node that an instance is on.'),
  message: text.describe('What is wrong, and what follows from it.'),
  advice: text.describe('One option a line. A command at the end of a line runs as printed.'),
  since: time.describe('When it was first seen.'),
  held: z.enum(HOLDS).optional().describe('Why it has not been repaired.'),
  plan: text.optional().describe('What the repair would write.'),
  wouldHold: z.enum(HOLDS).optional().describe('The hold that ObserveOnly or Suspended hides.'),
});

const repairRecord = z.object({ repair: z.enum(REPAIRS), subject, outcome: z.enum(OUTCOMES), message: text, time });

const cause = z.object({
  reason,
  severity: z.enum(SEVERITIES),
  subject: subject.describe('That of its first finding.'),
  findings: amount,
  workloads: amount.describe('How many it touches, with those whose symptoms it hides.'),
  approvable: amount.describe('How many of its repairs wait for a person.'),
  since: time,
});

const controlPlane = z.object({
  version: name.optional().describe('Of consul-k8s.'),
  components: z.array(z.object({ name, ready: amount, wanted: amount })).max(LIMITS.components),
});

const resolvedFinding = z.object({
  reason,
  subject,
  since: time.describe('When it was first seen.'),
  time: time.describe('When it cleared.'),
});

export const removalSchema = z.object({
  repair: z.enum(REPAIRS),
  name: name.describe('What was removed.'),
  fingerprint: name.describe('Tells a second attempt at one removal from the removal of something that came back.'),
  removed: name.optional().describe('A digest of the row that was removed, where one name can have several.'),
  written: name.optional().describe('A digest of the row that took its place.'),
  time,
  state: z.enum(['attempted', 'refused', 'done']),
  undone: z.boolean().optional().describe('A person has had it put back, so its return shows no other writer.'),
  awaiting: z.array(name).max(LIMITS.awaiting).optional().describe('Services that the agent has yet to restore.'),
});

export const ledgerSchema = z.object({
  removals: z.array(removalSchema).max(LIMITS.removals).default([]).describe('The budget and the cooldowns.'),
  deletedNodes: z
    .array(z.object({ name, addresses: z.array(name).max(8), podRanges: z.array(name).max(2).optional(), time }))
    .max(LIMITS.deletedNodes)
    .default([])
    .describe('Proof that their virtual nodes were ours.'),
  firstSeen: z
    .array(z.object({ id: name, time }))
    .max(LIMITS.firstSeen)
    .default([])
    .describe('When each held finding, and each approval dated in the future, was first seen.'),
  namesInUse: z
    .array(z.object({ id: name, holder: name, time }))
    .max(LIMITS.namesInUse)
    .optional()
    .describe("Names that Consul showed to be someone else's. They hold until Consul has been read again."),
});

export const statusSchema = z.object({
  observedGeneration: amount,
  conditions: z.array(condition).max(2),
  mode: name.describe('The repairs that are on, or "observe" or "suspended".'),
  summary: text,
  heartbeat: time.describe('Renewed every minute while the operator runs.'),
  counts: z.object({ errors: amount, warnings: amount, settling: amount, held: amount, silenced: amount.optional() }),
  controlPlane: controlPlane.optional().describe("The Pods of Consul's release."),
  causes: z
    .array(cause)
    .max(LIMITS.causes)
    .optional()
    .describe('Every finding, counted by its reason. The worst comes first.'),
  findings: z.array(findingSchema).max(LIMITS.findings).describe('The worst findings.'),
  omittedFindings: amount,
  sources: z
    .array(z.object({ name, up: z.boolean(), lastSuccess: time.optional(), message: text.optional() }))
    .max(LIMITS.sources),
  unchecked: z
    .array(z.object({ reason: name, why: text }))
    .max(LIMITS.unchecked)
    .describe('The reasons that are not looked for, and why.'),
  recentRepairs: z.array(repairRecord).max(LIMITS.recentRepairs),
  recentlyResolved: z
    .array(resolvedFinding)
    .max(LIMITS.recentlyResolved)
    .optional()
    .describe('The findings that cleared last, newest first.'),
  ledger: ledgerSchema.describe('What must outlive a restart or a failover.'),
});

/** Reads a stored list entry by entry, and skips what this version cannot read: a later one may have written it. */
export function readableOf<T>(entry: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(z.unknown())
    .catch([])
    .transform((entries) => entries.flatMap((raw) => entry.safeParse(raw).data ?? []));
}

export type Approval = z.infer<typeof approvalSchema>;
export type SpecSilence = z.infer<typeof silenceSchema>;
export type Spec = z.infer<typeof specSchema>;
export type Cause = z.infer<typeof cause>;
export type ControlPlaneState = z.infer<typeof controlPlane>;
export type ResolvedFinding = z.infer<typeof resolvedFinding>;
export type Condition = z.infer<typeof condition>;
export type RepairRecord = z.infer<typeof repairRecord>;
export type Removal = z.infer<typeof removalSchema>;
export type StoredLedger = z.infer<typeof ledgerSchema>;
export type Unchecked = Status['unchecked'][number];
export type Status = z.infer<typeof statusSchema>;

/** Each namespace may say the same. */
export function distinctUnchecked(all: readonly Unchecked[]): Unchecked[] {
  return [...new Map(all.map((each) => [`${each.reason} ${each.why}`, each])).values()];
}
