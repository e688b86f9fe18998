// Every reason not to create the Service that a workload lacks, in the order in which they are shown.
import { SERVICES } from '../../inputs/services.ts';
import { consulKey, ownKey } from '../../model/annotations.ts';
import type { HoldReason } from '../../model/finding.ts';
import { acceptsName, consulName, declaredNames, isMultiPort, type Pod, type PodSettings } from '../../model/pod.ts';
import { formatLabels, isEmpty, selects } from '../../model/selector.ts';
import { isOurs, type Service } from '../../model/service.ts';
import { listOf, quoted } from '../../util/text.ts';
import type { Workload } from '../../model/workload.ts';
import { addLabels, annotate, kubectl, step, steps, type Advice, type Step } from '../../model/advice.ts';
import { harmTo } from './conflicts.ts';
import { hasForeignNamesake, holderOf } from './names.ts';
import { asAdmitted, unsafeReason, revisionApartFrom, wantsGeneratedService } from '../workloads/unsafe.ts';
import { byName, lacksService } from '../../model/namespace.ts';
import { derivedName, isServiceName, type Naming } from '../../model/naming.ts';
import type { Case, NamespaceView } from '../rule.ts';

export interface Proposal extends Case {
  /** The workload, or one run of it. */
  readonly owner: Workload;
  readonly naming: Naming;
  /** The key that was added to the owner's selector, to hold it to one revision. */
  readonly pinnedBy: string | undefined;
}

export interface Hold {
  readonly hold: HoldReason;
  readonly why: string;
  readonly advice: Advice;
}

type Check = (proposal: Proposal, view: NamespaceView) => Hold | undefined;

export function holdOn(proposal: Proposal, view: NamespaceView): Hold | undefined {
  // The only approvable hold is last, so an approval can never uncover a check that was not made.
  for (const check of [
    unknownOwner,
    unknownEndpoints,
    optedOut,
    nameTaken,
    nameInvalid,
    nameInUse,
    foreignNamesake,
    noSafeSelector,
    wasDeleted,
  ]) {
    const held = check(proposal, view);
    if (held) return held;
  }
  return undefined;
}

const unknownOwner: Check = ({ owner }) =>
  owner.unknown && {
    hold: owner.unknown.denied ? 'PermissionDenied' : 'SourceUnknown',
    why: `${owner.kind} ${owner.name} could not be read: ${owner.unknown.why}.`,
    advice: steps(`Let meshhealth get ${owner.kind}s in this namespace, or give the Pods a Service of your own.`),
  };

/** Without the right to read them, which the first release did not ask for, they are taken to name no Pod. */
const unknownEndpoints: Check = (_, { namespace }) => {
  for (const { service, listed } of namespace.endpoints.reads) {
    if (listed.known || listed.denied) continue;
    const { name } = service;
    return {
      hold: 'SourceUnknown',
      why: `The Endpoints of Service ${name} may name them, and could not be read: ${listed.why}.`,
      advice: [step('See which Pods they name', kubectl(namespace.name, 'get', 'endpoints', name, '-o', 'yaml'))],
    };
  }
  return undefined;
};

const optedOut: Check = ({ workload, pods }) => {
  const optsOut = (pod: PodSettings): boolean => wantsGeneratedService(pod) === false;
  const refusing = pods.filter(optsOut);
  // A Deployment keeps its stuck Pods until those of the revision that has dropped the annotation are ready.
  const dropped =
    workload.template && !optsOut(workload.template) && pods.some((pod) => revisionApartFrom(refusing, pod));
  if (refusing.length === 0 || dropped) return undefined;
  return {
    hold: 'OptedOut',
    why: `It opts out of a generated one with ${ownKey.generateService}.`,
    advice: [annotate(workload, 'To have one generated', { [ownKey.generateService]: null })],
  };
};

const nameTaken: Check = (proposal, view) => {
  const { owner, pods, naming } = proposal;
  const taken = naming.names
    .flatMap((name) => view.namespace.service(name) ?? [])
    .find((service) => !canReselect(service, owner, view));
  if (!taken) return undefined;
  const selectorPatch = JSON.stringify([{ op: 'add', path: '/spec/selector', value: owner.selector }]);
  const typo = !taken.marks && !isEmpty(taken.selector) && !selects(taken.selector, pods[0].labels);
  return {
    hold: 'NameTaken',
    why: `Service ${taken.name} exists, but ${whyNotServing(taken, pods[0])}.`,
    advice: steps(
      typo &&
        !isEmpty(owner.selector) &&
        !selectorProblem(proposal, view) &&
        step(
          'If it is meant for these Pods, correct its selector',
          kubectl(owner.namespace, 'patch', 'service', taken.name, '--type', 'json', '-p', selectorPatch),
        ),
      taken.ignored &&
        step(
          'If it is meant for the mesh',
          kubectl(owner.namespace, 'label', 'service', taken.name, `${consulKey.serviceIgnore}-`),
        ),
      chooseAnotherName(proposal),
    ),
  };
};

/** Our own Service for this owner can take a new selector, as long as no registered Pod falls out of it. */
function canReselect(service: Service, owner: Workload, { namespace }: NamespaceView): boolean {
  return (
    isOurs(service) &&
    service.marks.owner.uid === owner.uid &&
    !service.ignored &&
    namespace.livePods(service.selector).every((pod) => !pod.address || selects(owner.selector, pod.labels))
  );
}

function whyNotServing(service: Service, pod: Pod): string {
  if (isEmpty(service.selector)) return 'it selects no Pods';
  const differences = Object.entries(service.selector)
    .filter(([key, value]) => pod.labels[key] !== value)
    .toSorted(([a], [b]) => byName({ name: a }, { name: b }))
    .map(([key, value]) => {
      const actual = pod.labels[key];
      return `${key}=${value} where the Pods have ${actual === undefined ? 'no such label' : `${key}=${actual}`}`;
    });
  return differences.length > 0 ? `it selects ${listOf(differences)}` : `it has the label ${consulKey.serviceIgnore}`;
}

function chooseAnotherName({ workload, owner, naming }: Proposal): Step | string {
  if (naming.from === 'service-list') return `Or list other names in ${consulKey.service}.`;
  const annotations: Record<string, string> =
    naming.from === 'workload' || naming.from === 'account'
      ? { [consulKey.service]: naming.names.join() }
      : { [consulKey.kubernetesService]: derivedName(owner.name, '-consul') };
  return annotate(workload, 'To have a Service generated under another name', annotations);
}

/** Far more ports than any Pod has. Without a limit, one annotation could fill a namespace with Services. */
const MOST_NAMES = 100;

const nameInvalid: Check = ({ workload, pods: [pod], naming }) => {
  const { length } = declaredNames(pod);
  if (length > MOST_NAMES) {
    return {
      hold: 'NameInvalid',
      why: `Its ${consulKey.service} lists ${length} names, and at most ${MOST_NAMES} Services are generated for one Pod.`,
      advice: steps('List fewer names, or give the Pods Services of your own.'),
    };
  }
  const invalid = naming.names.find((name) => !isServiceName(name));
  if (invalid === undefined) return undefined;
  const valid = (name: string): string => derivedName(name.trim() || workload.name);
  const corrections: Record<string, string> =
    naming.from === 'kubernetes-service'
      ? { [consulKey.kubernetesService]: valid(invalid) }
      : { [consulKey.service]: naming.from === 'account' ? invalid : declaredNames(pod).map(valid).join() };
  return {
    hold: 'NameInvalid',
    why: `It would have to be named ${quoted(invalid)}, but a Service's name is up to 63 lower-case letters, digits and hyphens, and starts with a letter.`,
    advice: [annotate(workload, 'Make a valid name possible', corrections)],
  };
};

/** Where the Service's name becomes the Consul name, the Pods would join whoever has it, and get their traffic. */
const nameInUse: Check = ({ workload, pods: [pod], naming: { names, from } }, view) => {
  const [name] = names;
  if (name === undefined || (from !== 'workload' && from !== 'account')) return undefined;
  const borrowed = from === 'account' && /^(Cron)?Job$/.test(workload.kind) && name !== workload.name;
  const holder = borrowed ? `whatever else uses the ServiceAccount ${name}` : holderOf(name, pod, view);
  if (!holder) return undefined;
  // With ACLs on, the Consul name has to be the ServiceAccount's.
  const purpose = from === 'account' ? 'If sharing that name is intended, say so' : 'Give it a Consul name of its own';
  const chosen = from === 'account' ? name : derivedName(`${workload.name}-${workload.namespace}`);
  return {
    hold: 'NameInUse',
    why: `A generated one would register them as ${name}, the Consul name of ${holder}, and they would get a share of its traffic.`,
    advice: [annotate(workload, purpose, { [consulKey.service]: chosen })],
  };
};

/** consul-k8s finds a Service's instances by name and namespace, and deregisters any that its Endpoints lack. */
const foreignNamesake: Check = (proposal, view) => {
  const { owner, naming } = proposal;
  const rival = naming.names.find((name) => hasForeignNamesake(owner.namespace, name, view));
  if (rival === undefined) return undefined;
  return {
    hold: 'NameInUse',
    why: `Another cluster seems to have a Service ${owner.namespace}/${rival}, and one here would make consul-k8s deregister its Pods.`,
    advice: steps(chooseAnotherName(proposal), 'If no other cluster shares this Consul, say so with --sole-cluster.'),
  };
};

const noSafeSelector: Check = (proposal, view) => {
  const { workload, owner } = proposal;
  if (isEmpty(owner.selector)) {
    return {
      hold: 'NoSafeSelector',
      why: 'They have no lasting label for a Service to select.',
      advice: [addLabels(workload, 'Give them one', { 'app.kubernetes.io/name': derivedName(workload.name) })],
    };
  }
  const problem = selectorProblem(proposal, view);
  if (!problem) return undefined;
  return {
    hold: 'NoSafeSelector',
    why: `The selector ${formatLabels(owner.selector)} ${problem}.`,
    advice: steps(
      'Give these Pods a label that only they have, and a Service of your own that selects it.',
      step(
        'See what the selector matches',
        kubectl(owner.namespace, 'get', 'pods', '--show-labels', '-l', formatLabels(owner.selector)),
      ),
    ),
  };
};

function selectorProblem(proposal: Proposal, view: NamespaceView): string | undefined {
  const { owner, pods } = proposal;
  const missed = pods.find((pod) => !selects(owner.selector, pod.labels));
  if (missed) return `would miss Pod ${missed.name}`;
  for (const pod of view.namespace.livePods(owner.selector)) {
    const harm = objectionTo(pod, proposal, view);
    if (harm) return `would also catch Pod ${pod.name}, which ${harm}`;
  }
  const coming = owner.template && unsafeReason(asAdmitted(owner.template, pods[0]));
  return coming && `would also catch the next revision, which ${coming}`;
}

function objectionTo(
  pod: Pod,
  { workload, naming }: Proposal,
  { namespace, workloadOf }: NamespaceView,
): string | undefined {
  const harm =
    harmTo(pod, []) ??
    (workloadOf(pod).uid === workload.uid ? harmTo(pod, naming.names) : 'belongs to another workload');
  if (harm || isMultiPort(pod)) return harm;
  const added = naming.names.filter((name) => acceptsName(pod, name));
  if (added.length === 0) return undefined;
  const serving = namespace.serving(pod);
  const theirs = serving.find((service) => !isOurs(service));
  if (theirs) return `has Service ${theirs.name} already`;
  const consulNames = new Set([...added, ...serving.map(({ name }) => name)].map((name) => consulName(pod, name)));
  return consulNames.size > 1 ? 'would get a second Consul name' : undefined;
}

/** A stand-in would hide the loss of the user's Service, and might block its return. */
const wasDeleted: Check = ({ workload, owner }, view) => {
  const { namespace } = view;
  // The Pods that run were made before the template opted in.
  if (workload.template && wantsGeneratedService(workload.template)) return undefined;
  const lastOf = (pod: Pod): Service | undefined =>
    view
      .lastKnown(SERVICES)
      ?.recentlyDeleted.findLast((lost) => lost.namespace === pod.namespace && selects(lost.selector, pod.labels));
  // A pinned Service was on its way out, so it was not the one that the Pods depended on.
  const wasOurs = (lost?: Service): boolean =>
    lost !== undefined && isOurs(lost) && lost.marks.owner.uid === owner.uid && lost.marks.pinnedBy === undefined;
  // Not only the Pods that want this name: the Service would pick up any that it selects.
  const unserved = namespace.livePods(owner.selector).filter((pod) => lacksService(pod, namespace));
  const bereft = unserved.find(
    (pod) => pod.state === 'started' && !wantsGeneratedService(pod) && !wasOurs(lastOf(pod)),
  );
  if (!bereft) return undefined;
  const lost = lastOf(bereft);
  return {
    hold: 'ServiceWasDeleted',
    why: `${lost ? `Service ${lost.name} was deleted` : 'They had a Service when they started'}, and a stand-in would hide its loss.`,
    advice: steps(
      'Restore the Service from your manifests, and find out what removed it.',
      annotate(workload, 'To always have one generated', { [ownKey.generateService]: 'true' }),
    ),
  };
};
