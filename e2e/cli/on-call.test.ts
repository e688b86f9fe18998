// The chart, as the platform and a team meet it. The scenarios run in order, and build on each other.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import { deployInjector, HOME, INJECTOR } from '../lab/consul-k8s/deployed.ts';
import { documented } from '../lab/docs.ts';
import { daemonSet, deployment, eventually, objectPath, service, serviceAccount } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';

const RBAC = 'rbac.authorization.k8s.io';
const hostNetwork = { spec: { hostNetwork: true } };

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
afterAll(await deployInjector(lab));
const [shop, bank] = await Promise.all([lab.namespace('shop'), lab.namespace('bank')]);
await lab.api.create(service('shop', 'web'));
await lab.api.create(deployment('shop', 'web'));

/** What a command prints, and its exit code. Our own plain words need no shell. A line that is pasted gets one. */
async function run(command: string, variables = {}) {
  const [, words] = /^meshhealth ([\w /-]+)$/.exec(command) ?? [];
  const printed = words
    ? lab.outcomeOf(words, variables)
    : lab.shell(`exec 2>&1\n${command}\necho "exit $?"`, variables);
  const [, text, code] = /^(.*)exit (\d+)\n$/s.exec(await printed)!;
  // A slow command tells of its progress.
  const lines = text
    .trimEnd()
    .split('\n')
    .filter((line) => !/^(reading|checking) .*…$/.test(line));
  return { text: lines.join('\n'), code: Number(code), lines };
}

const until = (command: string, pattern: RegExp, variables = {}) =>
  eventually(`${command} to say ${pattern}`, async () => {
    const outcome = await run(command, variables);
    if (!pattern.test(outcome.text)) throw new Error(outcome.text);
    return outcome;
  });

/** Kubernetes' own role view, in one namespace. The lab runs no controller to aggregate it, so each part is bound. */
async function viewerOf(namespace: string) {
  await lab.api.apply(serviceAccount(namespace, 'dev'));
  for (const { metadata } of await lab.api.list(
    `/apis/${RBAC}/v1/clusterroles?labelSelector=${RBAC}/aggregate-to-view`,
  ))
    await lab.kubectl(
      '-n',
      namespace,
      'create',
      'rolebinding',
      metadata.name,
      `--clusterrole=${metadata.name}`,
      `--serviceaccount=${namespace}:dev`,
    );
  const KUBECONFIG = lab.controlPlane.writeKubeconfig('dev', await lab.api.token(namespace, 'dev'));
  return { KUBECONFIG, CONSUL_HTTP_ADDR: '' };
}

let operator;
let team;

test('with no operator, status says so first and is not green', async () => {
  const { lines, code } = await run('meshhealth status');
  expect([lines[0], lines.at(-1), code]).toEqual([
    expect.stringContaining('is not running'),
    expect.stringContaining('meshhealth check'),
    2,
  ]);
});

test('a sound mesh is green, for the platform and for a team', async () => {
  const release = new Release(lab, 'meshhealth');
  const consul = { addresses: [new URL(lab.consulServer.url).host] };
  await release.install({
    consul,
    admission: { guard: { mode: 'off' } },
    settle: { services: '1s' },
    extraArgs: ['--sweep-interval=1s', '--registration-grace=3s', '--grace=3s'],
  });
  [operator, team] = await Promise.all([release.startOperator(), viewerOf('shop'), shop.waitForRunning()]);
  const [whole, own] = documented('docs/status.md', '')[0].trim().split('\n');
  expect((await until(whole, /^The mesh has no findings/)).code).toBe(0);
  expect((await until(own, /^Namespace shop has no findings/, team)).code).toBe(0);
  expect(await run('meshhealth status -n shpo')).toMatchObject({ code: 2, text: expect.stringContaining('spelling') });
  expect(await run(whole, team)).toMatchObject({ code: 2, text: expect.stringContaining('Add -n NAMESPACE') });
});

test("a team sees its own findings, with Consul's side, and nothing of another's", async () => {
  const explain = 'meshhealth explain deploy/web -n shop';
  await until(explain, /ok +registered +by the operator/, team);
  await lab.api.create(service('bank', 'vault-agent'));
  await lab.api.create(daemonSet('bank', 'vault-agent', hostNetwork));
  for (const { Node, ID } of await lab.consulK8s.entries('shop'))
    await lab.consulServer.put('/v1/catalog/deregister', { Node, ServiceID: ID });
  const whole = await until(
    'meshhealth status',
    /HostNetworkInjected.*bank\/vault-agent.*PodNotRegistered.*shop\/web/s,
  );
  expect([whole.code, whole.lines.at(-1)]).toEqual([1, '  meshhealth explain daemonset/vault-agent -n bank']);

  const own = await until('meshhealth status -n shop', /PodNotRegistered/, team);
  const explained = await run(own.lines.at(-1)!, team);
  expect(explained.lines[0]).toContain('broken at "registered"');
  expect([own.code, explained.code]).toEqual([1, 1]);
  const readable = await run('kubectl get meshsummary cluster -o json; meshhealth status -n shop -o json', team);
  expect(readable.text).toContain('"heartbeat"');
  expect(own.text + explained.text + readable.text).not.toMatch(/bank|vault-agent|HostNetwork/);
  expect(await run('meshhealth status -n bank', team)).toMatchObject({
    code: 2,
    text: expect.not.stringContaining('vault'),
  });
});

test('what clears gets an Event, and a line in both histories', async () => {
  await lab.kubectl('-n', 'shop', 'annotate', 'endpoints', 'web', 'touched=1');
  await shop.waitForEvent('FindingResolved', 'Deployment', 'web');
  await until('meshhealth status', /cleared +PodNotRegistered on shop\/web/);
  expect((await until('meshhealth status -n shop', /no findings.*cleared +PodNotRegistered/s, team)).code).toBe(0);
});

test('a silence is counted, is no cure, and ends by itself', async () => {
  const silence = { reason: 'HostNetworkInjected', namespace: 'bank', why: 'It is being moved.' };
  await operator.patchSpec({ silences: [{ ...silence, until: '2099-01-01' }] });
  expect((await until('meshhealth status', /no findings.*Silenced +1 finding/s)).text).not.toMatch(/cleared +Host/);
  expect(await operator.metric('meshhealth_findings_silenced', { namespace: 'bank' })).toBe(1);
  expect(await lab.check()).toEqual([]);

  await operator.patchSpec({ silences: [{ ...silence, until: new Date(Date.now() + 2000).toISOString() }] });
  await until('meshhealth status', /1 error.*Silenced +0/s);
  expect((await bank.events()).map(({ reason }) => reason)).not.toContain('FindingResolved');
});

test('a date that cannot be read silences nothing, and is reported', async () => {
  await operator.patchSpec({ silences: [{ reason: 'HostNetworkInjected', until: '31/01/2099', why: 'Later.' }] });
  await until('meshhealth status', /1 error.*spec\.silences\.0/s);
  const annotations = { 'meshhealth.dev/ignore': 'HostNetworkInjected', 'meshhealth.dev/ignore-until': 'next week' };
  await lab.api.patch(objectPath(daemonSet('bank', 'vault-agent')), { metadata: { annotations } });
  expect(await lab.check()).toMatchObject([{ message: expect.stringContaining('"next week" is no date') }]);
});

test('the commands of the page on upgrades foresee a step up, and one back', async () => {
  writeFileSync(join(lab.processes.folder, 'values.yaml'), 'connectInject:\n  enabled: true\n');
  const [[up], [back]] = [documented('docs/upgrade.md', 'The day before'), documented('docs/upgrade.md', 'A rollback')];
  const from = (command: string, version: string) =>
    run(`${command.trim()} --consul-k8s-version ${version}`, { CONSUL_HTTP_ADDR: '' });
  const [forward, backward] = await Promise.all([from(up, '0.49.8'), from(back, '1.0.2')]);
  expect(forward).toMatchObject({
    code: 1,
    text: expect.stringMatching(/shop\/web.*server\.replicas defaults to 1 and not 3/s),
  });
  expect(backward).toMatchObject({ code: 1, text: expect.stringContaining('come back with new IDs') });
  expect(forward.text + backward.text).not.toContain('HostNetworkInjected');
});

test('a fault of the whole mesh is shown to the team that it blocks', async () => {
  await lab.kubectl('-n', HOME, 'scale', 'deployment', INJECTOR, '--replicas=0');
  const { code, lines } = await until(
    'meshhealth status -n shop',
    /error +(InjectorDown|ComponentFailing) +the whole mesh/,
    team,
  );
  expect([code, lines.at(-2)]).toEqual([1, expect.stringContaining('Tell whoever runs Consul')]);
});

test('an operator that has stopped is never green', async () => {
  await operator.stop();
  for (const outcome of [await run('meshhealth status'), await run('meshhealth status -n shop', team)])
    expect([outcome.lines[0], outcome.code]).toEqual([expect.stringContaining('is not running: it was stopped'), 2]);
});
