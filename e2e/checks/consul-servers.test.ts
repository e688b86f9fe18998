// Each scenario has a Consul and an operator of its own.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { nodeId, startClient } from '../lab/consul/catalog.ts';
import { chart } from '../lab/chart.ts';
import type { ConsulAgent } from '../lab/consul/agent.ts';
import { documented } from '../lab/docs.ts';
import { expired } from '../lab/expired.ts';
import { commandsIn, eventually, type Finding, pod, serviceAccount } from '../lab/index.ts';
import { createLoginMethod, startAclServer } from '../lab/consul/logins.ts';
import { runMeshhealth } from '../lab/warm.ts';
import { tool } from '../lab/processes.ts';
import { startPrometheus } from '../lab/prometheus.ts';
import { shippedPolicy } from '../lab/consul/secured.ts';
import { startServers } from '../lab/consul/servers.ts';
import { useLab } from '../lab/shared.ts';

const PATIENCE = { timeoutMs: 90_000 };

const lab = await useLab();

/** An operator, and `check` with the same view of Consul. */
async function watch(name: string, consulAddress: string, env: Record<string, string> = {}) {
  const args = ['--grace', '1s'];
  const operator = await lab.startOperator({ name, consulAddress, env, args: [...args, '--repair', 'none'] });
  const check = async (reason: string): Promise<Finding[]> => {
    const where = ['--kubeconfig', lab.controlPlane.kubeconfig, '--consul-address', consulAddress];
    const words = ['check', '-o', 'json', ...where, ...args];
    const { stdout } = await runMeshhealth(lab.processes, words, { env });
    return JSON.parse(stdout).findings.filter((finding: Finding) => finding.reason === reason);
  };
  /** Waits for a finding that says this, and has `check` agree. */
  const opens = async (reason: string, words: string): Promise<Finding> => {
    const probe = async () => {
      const all = await operator.findings({ reason });
      const found = all.find(({ message, held }) => message.includes(words) && held !== 'Settling');
      if (!found) throw new Error(JSON.stringify(await operator.status()));
      return found;
    };
    const found = await eventually(`${reason} to say ${words}`, probe, PATIENCE);
    const same = { subject: found.subject, severity: found.severity, message: expect.stringContaining(words) };
    expect(await check(reason)).toContainEqual(expect.objectContaining(same));
    return found;
  };
  const closes = async (reason: string): Promise<void> => {
    await eventually('every source', async () => (await operator.condition('Ready')) === 'True', PATIENCE);
    await operator.waitForNoFinding({ reason }, PATIENCE);
    expect(await check(reason)).toEqual([]);
  };
  return { operator, opens, closes };
}

function paste(command: string, { url, token }: ConsulAgent): Promise<string> {
  return lab.shell(command, { CONSUL_HTTP_ADDR: url, CONSUL_HTTP_TOKEN: token });
}

async function tokenWith(server: ConsulAgent, Rules: string): Promise<{ SecretID: string; policy: string }> {
  const Name = randomUUID();
  const { ID } = await server.put<{ ID: string }>('/v1/acl/policy', { Name, Rules });
  const { SecretID } = await server.put<{ SecretID: string }>('/v1/acl/token', { Policies: [{ ID }] });
  return { SecretID, policy: ID };
}

describe.concurrent("Consul's own faults", () => {
  test('three servers lose one and then two, under the shipped policy, and that pages once', async () => {
    const token = randomUUID();
    const acl = { enabled: true, default_policy: 'deny', tokens: { master: token, agent: token } };
    const servers = await startServers(lab, { token, config: { acl } });
    const [survivor, second, third] = servers.agents;
    const { SecretID } = await eventually('the ACL system', () => tokenWith(survivor, shippedPolicy('observer')));
    const { operator, opens, closes } = await watch('quorum', servers.address, { CONSUL_HTTP_TOKEN: SecretID });
    const { groups } = load(readFileSync(join(chart, 'files/alerts.yaml'), 'utf8'));
    const prometheus = await startPrometheus(lab, {
      groups,
      jobs: { meshhealth: [operator.metricsUrl] },
      speedUp: 400,
    });
    await closes('QuorumAtRisk');

    await third.kill();
    await opens('QuorumAtRisk', `"server-2" at ${third.address}:8300 has failed`);
    await prometheus.waitForFiring('MeshHealthConsulAtRisk', { reason: 'QuorumAtRisk', severity: 'warning' });
    await operator.waitForNoFinding({ reason: 'MemberFailed' });

    await second.kill();
    const { advice } = await opens('ConsulNoLeader', `answers at ${survivor.address}:8500, and has no leader`);
    expect(await operator.condition('Healthy')).toBe('False');
    expect(await operator.findings({ namespace: undefined })).toMatchObject([{ reason: 'ConsulNoLeader' }]);
    await prometheus.waitForFiring('MeshHealthConsulNoLeader');
    expect(await prometheus.values('meshhealth_source_up{source="members"}')).toEqual([0]);
    expect(await prometheus.alerts({ severity: 'critical' })).toHaveLength(1);

    const [peers, pods] = commandsIn(advice);
    for (const { address } of servers.agents) expect(await paste(peers, survivor)).toContain(`${address}:8300`);
    await paste(pods, survivor);
    await Promise.all([servers.restart(1), servers.restart(2)]);
    await closes('ConsulNoLeader');
    await closes('QuorumAtRisk');
  });

  test('three servers of which one leaves, and then another, stay at risk', async () => {
    const servers = await startServers(lab);
    const { opens } = await watch('leaving', servers.agents[0].url);
    await servers.agents[2].stop();
    await opens('QuorumAtRisk', 'Raft is 1 voter short');
    await servers.agents[1].stop();
    await opens('QuorumAtRisk', 'Raft is 2 voters short');
  });

  test("the runbook's peers.json is taken, and a stale peer in it counts until it is removed", async () => {
    const servers = await startServers(lab, { config: { autopilot: { cleanup_dead_servers: false } } });
    const stale = `${lab.addresses.next()}:8300`;
    const peers = await Promise.all(servers.agents.map(async (each) => `${await nodeId(each)}=${each.address}:8300`));
    const PEERS = [...peers, `${randomUUID()}=${stale}`].join(' ');
    await Promise.all(servers.agents.map((agent) => agent.kill()));
    const [recipe] = documented('docs/runbooks.md', 'MeshHealthConsulNoLeader > Mitigation');
    for (const { dataDir } of servers.agents) await lab.shell(recipe, { PEERS, DATA_DIR: dataDir });
    await Promise.all([0, 1, 2].map((index) => servers.restart(index)));

    const { opens, closes } = await watch('stale', servers.address);
    const { advice } = await opens('QuorumAtRisk', `3 of its 4 voters, and cannot lose another: ${stale} is a stale`);
    await paste(commandsIn(advice)[0], servers.agents[0]);
    await closes('QuorumAtRisk');
  });

  test('killed clients are one finding, until they are made to leave', async () => {
    // With Connect off there is no root to read, which must not count as a failing source.
    const server = await lab.consul.startServer({ config: { connect: { enabled: false } } });
    const clients = await Promise.all(['a', 'b', 'polite'].map((name) => startClient(lab.consul, server, name)));
    const { operator, opens, closes } = await watch('members', server.url);
    await clients[2].stop();
    await Promise.all(clients.map((client) => client.kill()));
    const { advice } = await opens('MemberFailed', '2 members as failed: "a" at');
    expect(await operator.findings({ namespace: undefined })).toHaveLength(1);
    const [list, leave] = commandsIn(advice);
    expect(await paste(list, server)).toContain(clients[1].address);
    await paste(leave, server);
    await closes('MemberFailed');
  });

  test('a certificate and a root near their end, and a certificate that has expired and blinds us', async () => {
    const folder = mkdtempSync(join(lab.processes.folder, 'tls-'));
    const file = (name: string) => join(folder, name);
    const tls = (words: string) => lab.shell(`cd ${folder} && ${tool('consul')} tls ${words}`);
    await tls('ca create');
    await tls('ca create -domain mesh -days 9');
    for (const days of [9, 365, 365]) await tls(`cert create -server -days ${days}`);
    const read = (name: string) => readFileSync(file(name), 'utf8');
    const expire = (name: string) => writeFileSync(file(name), expired(read(name), read('consul-agent-ca-key.pem')));
    expire('dc1-server-consul-1.pem');
    const serving = (index: number) => ({
      cert_file: file(`dc1-server-consul-${index}.pem`),
      key_file: file(`dc1-server-consul-${index}-key.pem`),
    });
    const [root_cert, private_key] = ['', '-key'].map((end) => read(`mesh-agent-ca${end}.pem`));
    const connect = { enabled: true, ca_config: { root_cert, private_key } };
    const config = { ports: { https: 8501 }, ca_file: file('consul-agent-ca.pem'), connect };
    let server = await lab.consul.startServer({ config: { ...config, ...serving(0) } });
    const env = { CONSUL_CACERT: config.ca_file, CONSUL_TLS_SERVER_NAME: 'server.dc1.consul' };
    const { operator, opens, closes } = await watch('tls', `https://${server.address}:8501`, env);

    const seen = `"server.dc1.consul", seen at ${server.address}:8501,`;
    expect(await opens('CertificateExpiring', `${seen} expires`)).toMatchObject({ severity: 'warning' });
    const { advice } = await opens('CertificateExpiring', "The Connect CA's root");
    const settings = JSON.parse(await paste(commandsIn(advice)[0], server));
    const renewed = { ...settings, Config: { ...settings.Config, RootCert: '', PrivateKey: '' } };
    writeFileSync(file('ca.json'), JSON.stringify(renewed));
    await server.cli('connect', 'ca', 'set-config', '-config-file', file('ca.json'));
    await operator.waitForNoFinding({ name: 'connect-ca' });

    server = await server.restart({ config: { ...config, ...serving(1) } });
    expect(await opens('CertificateExpiring', `${seen} expired`)).toMatchObject({ severity: 'error' });
    await eventually('blindness', async () => JSON.stringify(await operator.status()).includes('has expired'));
    await server.reload(serving(2));
    await closes('CertificateExpiring');

    expire('consul-agent-ca.pem');
    expect(await opens('CertificateExpiring', "The Consul servers' CA")).toMatchObject({ severity: 'error' });
  });

  test("tokens that outlive their Pods are found once the grant is given, and no other's are", async () => {
    const server = await startAclServer(lab.consul);
    for (const method of ['ours', 'theirs']) await createLoginMethod(lab.controlPlane, server, method);
    await lab.namespace('shop');
    await lab.api.create(serviceAccount('shop', 'web'));
    const live = await lab.api.create(pod('shop', 'web-0'));
    await lab.api.create(pod('shop', 'outside', { consul: { 'connect-inject': 'false' } }));
    const BearerToken = await lab.api.token('shop', 'web');
    const login = (Meta: object, AuthMethod = 'ours') =>
      server.http<{ AccessorID: string; SecretID: string }>('POST', '/v1/acl/login', { AuthMethod, BearerToken, Meta });
    await eventually('a first login', () => login({ pod: 'shop/web-0', 'pod-uid': live.metadata.uid }));
    for (const name of ['shop/', 'shop/outside']) await login({ pod: name });
    await login({ pod: 'shop/abroad' }, 'theirs');
    const leaked = [await login({ pod: 'shop/web-1' }), await login({ pod: 'shop/web-0', 'pod-uid': randomUUID() })];

    const { SecretID, policy } = await tokenWith(server, shippedPolicy('observer'));
    const { operator, opens, closes } = await watch('tokens', server.url, { CONSUL_HTTP_TOKEN: SecretID });
    await closes('TokensLeaked');
    expect(await operator.status()).toHaveProperty(
      'unchecked',
      expect.arrayContaining([{ reason: 'TokensLeaked', why: expect.stringContaining('tokens.hcl') }]),
    );
    expect(server.process.stdout()).not.toContain('Permission denied');

    await server.put(`/v1/acl/policy/${policy}`, { Name: 'wider', Rules: shippedPolicy('observer', 'tokens') });
    const { advice } = await opens('TokensLeaked', '2 login tokens of Pods that are gone: shop/web-1 and shop/web-0.');
    const said = JSON.stringify([await operator.status(), operator.logs()]);
    for (const token of leaked) expect(said).not.toContain(token.SecretID);
    await paste(commandsIn(advice)[0], server);
    await closes('TokensLeaked');
    expect(await server.get('/v1/acl/tokens?authmethod=ours')).toHaveLength(3);
  });
});
