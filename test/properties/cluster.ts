// One namespace as a list of raw objects, with the controllers that change it.
import { C, generated, NAMESPACE, pod, reference, service } from '../support/objects.ts';
import { problemsIn } from '../support/rules.ts';
import { consulNames, isLive, isMultiPort } from './oracle.ts';

const LONG_AGO = '2020-01-01T00:00:00Z';
const CHILD_KINDS = { Deployment: 'ReplicaSet', Rollout: 'ReplicaSet', CronJob: 'Job' };
const REVISION_KEYS = {
  Deployment: 'pod-template-hash',
  Rollout: 'rollouts-pod-template-hash',
  StatefulSet: 'controller-revision-hash',
  DaemonSet: 'controller-revision-hash',
  Job: 'controller-uid',
  CronJob: 'controller-uid',
};

const DISGUISE = {
  otherInstall: ({ metadata }) => (metadata.labels['meshhealth.dev/instance'] = 'cluster-2'),
  unlabelled: ({ metadata }) => delete metadata.labels['app.kubernetes.io/managed-by'],
  otherOwner: ({ metadata }) => (metadata.annotations['meshhealth.dev/owner-uid'] = 'another'),
  ported: ({ spec }) => (spec.ports = [{ port: 80 }]),
  managed: ({ metadata }) => metadata.managedFields.push({ manager: 'helm', fieldsV1: { 'f:spec': {} } }),
  applied: ({ metadata }) => (metadata.annotations['kubectl.kubernetes.io/last-applied-configuration'] = '{}'),
};

const VARIANTS = {
  plain: {},
  ignored: { metadata: { labels: { [`${C}service-ignore`]: 'true' } } },
  namedPort: { spec: { ports: [{ port: 80, targetPort: 'http' }] } },
  externalName: { spec: { type: 'ExternalName' } },
};

const at = (items, pick) => items[pick % items.length];

function podOptions({ consul, invalid, hostNetwork, redirect, injected, account, generate }, labels) {
  // A port list is sound beside a name, so the two are never combined.
  const named = 'connect-service-port' in invalid ? {} : consul;
  return {
    labels,
    redirect,
    injected,
    acls: account !== undefined,
    consul: { ...named, ...invalid },
    annotations: generate && { 'meshhealth.dev/generate-service': generate },
    spec: { hostNetwork, serviceAccountName: account },
  };
}

function controller(identity, selector, options, owner) {
  const { apiVersion, kind, name, uid } = identity;
  const { metadata, spec: podSpec } = pod(name, { ...options, injected: false });
  const template = { metadata: { labels: metadata.labels, annotations: metadata.annotations }, spec: podSpec };
  const spec =
    kind === 'CronJob' ? { jobTemplate: { spec: { template } } } : { selector: { matchLabels: selector }, template };
  const ownerReferences = owner && [{ ...owner, controller: true }];
  return { apiVersion, kind, metadata: { name, namespace: NAMESPACE, uid, ownerReferences }, spec };
}

export class Cluster {
  workloads = [];
  services = [];
  recentlyDeleted = [];
  #serial = 0;

  get pods() {
    return this.workloads.flatMap(({ pods }) => pods);
  }

  get objects() {
    const controllers = this.workloads.flatMap(({ top, children }) => [top ?? [], children].flat());
    return [...controllers, ...this.pods, ...this.services];
  }

  workloadOf(member) {
    return this.workloads.find(({ pods }) => pods.includes(member));
  }

  problems(options = {}, objects = this.objects) {
    return problemsIn(objects, { recentlyDeleted: this.recentlyDeleted, ...options });
  }

  /** As the API server would. False when it would refuse: the name exists, or the Service has changed since. */
  write(action) {
    if (action.verb === 'create') {
      if (action.plans.some(({ name }) => this.#service(name))) return false;
      for (const plan of action.plans) this.#store(generated(plan.name, plan.selector, action.owner, plan));
      return true;
    }
    const stored = this.#service(action.service.name);
    if (stored?.metadata.resourceVersion !== action.service.resourceVersion) return false;
    this.services = this.services.filter((other) => other !== stored);
    if (action.verb === 'delete') this.recentlyDeleted.push(stored);
    else this.#store(generated(stored.metadata.name, action.selector, stored.metadata.ownerReferences[0], action));
    return true;
  }

  deploy({ kind, name, labels, template, state, replicas }) {
    if (this.workloads.some(({ identity }) => identity.kind === kind && identity.name === name)) return;
    const identity = { ...reference(kind, name), uid: `uid-${++this.#serial}` };
    const workload = { identity, labels, children: [], pods: [] };
    this.workloads.push(workload);
    this.#revise(workload, template, state, replicas);
  }

  rollOut({ pick, template, state }) {
    const workload = at(this.#mutable(), pick);
    if (workload) this.#revise(workload, template ?? workload.template, state, 1);
  }

  restart({ pick }) {
    this.rollOut({ pick, state: 'new' });
  }

  /** A debugging copy keeps every label of its original, the revision's too. */
  copyPod({ pick, template }) {
    const labels = at(this.pods, pick)?.metadata.labels;
    if (labels) this.deploy({ kind: 'Pod', name: `copy-${this.#serial}`, labels, template, state: 'new' });
  }

  /** Consul's init container lets a Pod start once it is registered under exactly one name. */
  runKubelet() {
    for (const member of this.pods.filter(isLive)) {
      const names = consulNames(this.services, member).length;
      member.status.podIP = '192.0.2.1';
      if (isMultiPort(member) ? names > 1 : names === 1) member.status.phase = 'Running';
    }
  }

  retireOldPods({ pick }) {
    const workload = at(this.#mutable(), pick);
    if (workload) workload.pods = workload.pods.filter(({ metadata }) => metadata.name.startsWith(workload.prefix));
  }

  scale({ pick, replicas }) {
    const workload = at(this.#mutable(), pick);
    if (!workload) return;
    workload.pods = workload.pods.slice(0, replicas);
    while (workload.pods.length < replicas) this.#addPod(workload, 'new');
  }

  endPod({ pick, how }) {
    const member = at(this.pods, pick);
    if (!member) return;
    const workload = this.workloadOf(member);
    if (how === 'terminating') member.metadata.deletionTimestamp = LONG_AGO;
    else if (how === 'finished') member.status.phase = 'Succeeded';
    else if (workload.top) workload.pods = workload.pods.filter((other) => other !== member);
    else this.#collect(workload);
  }

  endWorkload({ pick, how }) {
    const workload = at(this.workloads, pick);
    if (!workload?.top) return;
    if (how === 'gone') return this.#collect(workload);
    if (how === 'leaving') return void (workload.top.metadata.deletionTimestamp = LONG_AGO);
    for (const member of workload.pods) member.status.phase = 'Succeeded';
    for (const job of [workload.top, ...workload.children].filter(({ kind }) => kind === 'Job')) {
      job.status = { conditions: [{ type: 'Complete', status: 'True' }] };
    }
  }

  addService({ name, selector, variant }) {
    if (!this.#service(name)) this.#store(service(name, selector, VARIANTS[variant]));
  }

  deleteService({ pick }) {
    if (this.services.length > 0) this.recentlyDeleted.push(...this.services.splice(pick % this.services.length, 1));
  }

  disguiseService({ pick, disguise }) {
    const marked = at(
      this.services.filter(({ metadata }) => metadata.managedFields),
      pick,
    );
    if (marked) DISGUISE[disguise](marked);
  }

  #mutable() {
    return this.workloads.filter(({ top }) => top && top.kind !== 'Job' && !top.metadata.deletionTimestamp);
  }

  #revise(workload, template, state, replicas) {
    const { identity } = workload;
    const { kind, name } = identity;
    const labels = { ...template.extraLabels, ...workload.labels };
    if (kind === 'Pod') {
      workload.pods = [pod(name, { ...podOptions(template, labels), state })];
      return void (workload.pods[0].metadata.uid = identity.uid);
    }
    const stamp = { [REVISION_KEYS[kind]]: `r${++this.#serial}` };
    const prefix = `${name}-r${this.#serial}-`;
    // With no label of its own, a CronJob's only lasting selector is a run's.
    const own = kind === 'CronJob' && !workload.labels.app ? {} : labels;
    const options = podOptions(template, { ...own, ...stamp });
    const child = CHILD_KINDS[kind] && reference(CHILD_KINDS[kind], `${prefix}set`);
    const childSelector = kind === 'CronJob' ? stamp : { ...workload.labels, ...stamp };
    if (child) workload.children.push(controller(child, childSelector, options, identity));
    const top = controller(identity, kind === 'Job' ? stamp : workload.labels, podOptions(template, own));
    Object.assign(workload, { top, template, prefix, options: { ...options, owner: child ?? identity } });
    for (let made = 0; made < replicas; made++) this.#addPod(workload, state);
  }

  #addPod(workload, state) {
    workload.pods.push(pod(`${workload.prefix}${++this.#serial}`, { ...workload.options, state }));
  }

  /** Garbage collection takes the Services that a workload owns. */
  #collect(workload) {
    const uids = [workload.identity.uid, ...workload.children.map(({ metadata }) => metadata.uid)];
    this.workloads = this.workloads.filter((other) => other !== workload);
    this.services = this.services.filter(({ metadata }) => !uids.includes(metadata.ownerReferences?.[0].uid));
  }

  #service(name) {
    return this.services.find(({ metadata }) => metadata.name === name);
  }

  #store(raw) {
    this.services.push({ ...raw, metadata: { ...raw.metadata, resourceVersion: String(++this.#serial) } });
  }
}

const MOST_PASSES = 10;

/** Plays a history, and after each change repairs until nothing is left to do. It throws if that never comes. */
export async function play({ steps, approving }, { onChange, onPass, onWrite, onRest }) {
  const cluster = new Cluster();
  const isDue = ({ plan }) => plan?.action && (!plan.hold || (approving && plan.hold === 'ServiceWasDeleted'));
  for (const { change, seen } of steps) {
    cluster[change.type](change);
    if (!seen) continue;
    await onChange?.(cluster);
    for (let pass = 0; ; pass++) {
      await onPass?.(cluster);
      const problems = await cluster.problems();
      if (!problems.some(isDue)) {
        onRest?.(cluster, problems);
        break;
      }
      if (pass === MOST_PASSES) throw new Error(`no fixed point after ${MOST_PASSES} passes`);
      for (const { plan } of problems.filter(isDue)) {
        const before = [...cluster.services];
        if (cluster.write(plan.action)) onWrite?.(cluster, before, plan.action);
      }
    }
  }
}
