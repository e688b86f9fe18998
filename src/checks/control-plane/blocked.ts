// Which workloads want a Pod and are refused it now. An Event outlasts its cause by an hour, so it proves little alone.
import { consulKey } from '../../consul-k8s/annotations.ts';
import type { View } from '../../engine/module.ts';
import { byController } from '../../model/kubernetes/pod.ts';
import { isAboutInjected, type Refusal, type RefusalCause } from '../../model/kubernetes/refusal.ts';
import { isBuiltIn, type Workload } from '../../model/kubernetes/workload.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { OWNERS, workloadAbove } from '../../sources/kubernetes/workloads/index.ts';
import { groupBy } from '../../util/collections.ts';
import { parseBool } from '../../util/text.ts';

/** Controllers retry at least every 1,000 s, and repeat an Event at least every 5 minutes of that. */
const LONGEST_SILENCE_MS = 22 * 60_000;

export interface Blocked {
  readonly workload: Workload;
  readonly cause: RefusalCause;
  /** The first and the last refusal for this cause, since it last got a Pod. */
  readonly firstAt: number;
  readonly lastAt: number;
}

/** One for each workload whose latest refusal has a cause that is wanted. */
export function blockedBy(
  refusals: Iterable<Refusal>,
  wanted: (cause: RefusalCause) => boolean,
  view: View,
): Blocked[] {
  const blocked = [...groupBy([...refusals], ({ owner }) => owner.uid).values()].flatMap((ofOwner): Blocked[] => {
    const latest = ofOwner.reduce((a, b) =>
      b.lastAt > a.lastAt || (b.lastAt === a.lastAt && b.firstAt >= a.firstAt) ? b : a,
    );
    const { namespace, owner, cause, lastAt } = latest;
    if (!cause || !wanted(cause)) return [];
    const pods = [...view.get(PODS).find(byController, owner.uid, namespace)];
    const lastAdmitted = pods.reduce((last, { createdAt = 0 }) => Math.max(last, createdAt), 0);
    if (lastAdmitted > lastAt || !stillWantsPods(latest, view)) return [];
    const workload = workloadAbove({ ...owner, namespace }, view);
    if (cause.presumed && !asksForInjection(workload, view)) return [];
    if (cause.unnamed && !isAboutInjected(cause.words, workload)) return [];
    const alike = ofOwner.filter((each) => each.cause?.kind === cause.kind);
    const firstAt = Math.max(lastAdmitted, Math.min(...alike.map((each) => each.firstAt)));
    return workload.terminating ? [] : [{ workload, cause, firstAt, lastAt }];
  });
  // Several runs of a CronJob, or revisions of a Deployment: the newest cause, since the earliest time.
  return [...groupBy(blocked, ({ workload }) => workload.uid).values()].map((each) =>
    each.reduce((a, b) => ({ ...(b.firstAt > a.firstAt ? b : a), firstAt: Math.min(a.firstAt, b.firstAt) })),
  );
}

function asksForInjection({ namespace, template }: Workload, view: View): boolean {
  const installation = view.installation(namespace);
  const byDefault = !installation.listExcluding(namespace) && installation.flag('default-inject');
  return parseBool(template?.annotations[consulKey.inject] ?? (byDefault || undefined)) === true;
}

function stillWantsPods({ owner, namespace, lastAt }: Refusal, view: View): boolean {
  const read = isBuiltIn(owner) ? view.ask(OWNERS, { ...owner, namespace }) : undefined;
  if (read?.known) return read.value.lacksPods === true && !read.value.finished && !read.value.terminating;
  return !view.reached(lastAt + LONGEST_SILENCE_MS);
}
