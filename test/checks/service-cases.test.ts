// Pods beside which no Service may be made or touched.
import { expect, test } from 'vitest';
import { daemonSet, deployment, pod } from '../../e2e/lab/kubernetes/workloads.ts';
import { admitted, liveFindings } from '../support/admitted.ts';
import { checkMesh } from '../support/mesh.ts';
import { generated } from '../support/objects.ts';

const HOST = { spec: { hostNetwork: true } };

test.for([{}, { version: '0.48.0' }, { cni: true }])(
  'a DaemonSet on the host network gets no Service though it opts in, under %j',
  async (settings) => {
    const consul = { 'connect-service': 'shipper', 'kubernetes-service': 'shipper' };
    const annotations = { 'meshhealth.dev/generate-service': 'true' };
    expect(
      await liveFindings([daemonSet('shop', 'shipper', { ...HOST, consul, annotations })], settings),
    ).toMatchObject([
      { reason: 'HostNetworkInjected', severity: 'error', subject: { kind: 'DaemonSet' }, plan: undefined },
    ]);
  },
);

test.for([
  ['connect-service-upstreams', 'db'],
  ['connect-service-upstreams', 'prepared_query:db'],
  ['connect-service-port', '8080,9090'],
])('a Pod with %s: %s gets no Service', async ([key, value]) => {
  expect(await liveFindings([deployment('shop', 'typo', { consul: { [key]: value } })])).toMatchObject([
    { reason: 'InvalidAnnotation', message: expect.stringContaining(key), plan: undefined },
  ]);
});

test.for([HOST, { consul: { 'connect-service-upstreams': 'db' } }, {}])(
  'a Service is held as NoSafeSelector when its labels also match a Pod with %j',
  async (options) => {
    const labels = { team: 'search' };
    const findings = await liveFindings([
      pod('shop', 'neighbour', { labels, ...options }),
      deployment('shop', 'web', { labels }),
    ]);
    const { held, message, advice } = findings.find(({ subject }) => subject.name === 'web');
    expect(held).toBe('NoSafeSelector');
    expect(message + advice).toContain('neighbour');
  },
);

test.for([
  ['cluster', true],
  ['cluster-2', false],
])('a Service of the install %s is withdrawn from a Pod on the host network: %s', async ([install, withdrawn]) => {
  const objects = admitted([deployment('shop', 'web', HOST)]);
  const [{ apiVersion, kind, metadata }] = objects;
  const service = generated('web', { app: 'web' }, { apiVersion, kind, name: 'web', uid: metadata.uid });
  service.metadata.labels['meshhealth.dev/instance'] = install;
  const { findings } = await checkMesh([{ objects: [...objects, service] }], { hasConsul: false });
  expect(findings.some(({ plan }) => plan)).toBe(withdrawn);
});
