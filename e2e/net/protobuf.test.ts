// Lists a real API server as protobuf and as JSON, over generated objects that have every field that we read.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NODE_RESOURCE } from '../../src/sources/kubernetes/nodes.ts';
import { POD_RESOURCE } from '../../src/sources/kubernetes/pods/projection.ts';
import { FAILED_CREATES } from '../../src/sources/kubernetes/refusals.ts';
import { servicesOf } from '../../src/sources/kubernetes/services/projection.ts';
import { WORKLOAD_RESOURCES } from '../../src/sources/kubernetes/workloads/unused-annotations.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { Decoded } from '../../src/net/kube/fields.ts';
import { list } from '../../src/net/kube/list.ts';
import { cronJob, daemonSet, deployment, job, objectPath, pod, service, statefulSet } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { useLab } from '../lab/shared.ts';

const NS = 'both';
const EACH = 12;
const at = (minute: number) => `2026-01-01T10:${String(minute).padStart(2, '0')}:07Z`;
const sample = <T>(arbitrary: fc.Arbitrary<T>) => fc.sample(arbitrary, { seed: 1, numRuns: EACH });
const oneOf = fc.constantFrom;
const orNone = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 3 });

const state = oneOf(
  { waiting: { reason: 'ImagePullBackOff', message: 'no such image ☃' } },
  { running: { startedAt: at(1) } },
  { terminated: { exitCode: -1, reason: 'OOMKilled', startedAt: at(2), finishedAt: at(3) } },
);
const statusOf = (name: string) =>
  fc.record({
    name: oneOf(name),
    image: oneOf('a'),
    imageID: oneOf('a'),
    ready: fc.boolean(),
    restartCount: fc.nat(300),
    state,
    lastState: state,
  });
const probe = orNone(oneOf({ httpGet: { port: 'http' } }, { httpGet: { port: 8080 } }, { tcpSocket: { port: 1 } }));
const containerOf = (name: string, port: number, more = {}) =>
  fc.record({
    name: oneOf(name),
    image: oneOf('example/app:1'),
    ports: orNone(oneOf([{ containerPort: port }], [{ name: `p${port}`, containerPort: port, protocol: 'UDP' }])),
    resources: orNone(oneOf({ limits: { memory: '128Mi', cpu: '1' } })),
    ...more,
  });
const init = containerOf('consul-connect-inject-init', 81, {
  command: orNone(oneOf(['sh', '-c'])),
  args: orNone(oneOf(['redirect-traffic', ''])),
  env: orNone(oneOf([{ name: 'CONSUL_LOGIN_AUTH_METHOD', value: 'k8s' }])),
  securityContext: orNone(oneOf({ privileged: true }, { capabilities: { add: ['NET_ADMIN'] } })),
  restartPolicy: orNone(oneOf('Always')),
});
const sidecar = containerOf('consul-dataplane', 80, {
  livenessProbe: probe,
  readinessProbe: probe,
  startupProbe: probe,
});
const pods = fc.record({
  spec: fc.record({
    hostNetwork: fc.boolean(),
    nodeName: orNone(oneOf('node-0')),
    restartPolicy: oneOf('Always', 'Never'),
    initContainers: fc.tuple(init),
    containers: fc.tuple(sidecar),
  }),
  status: fc.record({
    phase: oneOf('Pending', 'Running', 'Failed'),
    reason: orNone(oneOf('Evicted')),
    podIP: orNone(oneOf('192.0.2.1')),
    podIPs: orNone(oneOf([{ ip: '192.0.2.1' }, { ip: '2001:db8::1' }])),
    startTime: orNone(oneOf(at(0))),
    conditions: fc.tuple(
      fc.record({ type: oneOf('Ready'), status: oneOf('True', 'False'), lastTransitionTime: oneOf(at(4)) }),
    ),
    initContainerStatuses: fc.tuple(statusOf('consul-connect-inject-init')),
    containerStatuses: fc.tuple(statusOf('consul-dataplane')),
  }),
});
const services = fc.oneof(
  fc.record({
    clusterIP: orNone(oneOf('None')),
    ports: oneOf([{ name: 'a', port: 80, targetPort: 'http' }], [{ port: 53, protocol: 'UDP' }]),
  }),
  oneOf({ type: 'ExternalName', externalName: 'example.com', ports: [] }),
);

/** The first of each kind is being deleted, and every other one has an owner. */
async function create(object, index: number, status?: object) {
  const ownerReferences =
    index % 2 ? [] : [{ apiVersion: 'example.com/v1', kind: 'App', name: 'app', uid: 'u', controller: true }];
  const { labels, annotations } = object.metadata;
  const marks = { labels: { ...labels, empty: '' }, annotations: { ...annotations, note: 'naïve 💡\u2028' } };
  const stored = await lab.api.create({
    ...object,
    metadata: { ...object.metadata, ...marks, ownerReferences, finalizers: ['example.com/keep'] },
  });
  if (status) await lab.api.patch(`${objectPath(stored)}/status`, { status });
  if (index === 0) await lab.api.delete(objectPath(stored));
}

const lab = await useLab({ crd: false });
await lab.namespace(NS);
await lab.controlPlane.killControllers();
const client = new KubeClient({ kubeconfig: lab.controlPlane.kubeconfig });
for (const [index, { spec, status }] of sample(pods).entries())
  await create(pod(NS, `pod-${index}`, { consul: { 'connect-inject-status': 'injected' }, spec }), index, status);
for (const [index, spec] of sample(services).entries()) await create(service(NS, `service-${index}`, spec), index);
for (const index of [0, 1, 2]) {
  const node = {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: `node-${index}` },
    spec: { podCIDRs: [`198.18.${index}.0/24`] },
  };
  const conditions = [{ type: 'Ready', status: index > 0 ? 'True' : 'Unknown' }];
  await lab.api.create({
    ...node,
    status: { conditions, addresses: [{ type: 'InternalIP', address: `192.0.2.${index}` }] },
  });
  for (const make of [deployment, statefulSet, daemonSet, job, cronJob]) {
    const workload = make(NS, `workload-${index}`, { consul: { colour: 'blue' } });
    const marks = { labels: { a: 'b' }, annotations: { 'consul.hashicorp.com/connect-service': 'a' } };
    if (make === cronJob) workload.spec.jobTemplate.metadata = marks;
    await create(
      workload,
      index,
      make === job && index === 1 ? { conditions: [{ type: 'Suspended', status: 'True' }] } : undefined,
    );
  }
  const involvedObject = { apiVersion: 'apps/v1', kind: 'StatefulSet', namespace: NS, name: 'web', uid: 'u' };
  const series = index ? { count: 2, lastObservedTime: '2026-01-01T10:09:07.123456Z' } : undefined;
  const event = {
    involvedObject,
    message: 'failed calling webhook',
    firstTimestamp: at(5),
    lastTimestamp: at(6),
    series,
  };
  await lab.api.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace: NS, name: `event-${index}` },
    ...event,
  });
}

/** Each field's path, and whether any object has more there than a default. */
function coverage(value: unknown, path = '', found = new Map<string, boolean>()) {
  const isLeaf =
    typeof value !== 'object' || value === null || /(labels|annotations|selector|limits|fieldsV1)$/.test(path);
  const isSet = typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
  found.set(path, found.get(path) || isSet);
  if (!isLeaf)
    for (const [key, each] of Object.entries(value))
      coverage(each, Array.isArray(value) ? path : `${path}.${key}`, found);
  return found;
}

test.for([POD_RESOURCE, servicesOf('cluster'), NODE_RESOURCE, FAILED_CREATES, ...WORKLOAD_RESOURCES])(
  '$plural are the same both ways',
  async (resource) => {
    const namespace = resource.plural === 'nodes' ? undefined : NS;
    const read = async (fields: typeof resource.fields, notOlderThan?: string) => {
      const raws: unknown[] = [];
      const project = (raw: unknown) => (raws.push(raw), resource.project(raw));
      const { items } = await list(client, { ...resource, fields, project }, { namespace, notOlderThan });
      return {
        items,
        values: raws.map((raw) => resource.fields.parse(raw)),
        decoded: raws.map((raw) => raw instanceof Decoded),
      };
    };
    const json = await read(undefined);
    expect(json.items.length).toBeGreaterThan(1);
    expect(json.decoded).not.toContain(true);
    for (const notOlderThan of [undefined, '0']) {
      const protobuf = await read(resource.fields, notOlderThan);
      expect(protobuf.decoded).not.toContain(false);
      expect(protobuf.values).toEqual(json.values);
      expect(protobuf.items).toStrictEqual(json.items);
    }
    // This server lets only an init container have a restartPolicy, which is stated once for both.
    const unset = [...coverage(json.values)].flatMap(([path, isSet]) => (isSet ? [] : path));
    expect(unset.filter((path) => path !== '.spec.containers.restartPolicy')).toEqual([]);
  },
);

test("a refusal in protobuf keeps the server's words", async () => {
  const { kubeconfig } = await grantAccess(lab.controlPlane, 'blind', ['list pods']);
  await expect(list(new KubeClient({ kubeconfig }), POD_RESOURCE)).rejects.toThrow(
    /^Kubernetes answered 403: pods is forbidden/,
  );
});
