import { expect, test } from 'vitest';
import { daemonSet, job, pod, service, serviceAccount, statefulSet } from '../../e2e/lab/kubernetes/workloads.ts';
import {
  ADMIN,
  app,
  front,
  HTTP,
  IGNORE,
  listening,
  marked,
  multiPort,
  NATIVE,
  type Setup,
  targeting,
  V0,
  V2,
} from '../../e2e/setups/setup.ts';
import { admitted, liveFindings } from '../support/admitted.ts';
import { found, stream } from '../support/check.ts';

const HEADLESS = { clusterIP: 'None' };

const withAccount = (name: string) => [
  serviceAccount(name, name),
  front(name),
  app(name, { spec: { serviceAccountName: name } }),
];
const headlessOnly = (name: string) => [front(name, '', HEADLESS), app(name)];
const gateway = (kind: string) => (name: string) => [
  app(name, { consul: { 'connect-inject': 'false', 'gateway-kind': kind }, spec: { hostNetwork: true } }),
];

/** Each is one step from a fault, and has one Pod. */
const SOUND: Setup[] = [
  { title: 'ACLs with a matching account, on 0.x', injector: { ...V0, acls: true }, objects: withAccount },
  { title: 'ACLs with a matching account, on 1.x', injector: { acls: true }, objects: withAccount },
  {
    title: 'ACLs with an account that matches connect-service, on 2.x',
    injector: { ...V2, acls: true },
    objects: (name) => [
      serviceAccount(name, 'runner'),
      front(name),
      app(name, { consul: { 'connect-service': 'runner' }, spec: { serviceAccountName: 'runner' } }),
    ],
  },
  {
    title: 'another account without ACLs',
    objects: (name) => [
      serviceAccount(name, 'runner'),
      front(name),
      app(name, { spec: { serviceAccountName: 'runner' } }),
    ],
  },
  {
    title: 'two Services and one connect-service',
    objects: (name) => [front(name), front(name, '-metrics'), app(name, { consul: { 'connect-service': name } })],
  },
  {
    title: "a StatefulSet's two Services, one named in kubernetes-service",
    objects: (name) => [
      front(name),
      front(name, '-peers', HEADLESS),
      statefulSet(name, name, { consul: { 'kubernetes-service': name } }),
    ],
  },
  {
    title: 'two Services, one with the ignore label and annotation',
    objects: (name) => [
      front(name),
      marked(front(name, '-metrics'), { labels: { [IGNORE]: 'true' }, annotations: { [IGNORE]: 'true' } }),
      app(name),
    ],
  },
  {
    title: 'a second Service whose Endpoints omit the Pod',
    objects: (name) => [front(name), front(name, '-metrics', targeting('metrics')), app(name)],
  },
  {
    title: 'a multi-port Pod with a Service for each name',
    objects: (name) => [front(name, '', targeting('http')), front(name, '-admin', targeting('admin')), multiPort(name)],
  },
  {
    title: 'several ports under one name, on 2.x',
    injector: V2,
    objects: (name) => [front(name), app(name, { spec: listening(HTTP, ADMIN) })],
  },
  {
    title: 'an unknown target port after the right one',
    objects: (name) => [front(name, '', targeting('http', 'grpc')), app(name, { spec: listening(HTTP) })],
  },
  {
    title: "a target port on the user's native sidecar, on a headless Service",
    objects: (name) => [
      front(name, '', { ...targeting('http'), clusterIP: 'None' }),
      app(name, {
        spec: { initContainers: [{ name: 'tls', image: 'example/tls:1', restartPolicy: 'Always', ports: [HTTP] }] },
      }),
    ],
  },
  { title: 'a Job with a native sidecar', objects: (name) => [front(name), job(name, name, { consul: NATIVE })] },
  { title: 'a headless Service on 1.3.5', injector: { version: '1.3.5' }, objects: headlessOnly },
  { title: 'a headless Service on 1.4.2', injector: { version: '1.4.2' }, objects: headlessOnly },
  {
    title: 'a headless Service on 0.x without redirection',
    injector: { ...V0, transparentProxy: false },
    objects: headlessOnly,
  },
  {
    title: 'a headless Service beside one with an address, on 0.x',
    injector: V0,
    objects: (name) => [
      front(name),
      front(name, '-peers', HEADLESS),
      app(name, { consul: { 'connect-service': name } }),
    ],
  },
  {
    title: 'upstreams of each form',
    objects: (name) => [
      front(name),
      app(name, { consul: { 'connect-service-upstreams': 'db:5432, cache:6379:dc2,prepared_query:near:7000' } }),
    ],
  },
  {
    title: 'a bare Pod that asks with "1"',
    objects: (name) => [front(name), pod(name, name, { consul: { 'connect-inject': '1' } })],
  },
  {
    title: 'an ExternalName Service with a selector',
    objects: (name) => [
      front(name),
      service(name, 'alias', { type: 'ExternalName', externalName: 'example.com', selector: { app: name } }),
      app(name),
    ],
  },
  { title: 'a mesh gateway on the host network', injector: { acls: true }, objects: gateway('mesh-gateway') },
  { title: 'an API gateway with no Service', injector: V2, objects: gateway('api-gateway') },
  {
    title: 'the telemetry collector',
    objects: (name) => [app(name, { consul: { 'connect-inject': 'false', 'connect-inject-status': 'injected' } })],
  },
  {
    title: 'a host-network DaemonSet that opts out of default injection',
    injector: { injectByDefault: true },
    objects: (name) => [
      daemonSet(name, name, {
        consul: { 'connect-inject': 'false' },
        spec: { hostNetwork: true, nodeSelector: { 'kubernetes.io/hostname': 'node-1' } },
      }),
    ],
  },
];

test.for(SOUND)('there is no finding for $title, live or in saved objects', async ({ objects, injector }) => {
  expect(await liveFindings(objects('web'), injector)).toEqual([]);
  expect(await found(stream(...admitted(objects('web'), injector)))).toEqual([]);
});
