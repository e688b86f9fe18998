import { describe, expect, test } from 'vitest';
import { deployment, service, serviceAccount } from '../../e2e/lab/kubernetes/workloads.ts';
import { findings, stream } from '../support/check.ts';

const PREFIX = 'consul.hashicorp.com/';
const GRACE = 'sidecar-proxy-lifecycle-shutdown-grace-period-seconds';
const STARTUP = 'sidecar-proxy-lifecycle-startup-grace-period-seconds';
const MERGING = { 'enable-metrics': 'true', 'enable-metrics-merging': 'true' };
const MULTI = { 'connect-service': 'web,admin', 'connect-service-port': '8080,9090' };
const NO_PROXY = { 'transparent-proxy': 'false' };
const APP = { name: 'app', image: 'app:1', ports: [{ name: 'http', containerPort: 8080 }] };
const DNS = { dnsConfig: { options: [{ name: 'ndots', value: '2' }] } };
const NO_TOKEN = { automountServiceAccountToken: false };
const TOKEN_MOUNT = { name: 'token', mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' };
const ACLS = ['--acls'];

const version = (text: string) => ['--consul-k8s-version', text];
const user = (runAsUser: number) => ({ securityContext: { runAsUser } });
const labelled = (key: string, value: string) => [
  { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', labels: { [PREFIX + key]: value } } },
];
const tokenless = [Object.assign(serviceAccount('shop', 'web'), NO_TOKEN)];

function web({ consul, spec, labels, annotations }) {
  const pod = { containers: [APP], serviceAccountName: 'web', ...spec };
  return deployment('shop', 'web', { consul, labels, annotations, spec: pod });
}

async function refusals(workload, { beside = [], flags = [] }) {
  const text = stream(workload, service('shop', 'web'), ...beside);
  const found = (await findings(text, ...flags)).filter(({ reason }) => reason === 'PodsRefused');
  return found.map((finding) => ({ ...finding, text: text.split('\n')[finding.line - 1] }));
}

function merge(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else target[key] = typeof value === 'object' ? merge(target[key] ?? {}, value) : value;
  }
  return target;
}

describe('a template whose Pods the webhook would refuse', () => {
  test.for([
    { at: 'dnsConfig', spec: DNS },
    { at: 'dnsConfig', spec: DNS, flags: version('1.0.0') },
    { at: 'connect-service', consul: MULTI },
    { at: 'connect-service', consul: { ...MULTI, ...NO_PROXY, 'enable-metrics': 'true' } },
    { at: 'connect-service-port', consul: { 'connect-service-port': 'grpc' } },
    { at: 'service-metrics-port', consul: { 'service-metrics-port': 'metrics' } },
    { at: 'prometheus-scrape-port', consul: { 'prometheus-scrape-port': '80' } },
    { at: 'graceful-port', consul: { 'sidecar-proxy-lifecycle-graceful-port': '70000' } },
    { at: 'merged-metrics-port', consul: { ...MERGING, 'merged-metrics-port': '1023' } },
    { at: 'prometheus-cert-file', consul: { ...MERGING, 'prometheus-cert-file': '/c' } },
    { at: 'memory-limit', consul: { 'sidecar-proxy-memory-limit': '128MB' } },
    { at: 'cpu-request', consul: { 'sidecar-proxy-cpu-request': '' } },
    { at: GRACE, consul: { [GRACE]: '30s' } },
    { at: STARTUP, consul: { [STARTUP]: '-1' }, flags: version('1.3.5') },
    { at: 'concurrency', consul: { 'consul-envoy-proxy-concurrency': 'two' } },
    { at: 'user-volume', consul: { 'consul-sidecar-user-volume': '{' } },
    { at: 'user-volume-mount', consul: { 'consul-sidecar-user-volume-mount': '{"name":"a","mountPath":"/a"}' } },
    { at: 'envoy-extra-args', consul: { 'envoy-extra-args': '--log-format "%v' } },
    { at: 'automountServiceAccountToken', spec: NO_TOKEN, flags: ACLS },
    { at: 'serviceAccountName', beside: tokenless, flags: ACLS },
  ])('is an error at $at, which its advice cures: %#', async (each) => {
    const workload = web(each);
    const [finding, ...more] = await refusals(workload, each);
    expect(more).toEqual([]);
    expect(finding).toMatchObject({ severity: 'error', subject: { kind: 'Deployment', name: 'web' } });
    expect(finding.text).toContain(`${each.at}:`);

    merge(workload.spec.template, JSON.parse(/definition: (.*)$/.exec(finding.advice)[1]));
    expect(await refusals(workload, each)).toEqual([]);
  });

  test.for([
    { line: 'runAsUser: 5995', spec: user(5995) },
    {
      line: 'runAsUser: 5995',
      spec: {
        ...user(1),
        containers: [
          { ...APP, ...user(2) },
          { name: 'b', ...user(5995) },
        ],
      },
    },
    { line: 'transparent-proxy: enabled', beside: labelled('transparent-proxy', 'enabled') },
    { line: 'consul-dns: enabled', beside: labelled('consul-dns', 'enabled') },
  ])('points at $line: %#', async (each) => {
    expect(await refusals(web(each), each)).toMatchObject([{ text: expect.stringContaining(each.line) }]);
  });

  test('still lacks a Service that no file has', async () => {
    const found = await findings(stream(web({ spec: DNS })));
    expect(found.map(({ reason }) => reason)).toEqual(['ServiceMissing', 'PodsRefused']);
  });
});

test.for([
  { why: 'DNS is not redirected', spec: DNS, consul: { 'consul-dns': 'false' } },
  { why: 'the proxy is off', spec: DNS, consul: NO_PROXY },
  { why: 'the Namespace turns the proxy off', spec: DNS, beside: labelled('transparent-proxy', 'false') },
  {
    why: "DNS follows the chart's default for the proxy",
    spec: DNS,
    consul: { 'transparent-proxy': 'true' },
    flags: ['--default-transparent-proxy', 'false'],
  },
  { why: '0.x takes a dnsConfig', spec: DNS, flags: version('0.49.8') },
  { why: 'the Pod opts out', spec: DNS, consul: { 'connect-inject': 'false', 'gateway-kind': 'mesh-gateway' } },
  { why: 'the webhook is not called', spec: DNS, labels: { app: 'consul' } },
  { why: 'it is silenced', spec: DNS, annotations: { 'meshhealth.dev/ignore': 'PodsRefused' } },
  { why: 'a bad boolean is InvalidAnnotation', consul: { ...MULTI, 'transparent-proxy': 'yes' } },
  { why: 'the annotation hides the label', consul: NO_PROXY, beside: labelled('transparent-proxy', 'enabled') },
  { why: 'several services have no proxy', consul: { ...MULTI, ...NO_PROXY } },
  { why: 'any number is a service port', consul: { 'connect-service-port': '0' } },
  { why: 'the metrics port is read instead', consul: { 'connect-service-port': 'grpc', 'service-metrics-port': '80' } },
  { why: 'nothing is merged', consul: { 'merged-metrics-port': '80', 'prometheus-cert-file': '/c' } },
  { why: 'the lifecycle is off', consul: { [GRACE]: '30s', 'enable-sidecar-proxy-lifecycle': 'false' } },
  { why: '1.2.0 has no lifecycle', consul: { [GRACE]: '30s' }, flags: version('1.2.0') },
  { why: '1.4.1 has no startup grace', consul: { [STARTUP]: '30s' }, flags: version('1.4.1') },
  { why: 'these are quantities', consul: { 'sidecar-proxy-memory-limit': '1.5e8', 'sidecar-proxy-cpu-limit': '.5' } },
  { why: 'the quotes are closed', consul: { 'envoy-extra-args': `--a "it's" b\\" # don't` } },
  { why: 'it is a list', consul: { 'consul-sidecar-user-volume': '[{"name":"a","emptyDir":{}}]' } },
  { why: 'an init container may be 5995', spec: { initContainers: [{ name: 'init', ...user(5995) }] } },
  { why: 'ACLs are off', spec: NO_TOKEN },
  {
    why: 'it mounts a token',
    spec: { ...NO_TOKEN, containers: [{ ...APP, volumeMounts: [TOKEN_MOUNT] }] },
    flags: ACLS,
  },
  { why: 'the Pod asks for the token', spec: { automountServiceAccountToken: true }, beside: tokenless, flags: ACLS },
])('nothing is refused where $why', async (each) => {
  expect(await refusals(web(each), each)).toEqual([]);
});
