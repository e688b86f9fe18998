// check --upgrade-to, on files and on a cluster in memory.
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { upgradeOfCluster } from '../../src/cli/check/upgrade/index.ts';
import { parseTarget } from '../../src/cli/check/upgrade/target.ts';
import { CHANGES, LINES } from '../../src/consul-k8s/changes.ts';
import { lineOf, predates, versionOf } from '../../src/consul-k8s/releases.ts';
import { readValues } from '../../src/manifests/consul-values.ts';
import { checkPath, checkRepository, folderWith, HOST_WEB, stream, WEB, WEB_SERVICE } from '../support/check.ts';
import { inMesh, member } from '../support/mesh.ts';
import { C, deployment, pod, service, workload } from '../support/objects.ts';

const SOUND = stream(WEB, WEB_SERVICE);
const KEPT = { server: { replicas: 3 }, client: { enabled: true }, connectInject: { enabled: true } };
const named = ({ findings }) =>
  findings.map(({ severity, reason, subject, release }) => [severity, reason, subject.name, release].join(' ').trim());

/** `values` is an object, or the text of a file. */
async function step(manifests, from, to, values?, ...more) {
  const text = typeof values === 'object' && !Buffer.isBuffer(values) ? dump(values) : values;
  const folder = folderWith({ 'app.yaml': manifests, 'values.yaml': text ?? '' });
  const flags = ['-o', 'json', '--upgrade-to', to, ...(from ? ['--consul-k8s-version', from] : []), ...more];
  if (text !== undefined) flags.push('--consul-values', join(folder, 'values.yaml'));
  const { code, stdout, stderr } = await checkPath(folder, 'app.yaml', ...flags);
  return { code, stderr, ...(stdout && JSON.parse(stdout)) };
}

describe('a workload', () => {
  const withDns = stream(`${WEB}      dnsConfig: {searches: [example.com]}\n`, WEB_SERVICE);
  const inNamespace = (name) => SOUND.replaceAll('  name: web\nspec', `  name: web\n  namespace: ${name}\nspec`);
  const headless = stream(WEB, `${WEB_SERVICE}  clusterIP: None\n`);
  const noDns = { ...KEPT, dns: { enableRedirection: false } };
  const noProxy = { connectInject: { transparentProxy: { defaultEnabled: false } } };

  test.for([
    ['with no Service', WEB, '0.25.0', '0.33', {}, ['error ServiceMissing web 0.26.0']],
    ['with no Service, where it needs none yet', WEB, '0.24.0', '0.25', {}, []],
    ['that lacks its Service already', WEB, '0.26.0', '0.33', {}, []],
    ['on hostNetwork', stream(HOST_WEB, WEB_SERVICE), '0.25.0', '0.26', {}, ['error HostNetworkInjected web 0.26.0']],
    ['on hostNetwork, with redirection off', stream(HOST_WEB, WEB_SERVICE), '0.25.0', '0.26', noProxy, []],
    ['on hostNetwork, whose error eases', stream(HOST_WEB, WEB_SERVICE), '0.26.0', '0.25', {}, []],
    ['with a dnsConfig', withDns, '0.49.8', '1.1', KEPT, ['error PodsRefused web 1.0.0']],
    ['with a dnsConfig, with DNS left alone', withDns, '0.49.8', '1.1', noDns, []],
    [
      'that opts out of DNS',
      withDns.replace('"true"', `"true"\n        ${C}consul-dns: "false"`),
      '1.2.9',
      '1.1.1',
      {},
      ['error PodsRefused web 1.1.2'],
    ],
    ['in gmp-system', inNamespace('gmp-system'), '1.4.6', '1.6', {}, ['warning SidecarMissing web 1.5.4']],
    ['with a headless Service', headless, '1.5.0', '1.3.4', {}, ['warning HeadlessProxyUnsupported web 1.4.2']],
  ])('%s', async ([, manifests, from, to, values, expected]) => {
    expect(named(await step(manifests, from, to, values))).toEqual(expected);
  });

  test('is named with its line, the release and what to do first', async () => {
    const { code, findings } = await step(WEB, '0.25', '0.33');
    expect(code).toBe(1);
    expect(findings).toMatchObject([{ file: 'app.yaml', line: 1, advice: expect.stringContaining('Add a Service') }]);
    expect(findings[0].message).toMatch(/^From consul-k8s 0\.26\.0: No Service/);
  });

  test('that is sound gives nothing, over any patch release', async () => {
    for (const { last } of LINES) {
      const result = await step(SOUND, last.replace(/\d+$/, '0'), last, KEPT);
      expect([last, result.code, result.findings]).toEqual([last, 0, []]);
    }
  });
});

describe('the step', () => {
  const route = { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'GRPCRoute', metadata: { name: 'rpc' } };
  const image = (name) => ({ global: { image: name } });
  const gateways = {
    ...KEPT,
    meshGateway: { enabled: true },
    ingressGateways: { enabled: true, defaults: { replicas: 2 } },
  };

  test.for([
    ['keeps what is set', '0.49.8', '1.0', KEPT, []],
    ['leaves one server', '0.49.8', '1.0', { ...KEPT, server: {} }, ['error server.replicas']],
    ['has no servers to lose', '0.49.8', '1.0', { ...KEPT, server: { enabled: false } }, []],
    ['removes the agents', '0.49.8', '1.0', { ...KEPT, client: {} }, ['error 1.0.0']],
    ['halves a gateway', '0.49.8', '1.0', gateways, ['warning meshGateway.replicas']],
    ['drops a value', '0.49.8', '1.0', { ...KEPT, controller: { enabled: true } }, ['warning controller']],
    ['refuses a value', '1.4', '1.5.0', { apiGateway: { enabled: false } }, ['error apiGateway']],
    ['has passed that already', '1.5.3', '1.6', { apiGateway: { enabled: false } }, []],
    ['jumps two lines', '1.2', '1.4', {}, []],
    ['jumps three', '1.2', '1.5', {}, ['error 1.5.9']],
    ['jumps three back', '1.5', '1.2', {}, ['error 1.2.9']],
    ['counts lines of Consul, not of the chart', '1.6', '1.9', {}, []],
    ['keeps an old Consul', '1.2', '1.4', image('hashicorp/consul:1.16.6'), ['warning global.image']],
    ['keeps one that is too old', '0.49.8', '1.0', { ...KEPT, ...image('r:5000/consul:1.13') }, ['error global.image']],
    ['keeps a Consul that it goes with', '1.6', '1.7', image('hashicorp/consul:1.20.2'), []],
    ['keeps its own image', '1.8', '1.9', { global: { imageK8S: 'consul-k8s:1.8.3' } }, ['error global.imageK8S']],
    ['brings agents back', '1.0', '0.49', KEPT, ['error client.enabled']],
    ['brings them back with their IDs', '1.0', '0.49', { ...KEPT, client: { dataDirectoryHostPath: '/c' } }, []],
    ['leaves Pods no agent', '1.0', '0.49', { ...KEPT, client: { enabled: false } }, ['error client.enabled']],
    [
      'takes the injector away',
      '1.0',
      '0.49',
      { ...KEPT, connectInject: {} },
      ['error client.enabled', 'error connectInject.enabled'],
    ],
  ])('%s', async ([, from, to, values, expected]) => {
    const found = named(await step(SOUND, from, to, values));
    expect(found.map((each) => each.replace(' UpgradeUnsupported', ''))).toEqual(expected);
  });

  test('names the routes that Helm would delete, unless the chart does not own their CRD', async () => {
    const { findings } = await step(stream(SOUND, route), '1.8.13', '1.8.14');
    expect(findings).toMatchObject([{ severity: 'error', message: expect.stringContaining('GRPCRoute rpc') }]);
    const unowned = { connectInject: { apiGateway: { manageExternalCRDs: false } } };
    expect((await step(stream(SOUND, route), '1.8.13', '1.8.14', unowned)).findings).toEqual([]);
  });

  test.for([
    ['1.1', '1.2', 'GatewayClass', { controllerName: 'example.com/other' }, 'another owner'],
    ['1.1', '1.2', 'GatewayClass', { controllerName: `${C}gateway-controller` }, undefined],
    ['1.2', '1.1', 'Gateway', { gatewayClassName: 'consul' }, "Nothing registers an API gateway's Pods"],
    ['1.2', '1.1', 'Gateway', { gatewayClassName: 'other' }, 'Helm deletes'],
  ])('from %s to %s meets a %s with %j', async ([from, to, kind, spec, words]) => {
    const { findings } = await step(stream(SOUND, { ...route, kind, spec }), from, to, {});
    expect(findings).toMatchObject(words ? [{ severity: 'error', message: expect.stringContaining(words) }] : []);
  });

  test('back tells of what only a person can find', async () => {
    expect((await step(SOUND, '1.2.9', '1.1.1', {})).notes.join()).toMatch(/older CRDs drop.*multi-port.*20600/);
  });

  test('with no values, still tells of the servers', async () => {
    expect((await step(SOUND, '0.49.8', '1.0')).notes.join()).toContain('server.replicas defaults to 1 and not 3');
  });

  test('says where to stop on the way, and what it could not check', async () => {
    const { findings, notes } = await step(SOUND, '1.2', '1.9.40');
    expect(findings[0].advice).toBe('First go to consul-k8s 1.4.10, with Consul 1.18.');
    expect(notes.join('\n')).toMatch(/Add --consul-values[^]*up to 1\.9\.11/);
  });
});

describe('the values', () => {
  const ONE = 'server:\n  storage: 1Gi\nclient:\n  enabled: true\n';

  test.for([
    ['as they are', ONE, 1],
    ['from helm get values', `USER-SUPPLIED VALUES:\n${ONE}`, 2],
    ['in an umbrella chart', `other: {}\nconsul:\n${ONE.replaceAll(/^(?=.)/gm, '  ')}`, 3],
    ['from Windows', Buffer.from(`\uFEFF${ONE.replaceAll('\n', '\r\n')}`, 'utf16le'), 1],
    ['with a null', ONE.replace('storage: 1Gi', 'replicas: null'), 2],
  ])('are read %s', async ([, text, line]) => {
    const { findings } = await step(SOUND, '0.49.8', '1.0', text);
    expect(findings).toMatchObject([{ subject: { name: 'server.replicas' }, file: 'values.yaml', line }]);
    expect(findings[0].advice).toContain('server.replicas: 3');
  });

  test('of a later file win', () => {
    const folder = folderWith({ a: 'server: {replicas: 3, storage: 1Gi}', b: 'server: {replicas: 5}', c: '' });
    const { values } = readValues(['a', 'b', 'c'].map((name) => join(folder, name)));
    expect([values('server.replicas'), values('server.storage')]).toEqual([5, '1Gi']);
  });

  test.for([
    [WEB, "not values of Consul's chart"],
    ['- server', "not values of Consul's chart"],
    ['server:\n\treplicas: 3', 'values.yaml:2'],
  ])('%j are refused', async ([text, cause]) => {
    expect(await step(SOUND, '0.49.8', '1.0', text)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  });
});

describe('a version', () => {
  test.for(['1.9', 'v1.9', 'V1.9.11', ' 1.9.x', '1.9.11-rc1'])('may be written as %j', (text) => {
    expect(parseTarget(text)).toEqual([1, 9, 11]);
  });

  test.for([
    ['1.22.1', 'is a version of Consul. Give that of consul-k8s and its chart: 1.9 ships'],
    ['1.10', 'is a version of Consul'],
    ['0.32', 'the chart had numbers of its own'],
    ['2.1', 'nothing of 2.1'],
    ['latest', 'such as 1.9'],
  ])('%j is refused', ([text, cause]) => {
    expect(() => parseTarget(text)).toThrow(cause);
  });

  test('to start from is asked for, where files would otherwise seem safe', async () => {
    expect(await step(WEB, undefined, '1.9')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/--consul-k8s-v/),
    });
    expect(await step(WEB, '1.16.4', '1.9')).toMatchObject({ code: 2, stderr: expect.stringMatching(/of Consul/) });
    expect((await step(SOUND, undefined, '2.0')).notes[0]).toContain('1.9.11 is assumed');
  });

  test('that YAML reads as a number is refused', async () => {
    const { code, stderr } = await checkRepository({ 'app.yaml': SOUND, '.meshhealth.yaml': 'upgrade-to: 0.40' });
    expect([code, stderr]).toEqual([2, expect.stringContaining('Put it in quotes')]);
  });

  test('of each change is a known release, in order', () => {
    for (const { since } of Object.values(CHANGES)) {
      const versions = since.map(versionOf);
      expect(versions.filter((each) => predates(versionOf(lineOf(each)!.last), each))).toEqual([]);
      expect(versions.filter((each, index) => index > 0 && !predates(versions[index - 1], each))).toEqual([]);
    }
  });
});

describe('a cluster', () => {
  const PORTLESS = { spec: { ports: [] } };
  const early = { state: 'running', version: '', selfRegistering: true, redirect: false };
  const component = (kind, role, replicas) => {
    const labels = { app: 'consul', component: role };
    const [own] = workload(kind, `consul-${role}`, {
      namespace: 'consul',
      labels,
      consul: { 'connect-inject': 'false' },
    });
    return {
      ...own,
      metadata: { ...own.metadata, labels },
      spec: { ...own.spec, replicas },
      status: { desiredNumberScheduled: replicas },
    };
  };
  const live = (part, to, values?) => {
    const given = values && readValues([join(folderWith({ values: dump(values) }), 'values')]);
    return inMesh([{ hasConsul: false, flags: '-acl-auth-method=', ...part }], (check) =>
      upgradeOfCluster(check, { to: parseTarget(to), given }),
    );
  };
  const sound = [...deployment('web', { state: 'running' }), service('web', { app: 'web' }, PORTLESS)];

  test('has each workload created anew, whatever makes its Pods', async () => {
    const objects = [
      ...deployment('idle', { replicas: 0 }),
      ...workload('Rollout', 'canary', early),
      ...workload('Job', 'import', early),
      ...workload('DaemonSet', 'logs', { ...early, spec: { hostNetwork: true } }),
      pod('bare', early),
      ...deployment('web', early),
      service('web', { app: 'web' }),
    ];
    const result = await live({ installed: '0.25.0', objects }, '0.26');
    expect(named(result).filter((each) => each.startsWith('error'))).toEqual([
      ...['idle', 'import', 'bare', 'canary'].map((name) => `error ServiceMissing ${name} 0.26.0`),
      'error HostNetworkInjected logs 0.26.0',
    ]);
    expect(result.findings[0].file).toBeUndefined();
  });

  test('judges a Pod as it was before the webhook', async () => {
    const original = JSON.stringify(pod('bare', { injected: false }));
    const injected = pod('bare', { annotations: { [`${C}original-pod`]: original }, spec: { dnsConfig: {} } });
    const objects = [injected, service('bare', { app: 'bare' }, PORTLESS)];
    const { findings, notes } = await live({ installed: '1.8.0', objects }, '1.9', {
      dns: { enableRedirection: true },
    });
    expect([findings, notes.filter((note) => note.startsWith('Left out'))]).toEqual([[], []]);
  });

  test('blames the values for what they change', async () => {
    const objects = workload('DaemonSet', 'logs', { spec: { hostNetwork: true } });
    const flags = '-default-enable-transparent-proxy=false';
    expect((await live({ objects, flags }, '1.9')).findings).toEqual([]);
    expect((await live({ objects, flags }, '1.9', { server: {} })).findings).toMatchObject([
      { reason: 'HostNetworkInjected', message: expect.stringMatching(/^With the values that you gave/) },
    ]);
  });

  test('warns of the defaults that it seems to rest on', async () => {
    const release = (servers) => [component('StatefulSet', 'server', servers), component('DaemonSet', 'client', 2)];
    const found = async (servers) =>
      named(await live({ installed: '0.49.8', objects: [...sound, ...release(servers)] }, '1.0'));
    expect(await found(3)).toEqual(['warning UpgradeUnsupported 1.0.0', 'warning UpgradeUnsupported server.replicas']);
    expect(await found(5)).toEqual(['warning UpgradeUnsupported 1.0.0']);
  });

  test('names the catalog nodes that a rollback would leave out of date', async () => {
    const nodes = [{ Node: 'worker-1', ID: 'old', Address: '192.0.2.50', Meta: { 'consul-network-segment': '' } }];
    const part = {
      installed: '1.0.2',
      kubernetes: 'v1.24.0',
      objects: sound,
      nodes,
      members: [member('worker-1', '192.0.2.50', { Status: 4 })],
    };
    const { findings } = await live({ ...part, hasConsul: true }, '0.49', KEPT);
    expect(findings).toMatchObject([{ message: expect.stringMatching(/new IDs.*still has worker-1 .*shop\/web/) }]);
    const running = {
      ...part,
      objects: [...sound, component('DaemonSet', 'client', 2), component('StatefulSet', 'server', 3)],
    };
    expect((await live(running, '0.49', KEPT)).findings).toEqual([]);
  });

  test.for([
    ['v1.21.3', '1.0.0', '1.1', ['error UpgradeUnsupported 1.21']],
    ['v1.27.9-eks-1', '1.6.0', '1.8', ['warning UpgradeUnsupported 1.27']],
    ['v1.35.0', '1.7.0', '1.9', []],
    ['v1.20.0', '0.25.0', '0.26', []],
  ])('on Kubernetes %s, from %s to %s', async ([kubernetes, installed, to, expected]) => {
    expect(named(await live({ kubernetes, installed, objects: sound }, to))).toEqual(expected);
  });

  test('goes by the Consul that runs', async () => {
    const part = { installed: '1.4.0', objects: sound, hasConsul: true, serverTags: { build: '1.15.4:abc' } };
    expect((await live(part, '1.5')).findings[0].message).toContain('from 1.15 to 1.19');
    const enterprise = { global: { image: 'hashicorp/consul-enterprise:1.18.2-ent' } };
    expect((await live(part, '1.4', enterprise)).findings).toEqual([]);
    expect(named(await live(part, '1.4', { global: { image: 'consul:1.18.2' } }))).toHaveLength(1);
  });

  test('is never safe for what could not be read', async () => {
    expect((await live({ objects: sound, forbidden: ['cronjobs'] }, '2.0')).unseen).toEqual([
      expect.stringContaining('cronjobs'),
    ]);
    await expect(live({ installed: 'latest' }, '2.0')).rejects.toThrow('Add --consul-k8s-version');
  });
});
