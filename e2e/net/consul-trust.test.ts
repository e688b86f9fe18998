// Each way to trust a server's certificate, given to the consul command and to our client alike.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { claimAddresses, type Addresses } from '../lab/addresses.ts';
import { issue } from '../lab/authority.ts';
import { Consul } from '../lab/consul/agent.ts';
import { Processes, tool } from '../lab/processes.ts';

const processes = new Processes();
const at = (name: string) => join(processes.folder, name);
let addresses: Addresses;
let address: string;

function write(name: string, ...sources: string[]): void {
  mkdirSync(dirname(at(name)), { recursive: true });
  writeFileSync(at(name), sources.map((source) => readFileSync(at(source), 'utf8')).join(''));
}

beforeAll(async () => {
  addresses = await claimAddresses();
  const ip = addresses.next();
  const root = issue('root');
  const intermediate = issue('intermediate', root);
  const server = issue('server', intermediate, ['server.dc1.consul', ip, '127.0.0.1']);
  for (const { name, cert } of [root, intermediate, server, issue('stranger'), issue('sibling', root)])
    writeFileSync(at(`${name}.pem`), cert);
  writeFileSync(at('server.key'), server.key);
  write('chain.pem', 'server.pem', 'intermediate.pem');
  write('both.pem', 'stranger.pem', 'root.pem');
  write('roots/ca.pem', 'root.pem');
  write('strangers/ca.pem', 'stranger.pem');
  write('nested/ca.pem', 'stranger.pem');
  write('nested/below/.ca.pem', 'intermediate.pem');
  const config = { ports: { https: 8501 }, cert_file: at('chain.pem'), key_file: at('server.key') };
  await new Consul(processes, addresses).startAgent({ name: 'server-0', server: true, address: ip, config });
  address = `https://${ip}:8501`;
});
afterAll(async () => {
  await processes.close();
  addresses?.release();
});

const ROOT = { CONSUL_CACERT: 'root.pem' };

test.for<[boolean, Record<string, string>]>([
  [false, {}],
  [true, ROOT],
  [true, { CONSUL_CACERT: 'intermediate.pem' }],
  [true, { CONSUL_CACERT: 'server.pem' }],
  [true, { CONSUL_CACERT: 'both.pem' }],
  [false, { CONSUL_CACERT: 'sibling.pem' }],
  [true, { CONSUL_CAPATH: 'roots' }],
  [true, { CONSUL_CAPATH: 'nested' }],
  [true, { SSL_CERT_FILE: 'root.pem' }],
  [true, { SSL_CERT_FILE: 'intermediate.pem' }],
  [true, { SSL_CERT_DIR: 'roots' }],
  [false, { SSL_CERT_DIR: 'nested' }],
  [false, { NODE_EXTRA_CA_CERTS: 'root.pem' }],
  [false, { CONSUL_CACERT: 'stranger.pem', CONSUL_CAPATH: 'roots' }],
  [false, { CONSUL_CACERT: 'stranger.pem', SSL_CERT_FILE: 'root.pem' }],
  [false, { CONSUL_CAPATH: 'strangers', SSL_CERT_DIR: 'roots' }],
  [true, { ...ROOT, CONSUL_TLS_SERVER_NAME: 'server.dc1.consul' }],
  [true, { ...ROOT, CONSUL_TLS_SERVER_NAME: 'server.dc1.consul:8501' }],
  [true, { ...ROOT, CONSUL_TLS_SERVER_NAME: '127.0.0.1' }],
  [false, { ...ROOT, CONSUL_TLS_SERVER_NAME: '127.0.0.2' }],
  [false, { ...ROOT, CONSUL_TLS_SERVER_NAME: 'server.dc2.consul' }],
  [true, { CONSUL_CACERT: 'stranger.pem', CONSUL_HTTP_SSL_VERIFY: 'false' }],
])('trust is %s with %j', async ([trusted, variables], { onTestFinished }) => {
  const env = { CONSUL_HTTP_ADDR: address, ...variables };
  for (const [name, value] of Object.entries(variables)) {
    if (!/NAME|VERIFY/.test(name)) vi.stubEnv(name, (env[name] = at(value)));
  }
  onTestFinished(() => void vi.unstubAllEnvs());
  const verdict = (attempt: Promise<unknown>) =>
    attempt.then(
      () => true,
      (error: unknown) => !/certificate/.test(String(error)) && String(error),
    );
  const theirs = await verdict(processes.output('consul-cli', tool('consul'), ['members'], { env }));
  const ours = await verdict(new ConsulClient(consulSettings({}, env)!, () => {}).call('/v1/agent/members', z.any()));
  expect({ theirs, ours }).toEqual({ theirs: trusted, ours: trusted });
});

test('a CA that is replaced in a mounted Secret counts at once, on no old connection', async () => {
  write('mounted/..1/ca.pem', 'root.pem');
  symlinkSync('..1', at('mounted/..data'));
  symlinkSync('..data/ca.pem', at('mounted/ca.pem'));
  const settings = consulSettings({}, { CONSUL_HTTP_ADDR: address, CONSUL_CAPATH: at('mounted') })!;
  const client = new ConsulClient(settings, () => {});
  const members = () => client.call('/v1/agent/members', z.array(z.unknown()));
  expect((await members()).value).toHaveLength(1);
  write('mounted/..1/ca.pem', 'stranger.pem');
  await expect(members()).rejects.toThrow('certificate');
});
