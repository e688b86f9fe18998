import { describe, expect, it } from 'vitest';
import {
  checkPath,
  findings,
  folderWith,
  found,
  HOST_WEB,
  INJECT,
  stream,
  WEB,
  WEB_SERVICE,
} from '../support/check.ts';

const labels = { app: 'web' };
const annotations = { [INJECT]: 'true' };
const template = (spec = {}) => ({
  metadata: { labels, annotations },
  spec: { containers: [{ name: 'app' }], ...spec },
});
const object = (apiVersion: string, kind: string, spec: object, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name: 'web', ...metadata },
  spec,
});
const selector = { matchLabels: labels };
const MISSING = ['ServiceMissing Deployment/web'];

describe('where Pods are found', () => {
  it.each([
    ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'].map((kind) =>
      object('apps/v1', kind, { selector, template: template() }),
    ),
    object('v1', 'ReplicationController', { selector: labels, template: template() }),
    object('batch/v1', 'Job', { template: template() }),
    object('batch/v1', 'CronJob', { jobTemplate: { spec: { template: template() } } }),
    object('batch/v1beta1', 'CronJob', { jobTemplate: { spec: { template: template() } } }),
    object('v1', 'Pod', template().spec, { labels, annotations }),
    object('argoproj.io/v1alpha1', 'Rollout', { selector, template: template() }),
    object('example.com/v1', 'Fleet', { groups: [{ worker: { pod: template() } }] }),
  ])('$apiVersion $kind', async (workload) => {
    expect(await found(stream(workload))).toEqual([`ServiceMissing ${workload.kind}/web`]);
    expect(await found(stream(workload, WEB_SERVICE))).toEqual([]);
  });

  it('opens Lists, nested or typed, and resources that wrap objects', async () => {
    const { apiVersion, kind, ...untyped } = object('apps/v1', 'Deployment', { selector, template: template() });
    const whole = { apiVersion, kind, ...untyped };
    const list = (item: object) => ({ apiVersion: 'v1', kind: 'List', items: [item] });
    expect(await found(stream(list(list(whole))))).toEqual(MISSING);
    expect(await found(stream({ apiVersion, kind: 'DeploymentList', items: [untyped] }))).toEqual(MISSING);
    expect(await found(stream(object('example.com/v1', 'Bundle', { objects: [whole] })))).toEqual(MISSING);
  });

  it.each([
    { daemonSet: { spec: { template: template({ hostNetwork: true }) } } },
    { daemonSet: { spec: { template: { metadata: { annotations }, spec: { hostNetwork: true } } } } },
    { podMetadata: { annotations }, hostNetwork: true },
    { podAnnotations: annotations, hostNetwork: true },
    { fluentbit: { annotations, HostNetwork: true } },
  ])('finds hostNetwork in a custom resource: %j', async (spec) => {
    const logging = object('example.com/v1', 'Logging', spec);
    expect(await found(stream(logging))).toEqual(['HostNetworkInjected Logging/web']);
  });

  it('asks no Service of a patch, or of a few settings in a custom resource', async () => {
    const patch = object('apps/v1', 'Deployment', { template: { ...template(), metadata: { annotations } } });
    const settings = object('example.com/v1', 'Db', { podAnnotations: annotations });
    expect(await found(stream(patch, settings))).toEqual([]);
  });

  it('reports a saved workload once, with or without its ReplicaSets', async () => {
    const ownedBy = (kind: string, name: string) => ({
      ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }],
    });
    const revision = object(
      'apps/v1',
      'ReplicaSet',
      { selector, template: template() },
      { name: 'web-abc', ...ownedBy('Deployment', 'web') },
    );
    const pods = ['web-abc-1', 'web-abc-2'].map((name) => ({
      ...object('v1', 'Pod', template().spec, {
        name,
        labels: { ...labels, 'pod-template-hash': 'abc' },
        annotations: {
          ...annotations,
          [`${INJECT}-status`]: 'injected',
          'consul.hashicorp.com/consul-k8s-version': 'v1.9.11',
        },
        ...ownedBy('ReplicaSet', 'web-abc'),
      }),
      status: { phase: 'Pending' },
    }));
    expect(await found(stream(WEB, revision, ...pods))).toEqual(MISSING);
    expect(await found(stream(WEB, ...pods))).toEqual(MISSING);
    expect(await found(stream(...pods))).toEqual(MISSING);
  });

  it('keeps namespaces apart, and knows a Consul name that another one holds', async () => {
    const elsewhere = (text: string) => text.replace('name: web', 'name: web\n  namespace: other');
    expect(await findings(stream(WEB, elsewhere(WEB), elsewhere(WEB_SERVICE)))).toMatchObject([
      { reason: 'ServiceMissing', subject: { namespace: 'default' }, held: 'NameInUse' },
    ]);
  });
});

describe('file and line', () => {
  it('points at the field at fault, or else at the object', async () => {
    expect(await findings(`# hostNetwork: no\n\n${WEB}`)).toMatchObject([{ file: 'app.yaml', line: 3 }]);
    expect(await findings(HOST_WEB)).toMatchObject([{ line: 19 }]);
    expect(await findings(stream(WEB_SERVICE, WEB.replace('"true"', '"yes"')))).toMatchObject([{ line: 22 }]);
  });

  it('is not misled by a longer key, or by a copy of the object in an annotation', async () => {
    const longer = WEB.replace(`${INJECT}: "true"`, `${INJECT}-note: x\n        ${INJECT}: "yes"`);
    expect(await findings(longer)).toMatchObject([{ line: 15 }, { reason: 'AnnotationUnknown', line: 14 }]);
    const copy = HOST_WEB.replace('annotations:', `annotations:\n        applied: '{"hostNetwork":true}'`);
    expect(await findings(copy)).toMatchObject([{ line: 20 }]);
  });

  it('names the faulty one of two definitions, and takes copies for one workload', async () => {
    const { stdout } = await checkPath(folderWith({ 'a.yaml': WEB, 'b.yaml': HOST_WEB }), '.', '-o', 'json');
    expect(JSON.parse(stdout).findings).toMatchObject([{ reason: 'HostNetworkInjected', file: 'b.yaml' }]);
    expect((await findings(stream(WEB, WEB))).map(({ held }) => held)).toEqual([undefined]);
  });
});

describe('flags', () => {
  it('--acls', async () => {
    expect(await found(stream(WEB, WEB_SERVICE), '--acls')).toEqual(['ServiceAccountMismatch Deployment/web']);
    expect(await found(stream(`${WEB}      serviceAccountName: web\n`, WEB_SERVICE), '--acls')).toEqual([]);
    expect(await found(stream(WEB, WEB_SERVICE), '--acls=false')).toEqual([]);
  });

  it('--default-inject', async () => {
    const silent = WEB.replace(INJECT, 'note');
    expect(await found(silent)).toEqual([]);
    expect(await found(silent, '--default-inject')).toEqual(MISSING);
    expect(await found(WEB.replace('"true"', '"false"'), '--default-inject')).toEqual([]);
  });

  it('--default-transparent-proxy, which a label on the Namespace overrides', async () => {
    const off = { name: 'default', labels: { 'consul.hashicorp.com/transparent-proxy': 'false' } };
    expect(await findings(HOST_WEB)).toMatchObject([{ severity: 'error' }]);
    const unredirected = [{ reason: 'ServiceMissing' }, { reason: 'HostNetworkInjected', severity: 'warning' }];
    expect(await findings(HOST_WEB, '--default-transparent-proxy=false')).toMatchObject(unredirected);
    expect(await findings(stream(HOST_WEB, object('v1', 'Namespace', {}, off)))).toMatchObject(unredirected);
  });

  it('--consul-k8s-version', async () => {
    const headless = stream(WEB, `${WEB_SERVICE}  clusterIP: None\n`);
    expect(await found(headless)).toEqual([]);
    expect(await found(headless, '--consul-k8s-version', '1.4.2')).toEqual([]);
    expect(await found(headless, '--consul-k8s-version', '1.4.1')).toEqual(['HeadlessProxyUnsupported Deployment/web']);
  });

  it('-n', async () => {
    const mixed = stream(WEB, WEB_SERVICE.replace('name: web', 'name: web\n  namespace: shop'));
    expect(await found(mixed)).toEqual(MISSING);
    expect(await found(mixed, '-n', 'shop')).toEqual([]);
    expect(await found(WEB, '-n', 'kube-system')).toEqual([]);
    await expect(found(WEB, '-n', 'a,b')).rejects.toThrow('Give only one');
  });
});

describe('silencing', () => {
  const ignoring = (text: string, reasons: string) =>
    text.replace('name: web', `name: web\n  annotations:\n    meshhealth.dev/ignore: ${reasons}`);

  it('drops the named reasons only, from a workload or its template', async () => {
    expect(await found(ignoring(WEB, 'SidecarMissing, ServiceMissing'))).toEqual([]);
    expect(await found(ignoring(WEB, 'SidecarMissing'))).toEqual(MISSING);
    expect(await found(WEB.replace('"true"', '"true"\n        meshhealth.dev/ignore: ServiceMissing'))).toEqual([]);
    expect(await found(ignoring(WEB.replace('"true"', 'true'), 'InvalidAnnotation'))).toEqual(MISSING);
  });

  it('does not turn a refusal into advice to add a Service', async () => {
    expect(await found(ignoring(HOST_WEB, 'HostNetworkInjected'))).toEqual([]);
  });
});

describe('unquoted values', () => {
  it.each([
    ['true', WEB.replace('"true"', 'true'), 14, 'boolean true'],
    ['yes', WEB.replace('"true"', 'yes'), 14, 'boolean true'],
    ['false, outside the mesh', WEB.replace('"true"', 'false'), 14, 'boolean false'],
    ['a port', WEB.replace('"true"', '"true"\n        prometheus.io/port: 9090'), 15, 'number 9090'],
    ['on the workload', WEB.replace('name: web', `name: web\n  annotations:\n    ${INJECT}: true`), 6, 'boolean true'],
  ])('%s', async (_, text, line, words) => {
    expect(await findings(stream(text, WEB_SERVICE))).toMatchObject([
      {
        reason: 'InvalidAnnotation',
        severity: 'error',
        line,
        message: expect.stringContaining(`unquoted, so YAML reads it as the ${words}`),
      },
    ]);
  });

  it('names each one in labels and selectors, which still match', async () => {
    const numbered = stream(WEB, WEB_SERVICE).replaceAll('app: web', 'version: 2');
    expect((await findings(numbered)).map(({ line }) => line)).toEqual([12, 8, 26]);
  });
});
