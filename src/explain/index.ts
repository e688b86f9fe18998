// Why one thing does not work: the facts of each step, and what a check of its namespace has to say of them.
import type { Explanation } from '../api/explanation.ts';
import { uncheckedNotes, type LiveCheck, type LiveResult } from '../engine/check-live.ts';
import { Lookups } from '../engine/lookups.ts';
import { NO_CONSUL } from '../engine/sources.ts';
import { EVENTS_OF } from '../sources/kubernetes/components/evidence.ts';
import type { Ask } from '../sources/source.ts';
import { SYSTEM_CLOCK } from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { count } from '../util/text.ts';
import { adviceFor } from './advice.ts';
import type { WantedCall } from './call/index.ts';
import { isComponent, walkComponent } from './component.ts';
import { checksOf, findingsOn, leadOf } from './findings.ts';
import { readLog } from './logs.ts';
import { isTarget, readMembers, type TargetPod } from './members.ts';
import { readReported, withReported } from './reported.ts';
import { walkResource } from './resource.ts';
import { attempt, type JudgedStep } from './step.ts';
import { kindOf, notFound, readTarget, type Target, type WantedTarget } from './target.ts';
import { installationOf } from './walk.ts';
import { walkWorkload } from './workload.ts';

export async function explain(live: LiveCheck, wanted: WantedTarget, to: WantedCall | undefined): Promise<Explanation> {
  const { clients, hasConsul } = live;
  const { kube, settings } = clients;
  const [namespace = kube.namespace] = settings.scope.namespaces ?? [];
  const ask = new Lookups(clients).read;
  const target = await withRefusal(await readTarget(kube, wanted, namespace), ask);
  // Before the check, so that a Pod is never newer than the entries that it is held against.
  const listed = await attempt(readMembers(target, clients, ask), `list on pods in ${namespace}`);
  const members = listed.known ? listed.value : [];
  const reporting = readReported(live, namespace);
  const walked =
    listed.known && members.length === 0 && !kindOf(wanted.type)
      ? await walkResource(target, live, to)
      : isComponent(target, members)
        ? await walkComponent(target, members, live, to)
        : await walkWorkload(target, listed, live, to, ask);
  if (!walked) throw await notFound(kube, wanted, namespace);
  const report = await reporting;
  const walk = report ? withReported(walked, report) : walked;

  const { results, broken, check, call } = walk;
  const steps = results.map(({ name, result, detail, pods }) => ({ name, result, detail, pods }));
  const subject = {
    kind: members[0]?.owners.find((each) => isTarget(each, target))?.kind ?? walk.kind,
    namespace,
    name: target.name,
  };
  const findings = findingsOn(walk.concerns, check.findings);
  const lead = leadOf(findings, broken, walk.called);
  // A sidecar in a crash loop is ready for a moment each time, and then breaks no step.
  const isOwnLog = lead?.subject.namespace === namespace && members.some(({ name }) => name === lead.impact.log?.pod);
  const container = broken ? broken.failure?.log : isOwnLog ? lead.impact.log : undefined;
  const installation = await installationOf(namespace, settings, check);
  const reading = container && (await readLog(kube, { namespace, installation }, container));
  return {
    subject,
    call: call && {
      target: call.target,
      verdict: call.verdict,
      hop: call.hop,
      evidence: call.evidence,
      probed: call.probed,
    },
    steps,
    broken: steps.find(({ name }) => name === broken?.name),
    findings: lead ? unique([lead, ...findings]) : findings,
    lead,
    log: reading?.log ?? walk.complaint,
    caveats: broken && !lead ? caveatsOn(broken, check, members, settings.graceMs) : [],
    advice: adviceFor({
      subject,
      typed: target.typed,
      printing: check.printing,
      lead,
      failure: broken?.failure,
      fromLog: reading?.advice,
      hasConsul: hasConsul || (walk.hasConsul === true && !call),
      call,
      hasPods: walk.inMesh ?? false,
    }),
    unseen: check.unseen.length > 0 || listed.known ? check.unseen : [`cannot read the Pods: ${listed.why}`],
    printing: check.printing,
    notes: check.notes,
    unchecked: check.unchecked,
  };
}

/** Only a Deployment's status says that its Pods are refused. For the rest, an Event does, until one is created. */
async function withRefusal(target: Target, ask: Ask): Promise<Target> {
  if (!target.object || !/^(DaemonSet|StatefulSet|Job)$/.test(target.kind)) return target;
  const events = await ask(EVENTS_OF, target).catch(() => []);
  const last = events.find(({ reason }) => /^(Failed|Successful)Create$/.test(reason));
  return last?.warning && target.object.lacksPods
    ? { ...target, object: { ...target.object, refusal: last.message } }
    : target;
}

/** Why a step may be broken and yet have no finding. */
function caveatsOn(broken: JudgedStep, check: LiveResult, [newest]: readonly TargetPod[], graceMs: number): string[] {
  const causes = broken.failure?.causes ?? checksOf(broken.name);
  const ageMs = SYSTEM_CLOCK.wall() - (newest?.createdAt ?? 0);
  const seconds = count(Math.max(Math.round(ageMs / 1000), 0), 'second');
  const isStarting = causes.length > 0 && ageMs < graceMs && newest?.unready.length;
  const skipped =
    check.unchecked?.filter(({ reason, why }) => causes.some((each) => each.reason === reason) && why !== NO_CONSUL) ??
    [];
  return [
    ...(isStarting ? [`Its newest Pod is ${seconds} old, and may only be starting.`] : []),
    ...uncheckedNotes(skipped).slice(0, 1),
  ];
}
