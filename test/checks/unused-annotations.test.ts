import { expect, test } from 'vitest';
import { cronJob, deployment, pod } from '../../e2e/lab/kubernetes/workloads.ts';
import { findings, stream } from '../support/check.ts';

const C = 'consul.hashicorp.com/';
const INJECT = `${C}connect-inject`;
const UPSTREAMS = `${C}connect-service-upstreams`;
const MESH = { [INJECT]: 'true' };

function web(template, own = {}) {
  const workload = deployment('shop', 'web');
  Object.assign(workload.metadata, own);
  workload.spec.template.metadata = { ...template, labels: { app: 'web', ...template.labels } };
  return workload;
}

async function strays(...objects) {
  const text = stream(...objects);
  const found = (await findings(text)).filter(({ reason }) => reason.startsWith('Annotation'));
  return found.map((finding) => ({ ...finding, text: text.split('\n')[finding.line - 1] }));
}

test.for([
  [`${C}connect-service-upstream`, UPSTREAMS],
  [`${C}connect-injct`, INJECT],
  [`${C}Connect-Inject`, INJECT],
  [`${C}connect_service_upstreams`, UPSTREAMS],
  [`${C}service_meta_team`, `${C}service-meta-team`],
  [`${C}enable-sidecar-proxy-shutdown-drain-listeners`, `${C}enable-sidecar-proxy-lifecycle-shutdown-drain-listeners`],
  ['consul.hashicorp.io/connect-inject', INJECT],
  ['consul.hashicorp.com.connect-inject', INJECT],
  ['Consul.HashiCorp.com/connect-inject', INJECT],
  ['consul.hashicrop.com/connect-service-upstreams', UPSTREAMS],
  ['hashicorp.consul.com/connect-inject', INJECT],
  ['connect-inject', INJECT],
])('%s is unknown, and %s is meant', async ([key, meant]) => {
  const [finding, ...more] = await strays(web({ annotations: { [key]: 'true' } }));
  expect(more).toEqual([]);
  expect(finding).toMatchObject({ reason: 'AnnotationUnknown', severity: 'warning' });
  expect(finding.text).toContain(`${key}:`);
  expect(finding.message).toContain(`The nearest key is ${meant}.`);
  expect(finding.advice).toContain(JSON.stringify({ [key]: null, [meant]: 'true' }));
});

test('a key that is near no other is unknown, with no guess', async () => {
  const [finding] = await strays(pod('shop', 'web', { consul: { colour: 'blue' } }));
  expect(finding).toMatchObject({ reason: 'AnnotationUnknown', subject: { kind: 'Pod' } });
  expect(finding.message).not.toContain('nearest');
});

function nightly() {
  const workload = cronJob('shop', 'web');
  workload.spec.jobTemplate.metadata = { annotations: { [UPSTREAMS]: 'db:5432' } };
  return workload;
}

test.for<[string, string, object]>([
  ['an annotation of the Deployment', INJECT, web({}, { annotations: MESH })],
  ['a label of the Deployment', INJECT, web({}, { labels: MESH })],
  ['a label of the Pod template', INJECT, web({ labels: MESH })],
  ['an annotation of the jobTemplate', UPSTREAMS, nightly()],
])('%s is misplaced', async ([place, key, workload]) => {
  expect(await strays(workload)).toMatchObject([
    {
      reason: 'AnnotationMisplaced',
      severity: 'warning',
      message: expect.stringContaining(`${key} is ${place},`),
      text: expect.stringContaining(`${key}:`),
    },
  ]);
});

const annotated = (annotations) => web({ annotations: { ...MESH, ...annotations } });
const patch = Object.assign(web({}, { annotations: MESH }), { spec: { template: { spec: { hostname: 'a' } } } });

test.for([
  ['the template has it too', web({ annotations: MESH }, { annotations: MESH, labels: MESH })],
  ['a label mirrors the annotation', web({ annotations: MESH, labels: MESH })],
  [
    'it is rightly a label',
    web({ labels: { [`${C}connect-inject-managed-by`]: 'a', [`${C}service-ignore`]: 'true' } }),
  ],
  ["it is catalog sync's", web({}, { annotations: { [`${C}service-sync`]: 'true', [`${C}service-tags`]: 'a' } })],
  [
    "it is the chart's, or an old release's",
    annotated({ [`${C}config-checksum`]: 'a', [`${C}connect-sync-period`]: '1s' }),
  ],
  ['it is metadata', annotated({ [`${C}service-meta-team`]: 'a' })],
  ["it is another tool's", annotated({ 'vault.hashicorp.com/secret': 'a', 'consul.io/service-name': 'a' })],
  ["it is a subdomain's", annotated({ [`gateway.${C}name`]: 'a', [`mesh.${C}managed-by`]: 'a' })],
  ["it is a label of the user's own", web({ labels: { 'connect-inject': 'enabled', consul: 'a', [`${C}team`]: 'a' } })],
  ['the Pod opts out', web({ annotations: { [INJECT]: 'false', [`${C}of-a-later-chart`]: 'a' } })],
  ['a patch does not show the template', patch],
  ['the template silences it', annotated({ [`${C}colour`]: 'a', 'meshhealth.dev/ignore': 'AnnotationUnknown' })],
  ['the workload silences it', web({}, { annotations: { ...MESH, 'meshhealth.dev/ignore': 'AnnotationMisplaced' } })],
  ['it is being deleted', web({}, { annotations: MESH, deletionTimestamp: '2030-01-01T00:00:00Z' })],
])('no key is stray where %s', async ([, workload]) => {
  expect(await strays(workload)).toEqual([]);
});

test('saved replicas have one finding, on their owner', async () => {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'web', uid: 'u', controller: true }];
  const replicas = ['web-0', 'web-1'].map((name) => {
    const saved = pod('shop', name, { consul: { colour: 'blue' } });
    Object.assign(saved.metadata, { ownerReferences });
    return Object.assign(saved, { status: { phase: 'Running' } });
  });
  expect(await strays(...replicas)).toMatchObject([{ subject: { kind: 'StatefulSet', name: 'web' } }]);
});
