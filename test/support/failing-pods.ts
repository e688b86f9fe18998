// Pods with the statuses that a kubelet writes, and what the rules on them say.
import { Readable } from 'node:stream';
import { failingStatus } from '../../e2e/lab/kubernetes/pod-failure.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { running } from './modules.ts';
import { C, NAMESPACE, service, workload } from './objects.ts';
import { evaluated, rendered, serverWith, sourcesWith, WALL } from './rules.ts';

export const INIT = 'consul-connect-inject-init';
export const SIDECAR = 'consul-dataplane';
export const FRONT = service('web', { app: 'web' });

export const ago = (seconds) => new Date(WALL - seconds * 1000).toISOString();
export const runs = (seconds) => ({ running: { startedAt: ago(seconds) } });
export const waits = (reason, message?) => ({ waiting: { reason, message } });
export const ended = (exitCode, from, to, reason = 'Error') => ({
  terminated: { exitCode, reason, startedAt: ago(from), finishedAt: ago(to) },
});

/**
 * The workload web, whose Pods began `age` seconds ago with this failure. `statuses` overrides those of containers,
 * by name. `inits` and `containers` are names or specs.
 */
export function web(failure, options = {}) {
  const { kind = 'Deployment', age = 1800, inits = [INIT], containers = [SIDECAR, 'app'], statuses = {} } = options;
  const specs = (list) => list.map((each) => (typeof each === 'string' ? { name: each, image: `${each}:1` } : each));
  const labels = { app: 'web', [`${C}connect-inject-managed-by`]: 'consul-k8s-endpoints-controller' };
  const objects = workload(kind, 'web', { state: 'running', labels, ...options });
  for (const pod of objects.filter((each) => each.kind === 'Pod')) {
    pod.metadata.creationTimestamp = ago(age);
    pod.spec = {
      nodeName: 'node-1',
      restartPolicy: kind.endsWith('Job') ? 'Never' : 'Always',
      ...pod.spec,
      initContainers: specs(inits),
      containers: specs(containers),
    };
    const status = JSON.parse(JSON.stringify(failingStatus(pod, failure, WALL - age * 1000, WALL)));
    for (const each of [...status.initContainerStatuses, ...status.containerStatuses]) {
      Object.assign(each, statuses[each.name]);
    }
    pod.status = { ...pod.status, ...status };
    options.edit?.(pod);
  }
  return objects;
}

export function injector(version, flags = {}) {
  return { name: 'mesh-connect-injector', namespace: 'mesh', deployment: { version, flags } };
}

/** `node` is the status of the Node's Ready condition, or null if the Node is gone. */
export async function judged(nested, { installed, node = 'True' } = {}) {
  const objects = nested.flat();
  const values = sourcesWith(objects);
  if (installed) values.set(INJECTORS, [installed]);
  const conditions = [{ type: 'Ready', status: node }];
  const items = node ? [{ metadata: { name: 'node-1', uid: 'node-1' }, status: { conditions } }] : [];
  const page = JSON.stringify({ metadata: { resourceVersion: '1' }, items });
  const kube = {
    ...serverWith(objects),
    open: async () => Object.assign(Readable.from([Buffer.from(page)], { objectMode: false }), { headers: {} }),
  };
  const { problems, againInMs } = await evaluated(running, NAMESPACE, values, { kube });
  return { problems: problems.map(rendered), againInMs };
}

/** Each finding in one text: its reason, message and advice. */
export async function reported(objects, options?) {
  const { problems } = await judged(objects, options);
  return problems.map(({ finding }) => `${finding.reason}: ${finding.message}\n${finding.advice}`);
}
