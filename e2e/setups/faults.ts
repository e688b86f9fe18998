import { serviceAccount } from '../lab/index.ts';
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
} from './setup.ts';

export interface Fault extends Setup {
  reason: string;
  held?: string;
  /** What the message has to name. */
  mentions: string[];
  /** How many commands the advice offers. Each is tried on a copy of its own. */
  cures: number;
  /** The reason that is left once it is cured. */
  remains?: string;
  /** `racing` Pods get past init if it looks between two registrations. Default: stuck. */
  pods?: 'running' | 'racing';
}

const runningAs = (serviceAccountName: string) => ({ serviceAccountName });

export const FAULTS: Fault[] = [
  {
    reason: 'ServiceAccountMismatch',
    title: 'the account default, on 0.x',
    injector: { ...V0, acls: true },
    objects: (name) => [front(name), app(name)],
    mentions: ['ServiceAccount default'],
    cures: 1,
  },
  {
    reason: 'ServiceAccountMismatch',
    title: 'the account default, and no Service',
    injector: { acls: true },
    objects: (name) => [app(name)],
    mentions: ['ServiceAccount default'],
    cures: 1,
  },
  {
    reason: 'ServiceAccountMismatch',
    title: 'another account, with a native sidecar on 2.x',
    injector: { ...V2, acls: true },
    objects: (name) => [
      serviceAccount(name, 'runner'),
      front(name, '-api'),
      app(name, { consul: NATIVE, spec: runningAs('runner') }),
    ],
    mentions: ['runner', '-api'],
    cures: 2,
  },
  {
    reason: 'MultipleServices',
    title: 'a second Service for metrics',
    objects: (name) => [front(name), front(name, '-metrics'), app(name)],
    mentions: ['-metrics'],
    cures: 2,
    pods: 'racing',
  },
  {
    reason: 'MultipleServices',
    title: 'a Service that a multi-port Pod does not list, on 2.x',
    injector: V2,
    objects: (name) => [front(name), front(name, '-admin'), front(name, '-metrics'), multiPort(name)],
    mentions: ['-metrics', 'connect-service'],
    cures: 1,
    pods: 'racing',
  },
  {
    reason: 'TargetPortMissing',
    title: 'a port of another name, on 0.x',
    injector: V0,
    objects: (name) => [front(name, '', targeting('web')), app(name, { spec: listening(HTTP) })],
    mentions: ['"web"', '"http"'],
    cures: 1,
  },
  {
    reason: 'TargetPortMissing',
    title: 'a port of another protocol',
    objects: (name) => [
      front(name, '', targeting('admin')),
      app(name, { spec: listening({ ...ADMIN, protocol: 'UDP' }) }),
    ],
    mentions: ['TCP', 'UDP'],
    cures: 1,
  },
  {
    reason: 'TargetPortMissing',
    title: "one of a multi-port Pod's Services",
    objects: (name) => [front(name), front(name, '-admin', targeting('console')), multiPort(name)],
    mentions: ['-admin', '"console"'],
    cures: 1,
  },
  {
    reason: 'TargetPortMissing',
    title: 'an unknown target before the right one',
    objects: (name) => [front(name, '', targeting('grpc', 'http')), app(name, { spec: listening(HTTP) })],
    mentions: ['"grpc"', 'transparent proxy'],
    // The Pod then starts, and its Service still has a second port.
    remains: 'PortNotMeshed',
    cures: 1,
  },
  {
    reason: 'TargetPortMissing',
    title: "a native sidecar's port",
    objects: (name) => [
      front(name, '', targeting('http')),
      app(name, {
        spec: { initContainers: [{ name: 'tls', image: 'example/tls:1', restartPolicy: 'Always', ports: [HTTP] }] },
      }),
    ],
    mentions: ['"http"', 'native sidecar'],
    cures: 1,
  },
  {
    reason: 'InvalidAnnotation',
    title: 'upstreams parted by a space',
    objects: (name) => [front(name), app(name, { consul: { 'connect-service-upstreams': 'db:5432 cache:6379' } })],
    mentions: ['"5432 cache"'],
    cures: 1,
  },
  {
    reason: 'InvalidAnnotation',
    title: 'a dot in a key of the metadata',
    objects: (name) => [front(name), app(name, { consul: { 'service-meta-app.version': '1' } })],
    mentions: ['service-meta-app.version'],
    cures: 1,
  },
  {
    reason: 'InvalidAnnotation',
    title: 'TCP and UDP on 2.x',
    injector: V2,
    objects: (name) => [
      front(name, '', {
        ports: [
          { name: 'http', port: 8080 },
          { name: 'admin', port: 9090, protocol: 'UDP' },
        ],
      }),
      app(name, { spec: listening(HTTP, { ...ADMIN, protocol: 'UDP' }) }),
    ],
    mentions: ['share a protocol'],
    cures: 1,
  },
  {
    reason: 'IgnoreMisplaced',
    title: 'on a Service that the Pods can do without',
    objects: (name) => [
      front(name),
      marked(front(name, '-metrics'), { annotations: { [IGNORE]: 'true' } }),
      app(name, { consul: { 'kubernetes-service': name } }),
    ],
    mentions: [IGNORE],
    cures: 2,
    pods: 'running',
  },
  {
    reason: 'SidecarMissing',
    title: 'a Pod made while the webhook was bypassed',
    injector: { bypassed: true },
    objects: (name) => [front(name), app(name)],
    mentions: ['no sidecar'],
    cures: 1,
    pods: 'running',
  },
  {
    reason: 'HeadlessProxyUnsupported',
    title: "the user's headless Service, on 0.x",
    injector: V0,
    objects: (name) => [front(name, '-peers', { clusterIP: 'None' }), app(name)],
    mentions: ['-peers', '0.x'],
    cures: 1,
    pods: 'running',
  },
  {
    reason: 'HeadlessProxyUnsupported',
    title: "the user's headless Service, on 1.4.1 with CNI",
    injector: { version: '1.4.1', cni: true },
    objects: (name) => [front(name, '-peers', { clusterIP: 'None' }), app(name)],
    mentions: ['1.4.1'],
    cures: 1,
    pods: 'running',
  },
  {
    reason: 'InvalidAnnotation',
    title: 'an upstream with no port',
    objects: (name) => [app(name, { consul: { 'connect-service-upstreams': 'cache:6379,db' } })],
    mentions: ['connect-service-upstreams', '"db"'],
    cures: 1,
  },
  {
    reason: 'InvalidAnnotation',
    title: 'a port list with no names',
    objects: (name) => [app(name, { consul: { 'connect-service-port': '8080,9090' } })],
    mentions: ['8080,9090'],
    cures: 1,
  },
  {
    reason: 'ServiceMissing',
    held: 'NameTaken',
    title: 'a typo in the selector',
    objects: (name) => [front(name, '', { selector: { app: 'typo' } }), app(name)],
    mentions: ['app=typo'],
    cures: 2,
  },
  {
    reason: 'ServiceMissing',
    held: 'NameTaken',
    title: 'an ignored Service',
    objects: (name) => [marked(front(name), { labels: { [IGNORE]: 'true' } }), app(name)],
    mentions: [IGNORE],
    cures: 2,
  },
  {
    reason: 'ServiceMissing',
    held: 'NameInvalid',
    title: 'a dot in kubernetes-service',
    objects: (name) => [app(name, { consul: { 'kubernetes-service': 'api.v2' } })],
    mentions: ['api.v2'],
    cures: 1,
  },
];
