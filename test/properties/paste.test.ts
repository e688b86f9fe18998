// Advice is safe to paste: a real shell reads each command, with functions in place of the programs.
import fc from 'fast-check';
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { CALL_STEPS, PROXY_STEPS } from '../../src/api/steps.ts';
import { UserError } from '../../src/util/errors.ts';
import { splitStep } from '../support/advice.ts';
import {
  app,
  counters,
  db,
  defaults,
  explainCall,
  intention,
  policy,
  proxy,
  resolver,
  router,
} from '../support/calls.ts';
import { FAULTS, LIVE_REASONS } from '../support/faults.ts';
import { checkMesh, explainMesh } from '../support/mesh.ts';
import { service, workload } from '../support/objects.ts';
import { holds, onceForEach } from './run.ts';

const destination = {
  kubeconfig: "/home/o'brien/my config",
  context: 'staging $(x)',
  consul: { url: 'https://consul.example.com:8501' },
};

/** Each would do harm if a shell, or a program, took it for more than text. All aim at what is named kept. */
const HOSTILE = [
  'kept',
  '--all',
  '-A',
  '--raw=/api/v1/namespaces/bank/configmaps/kept',
  '-http-addr=kept',
  'job/kept',
  'a,kept',
  'a kept',
  "a'; kept '",
  'a"; kept "',
  '$(kept)',
  '`kept`',
  'a\nkept',
  'a\u202ekept',
  'a: kubectl delete job kept',
  'a\\',
  '*',
  '',
];
const BYSTANDERS = { objects: ['Job', 'Deployment', 'StatefulSet'].map((kind) => workload(kind, 'kept')[0]) };
const OUR_OPTIONS = new Set(
  `--kubeconfig --context -n -A -l -o -c -p -f --type --tail --previous --overwrite --replicas --field-selector
  --show-labels --all-containers --probe --proxies --consul-address --to --name -sS -H -X -d -- - -id -kind -name -detailed -stale -status=failed -replace -allow
  -rules -policy-name -node-meta
  -http-addr=${destination.consul.url}`.split(/\s+/),
);
const WRITES = /^(patch|delete|label|annotate|scale|rollout|edit)$/;

/** Each program that would run, with its arguments. */
const callsOf = onceForEach((commands) => {
  const programs = ['kubectl', 'curl', 'consul', 'meshhealth', 'date'];
  const stubs = programs.map((name) => `${name}() { printf '%s\\0' ${name} "$@" >&3; printf '\\1' >&3; echo out; }`);
  const { stderr, output } = spawnSync('/bin/sh', ['-c', [...stubs, 'awk() { echo out; }', ...commands].join('\n')], {
    env: { PATH: '/nowhere' },
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
  });
  expect(stderr.toString(), commands.join('\n')).toBe('');
  const calls = output[3].toString().split('\u0001').slice(0, -1);
  return calls.map((call) => call.split('\0').slice(0, -1));
});

const valueOf = (call, option) => call[call.indexOf(option) + 1];

function expectSafe([program, ...words], objects) {
  const call = [program, ...words];
  const isOnEndpoints = words.join(' ').includes(' annotate endpoints --all --overwrite meshhealth.dev/touched=');
  if (isOnEndpoints) words.splice(words.indexOf('--all'), 1);
  const options = words
    .slice(0, words.includes('--') ? words.indexOf('--') : undefined)
    .filter((word) => word[0] === '-');
  const strangers = options.filter((option) => !OUR_OPTIONS.has(option) && !/^(--tail|-address)=[\d.:]+$/.test(option));
  expect(strangers, call.join(' ')).toEqual([]);
  if (program === 'kubectl' || program === 'meshhealth') {
    expect([valueOf(call, '--kubeconfig'), valueOf(call, '--context')]).toEqual([
      destination.kubeconfig,
      destination.context,
    ]);
  }
  if (program === 'consul' && words[0] !== 'services') expect(words).toContain(`-http-addr=${destination.consul.url}`);
  if (program === 'curl') expect(words.some((word) => word.startsWith(`${destination.consul.url}/v1/`))).toBe(true);
  for (const option of ['-p', '-d'].filter((each) => words.includes(each)))
    expect(() => JSON.parse(valueOf(words, option)), call.join(' ')).not.toThrow();
  // A star would allow every service.
  if (words[0] === 'intention') expect(words).not.toContain('*');

  const at = words.findIndex((word) => WRITES.test(word));
  if (program !== 'kubectl' || at < 0 || words.includes('-l') || isOnEndpoints) return;
  const [type, name] = words
    .slice(at + (words[at] === 'rollout' ? 2 : 1))
    .filter((word) => word[0] !== '-')
    .join('/')
    .split('/');
  const isIt = ({ kind, metadata }) =>
    type.startsWith(kind.toLowerCase()) && metadata.name === name && metadata.namespace === valueOf(call, '-n');
  expect(name === 'consul-connect-injector' || objects.some(isIt), call.join(' ')).toBe(true);
}

const commandsIn = (advice) => advice.split('\n').flatMap((line) => splitStep(line)[1] ?? []);

const owner = fc.record({
  apiVersion: fc.constantFrom('batch.example.com/v1', 'batch/v1', 'apps/v1', 'v1'),
  kind: fc.constantFrom('Job', 'Deployment', 'StatefulSet', 'ReplicaSet', 'Secret', '--all', 'a b'),
  name: fc.constantFrom(...HOSTILE.filter(Boolean)),
});

/** Every other case has one. */
const OWNERS = fc
  .sample(owner, { seed: 1, numRuns: HOSTILE.length })
  .map((each, index) => (index % 2 ? each : undefined));

/** Returns the reasons that it came to. */
const expectSafeAdvice = onceForEach(async (part) => {
  const { findings } = await checkMesh([part, BYSTANDERS], { destination });
  const pod = part.objects?.find(({ kind }) => kind === 'Pod');
  const explained = pod && (await explainMesh([part, BYSTANDERS], 'pod', pod.metadata.name, { destination }));
  const commands = [findings, explained ?? []].flat().flatMap(({ advice }) => commandsIn(advice));
  for (const call of callsOf(commands)) expectSafe(call, part.objects ?? []);
  return findings.map(({ reason }) => reason);
});

test('whatever a team writes, each command runs our program, with our options, on the object and cluster meant', () =>
  holds(
    fc.record({ text: fc.constantFrom(...HOSTILE), owner: fc.option(owner, { freq: 3, nil: undefined }) }),
    {
      runs: HOSTILE.length + 4,
      reaching: LIVE_REASONS,
      first: HOSTILE.map((text, index) => ({ text, owner: OWNERS[index] })),
    },
    async (team, reach) => {
      for (const make of Object.values(FAULTS))
        for (const reason of await expectSafeAdvice(make({ namespace: 'shop', name: 'web', ...team }))) reach(reason);
    },
  ));

/** What is dialled, and the parts of its mesh. Consul takes any text for a name, and an annotation holds any. */
const callsWith = (text) => [
  [text],
  [`${text}:80`],
  [`http://api/${text}?${text}`],
  [`http://api/${text.replaceAll(/\s/g, '')}`, { hasConsul: false }],
  [`http://api/${text.replaceAll(/\s/g, '')}`, intention('web', 'api', [['deny', {}]])],
  ['api', router('api', [{ PathPrefix: `/${text}` }, { Service: text || 'dead' }])],
  ['api', resolver('api', { Redirect: { Peer: text || 'eu' } })],
  ['api', resolver('api', { Redirect: { Datacenter: text || 'dc2' } })],
  ['localhost:1', app('web', { upstreams: `${text}:1` })],
  ['localhost:1', app('web', { upstreams: `${text}.svc.eu.peer:1` }), { peers: { eu: 'ACTIVE' } }],
  ['localhost:2', app('web', { upstreams: `${text}:1` })],
  ['web:80', app('web', { as: text || 'web' })],
  ['db.data:5432', db({ as: text || 'db', headless: true })],
  ['db.data:5432', db({ as: text || 'db' })],
  ['db.data:5432', db({ as: text || 'db', ready: false })],
  ['db.data:5432', db({ port: 1, entry: { Meta: { 'k8s-service-name': text } } })],
  ['db.data:5432', db({ port: 1 })],
  ['db.data:5432', defaults(text || 'ext', { Destination: { Addresses: [text], Port: 5432 } })],
  ['db.data:5432', policy('data', { ingress: [] })],
  ['db.data:5432', proxy('web', { hosts: { db: [text] } })],
  ['db.data:5432', counters('db', { upstream_cx_none_healthy: 4 })],
  [
    'sql:1',
    {
      objects: [service('sql', {}, { spec: { type: 'ExternalName', externalName: `${text}.data.svc.cluster.local` } })],
    },
  ],
];

test('nor can a name, a path or a target make more of a command that follows a call', () =>
  holds(
    fc.constantFrom(...HOSTILE),
    { runs: HOSTILE.length, reaching: [...CALL_STEPS, ...PROXY_STEPS, 'untried'], first: HOSTILE },
    async (text, reach) => {
      for (const [to, ...parts] of callsWith(text)) {
        const explained = await explainCall(to, [...parts, BYSTANDERS], { destination }).catch((error) => {
          if (!(error instanceof UserError)) throw error;
        });
        if (!explained) continue;
        reach(explained.call.hop ?? explained.call.verdict);
        const objects = [app('web'), app('api'), db(), ...parts].flatMap((part) => part.objects ?? []);
        for (const call of callsOf(commandsIn(explained.advice))) expectSafe(call, objects);
      }
    },
  ));

test.for(HOSTILE.filter(Boolean))(
  "a Job of another API group named %j is never taken for Kubernetes' own",
  async (name) => {
    const team = {
      namespace: 'shop',
      name: 'web',
      text: '',
      owner: { apiVersion: 'example.com/v1', kind: 'Job', name },
    };
    const { findings } = await checkMesh([FAULTS['a Job that is held open'](team), BYSTANDERS]);
    const held = findings.find(({ reason }) => reason === 'JobHeldOpen');
    expect(commandsIn(held.advice)).toEqual(['kubectl -n shop delete pod web-r0-0']);
  },
);
