// Config entries, upstreams and intentions, on a real API server and a real Consul. The advice is followed as printed.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { ConfigController, configResource } from '../lab/consul-k8s/config-entries.ts';
import { commandsIn, deployment, eventually, service } from '../lab/index.ts';
import type { Finding } from '../lab/index.ts';
import { startAclServer } from '../lab/consul/logins.ts';
import { useLab } from '../lab/shared.ts';

const GRACE = ['--grace', '2s'];
const OURS = /^(Config|Upstream)/;

let files = 0;

const unchecked = async (): Promise<string[]> =>
  ((await operator.status()) as { unchecked?: { reason: string }[] }).unchecked?.map(({ reason }) => reason) ?? [];

const lab = await useLab({ consulK8s: true, standIn: true });
const operator = await lab.startOperator({ args: [...GRACE, '--service-settle', '1s'] });
// The CRDs come after the operator, which has to notice.
await eventually('config entries to be unchecked', async () => (await unchecked()).includes('ConfigNotSynced'));
const controller = new ConfigController(lab.api, lab.consulServer);
await controller.start();
afterAll(() => controller.stop());

function written(objects: object[]): string {
  const file = join(lab.processes.folder, `objects-${++files}.json`);
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
  return file;
}

async function apply(...objects: object[]) {
  for (const object of objects) await lab.api.apply(object);
}

async function check(flags: string, variables?: Record<string, string>) {
  const result = JSON.parse((await lab.meshhealth(`check -o json ${flags}`, variables)).stdout);
  const findings: Finding[] = result.findings.filter(({ reason }: Finding) => OURS.test(reason));
  return { ...result, findings };
}

/** The operator's one finding in a namespace, once `check` has the same. A write by the controller restarts its grace. */
function agreed(namespace: string, reason: string): Promise<Finding> {
  return eventually(`check to agree on ${reason}`, async () => {
    const finding = await operator.waitForFinding({ namespace, reason });
    const { findings } = await check(`${GRACE.join(' ')} --consul-address ${lab.consulServer.url}`);
    const here = findings.filter(({ subject }: Finding) => subject.namespace === namespace);
    expect(here).toMatchObject([{ reason, subject: finding.subject, message: finding.message }]);
    return finding;
  });
}

const inFiles = async (...objects: object[]) =>
  (await check(`-f ${written(objects)}`)).findings.map(({ reason }: Finding) => reason);
const manifestIn = ({ advice }: Finding): object => JSON.parse(/by applying this: (.*)/.exec(advice)?.[1] ?? '');
const follow = ({ advice }: Finding, index = 0) => lab.shell(commandsIn(advice)[index] ?? 'false');

function app(namespace: string, name: string, upstreams?: string, replicas = 1): object[] {
  const consul = upstreams ? { 'connect-service-upstreams': upstreams } : {};
  return [service(namespace, name), deployment(namespace, name, { consul, replicas })];
}

describe.concurrent('config entries', () => {
  test('an entry that was written by hand is adopted', async () => {
    await lab.namespace('adopt');
    await lab.consulServer.put('/v1/config', { Kind: 'service-defaults', Name: 'handmade', Protocol: 'grpc' });
    await apply(configResource('ServiceDefaults', 'adopt', 'handmade', { protocol: 'http' }));
    const finding = await agreed('adopt', 'ConfigNotSynced');
    expect(finding.message).toContain('written by hand or by another tool');
    const { Protocol: protocol } = JSON.parse(await follow(finding));
    await apply(configResource('ServiceDefaults', 'adopt', 'handmade', { protocol }));
    await follow(finding, 1);
    await operator.waitForNoFinding({ namespace: 'adopt' });
    await follow(finding, 2);
    expect(await lab.kubectl('get', 'servicedefaults', '-n', 'adopt', '-o', 'json')).not.toContain('migrate-entry');
    expect(await unchecked()).not.toContain('ConfigNotSynced');
  });

  test('a router lacks a protocol, and then holds up the deletion of the entry that gives it one', async () => {
    await lab.namespace('route');
    const router = configResource('ServiceRouter', 'route', 'routed');
    await apply(router);
    const conflict = await agreed('route', 'ConfigConflict');
    expect(conflict.message).toContain('the protocol of "routed" is "tcp"');
    const tcp = configResource('ServiceDefaults', 'route', 'routed', { protocol: 'tcp' });
    expect(await inFiles(router, tcp)).toEqual(['ConfigConflict']);
    await apply(manifestIn(conflict));
    await operator.waitForNoFinding({ namespace: 'route' });

    await lab.kubectl('-n', 'route', 'delete', 'servicedefaults', 'routed', '--wait=false');
    const stuck = await agreed('route', 'ConfigStuckDeleting');
    expect(stuck.message).toContain('needed by ServiceRouter route/routed');
    await follow(stuck);
    await operator.waitForNoFinding({ namespace: 'route' });
    expect(await lab.consulServer.get('/v1/config/service-router')).toEqual([]);
  });

  test('two namespaces claim one entry', async () => {
    await Promise.all([lab.namespace('claim-a'), lab.namespace('claim-b')]);
    await apply(configResource('ServiceDefaults', 'claim-a', 'twice', { protocol: 'http' }));
    await apply(configResource('ServiceDefaults', 'claim-b', 'twice', { protocol: 'grpc' }));
    const finding = await agreed('claim-b', 'ConfigConflict');
    expect(finding.message).toContain('ServiceDefaults claim-a/twice');
    for (const index of [0, 1]) await follow(finding, index);
    await operator.waitForNoFinding({ namespace: 'claim-b' });
    const read = () => lab.consulServer.get<{ Protocol: string }>('/v1/config/service-defaults/twice');
    await eventually('the first to be in force', async () => (await read()).Protocol === 'http');
  });
});

describe.concurrent('upstreams', () => {
  test('a misspelt name is found among its look-alikes', async () => {
    await lab.namespace('typo');
    await lab.consulServer.put('/v1/config', {
      Kind: 'service-resolver',
      Name: 'alias',
      Redirect: { Service: 'sound' },
    });
    const asleep = deployment('typo', 'asleep', { consul: { 'connect-service': 'renamed' }, replicas: 0 });
    const quiet = 'alias:1,idle:2,renamed:3,far:4:dc2,far.svc.east.peer:5,prepared_query:near:6';
    await apply(...app('typo', 'sound'), ...app('typo', 'idle', '', 0), asleep);
    await apply(...app('typo', 'caller', `${quiet},suond:1234:dc1`));
    await eventually('the suggestion', async () =>
      (await operator.findings({ namespace: 'typo' })).some(({ message }) => message.includes('Did you mean')),
    );
    const finding = await agreed('typo', 'UpstreamUnknown');
    expect(finding.message).toBe(
      'Its upstream "suond" is neither a mesh service nor a virtual one, so calls to it fail. Did you mean "sound"?',
    );
    await follow(finding);
    await operator.waitForNoFinding({ namespace: 'typo', reason: 'UpstreamUnknown' });
  });

  test('a wildcard denies one caller, and an exact intention outranks it for another', async () => {
    await lab.namespace('deny');
    const sources = [
      { name: '*', action: 'deny' },
      { name: 'friend', action: 'allow' },
    ];
    const objects = [
      configResource('ServiceIntentions', 'deny', 'guard', { destination: { name: 'vault' }, sources }),
      ...app('deny', 'vault'),
      ...app('deny', 'friend', 'vault:1'),
      ...app('deny', 'stranger', 'vault.svc:1'),
    ];
    await apply(...objects);
    const finding = await agreed('deny', 'UpstreamDenied');
    expect(finding.message).toBe(
      '"stranger" may not call its upstream "vault": the intention * => vault (deny) says so.',
    );
    expect(await inFiles(...objects)).toEqual(['UpstreamDenied']);
    await follow(finding);
    await operator.waitForNoFinding({ namespace: 'deny', reason: 'UpstreamDenied' });
  });

  test('under default deny, only a token that may read intentions gives a verdict', async () => {
    const [server, namespace] = await Promise.all([startAclServer(lab.consul), lab.namespace('acl')]);
    await apply(...app('acl', 'store'), ...app('acl', 'buyer', 'store:1'));
    const proxy = { Kind: 'connect-proxy', Service: 'any-name', Port: 1, Proxy: { DestinationServiceName: 'store' } };
    for (const Service of [{ Service: 'store' }, proxy]) {
      await server.put('/v1/catalog/register', { Node: 'outside', Address: '192.0.2.1', Service });
    }
    await namespace.waitForRunning('', 2);
    const checkWith = async (intentions: string) => {
      const Rules = `node_prefix "" { policy = "read" }\nservice_prefix "" { policy = "read"\nintentions = "${intentions}" }`;
      const policy = await server.put<{ ID: string }>('/v1/acl/policy', { Name: `policy-${++files}`, Rules });
      const token = await server.put<{ SecretID: string }>('/v1/acl/token', { Policies: [{ ID: policy.ID }] });
      return check(`-n acl --grace 1s --consul-address ${server.url}`, { CONSUL_HTTP_TOKEN: token.SecretID });
    };
    const finding = await eventually('a denial', async () => (await checkWith('read')).findings[0]);
    expect(finding.message).toContain('no intention allows it, and the default is to deny');
    const blind = await checkWith('deny');
    expect(blind.findings).toEqual([]);
    expect(blind.unchecked).toContainEqual({
      reason: 'UpstreamDenied',
      why: expect.stringContaining('intentions:read'),
    });

    await server.cli('intention', 'create', 'buyer', '*');
    expect((await checkWith('read')).findings).toEqual([]);
  });
});
