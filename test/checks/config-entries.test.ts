import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { CONFIG_KINDS } from '../../src/model/consul/config-entry.ts';
import { CONFIG_RESOURCES } from '../../src/sources/kubernetes/config-entries.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { Absent, StatusError } from '../../src/util/errors.ts';
import { found, stream } from '../support/check.ts';
import { moduleFor } from '../support/modules.ts';
import { evaluated, rendered, SETTINGS, WALL } from '../support/rules.ts';

const entries = moduleFor('ConfigConflict', 'ConfigNotSynced', 'ConfigStuckDeleting');

const ago = (seconds) => new Date(WALL - seconds * 1000).toISOString();
const SYNCED = { status: 'True' };
const failed = (message, reason = 'ConsulAgentError') => ({ status: 'False', reason, message });
const TCP = failed('500 (discovery chain "web" uses a protocol "tcp" that does not permit advanced routing)');
const HELD = failed('config entry already exists in Consul', 'ExternallyManagedConfigError');
const FINALIZED = { finalizers: ['finalizers.consul.hashicorp.com'] };
const L7 = { destination: { name: 'web' }, sources: [{ name: 'api', permissions: [{ action: 'allow' }] }] };

/** An hour old. Its condition was rewritten just now, as each retry does. */
function entry(kind, synced, spec = {}, metadata = {}) {
  const own = { name: kind === 'ProxyDefaults' ? 'global' : 'web', namespace: 'shop', ...metadata };
  const conditions = synced && [{ type: 'Synced', lastTransitionTime: ago(0), ...synced }];
  const stamps = { uid: `${kind}-${own.namespace}-${own.name}`, creationTimestamp: ago(3600) };
  const apiVersion = 'consul.hashicorp.com/v1alpha1';
  return { apiVersion, kind, metadata: { ...stamps, ...own }, spec, ...(conditions && { status: { conditions } }) };
}

function read(objects, { settings, denied = [], served = CONFIG_KINDS } = {}) {
  const kube = {
    timeline: {},
    get: async () => ({ resources: served.map(({ kind, plural }) => ({ name: plural, kind, namespaced: true })) }),
    async open(_, path) {
      const { kind } = CONFIG_KINDS.find(({ plural }) => path.endsWith(`/${plural}`));
      if (denied.includes(kind)) throw new StatusError(403, 'forbidden');
      const items = objects.filter((each) => each.kind === kind);
      const body = JSON.stringify({ metadata: { resourceVersion: '1' }, items });
      return Object.assign(Readable.from([Buffer.from(body)], { objectMode: false }), { headers: {}, complete: true });
    },
  };
  return CONFIG_RESOURCES.read({ kube, settings: { ...SETTINGS, ...settings } });
}

async function judged(objects, options = {}) {
  const injectors = options.flags && [{ namespace: 'mesh', deployment: { flags: options.flags } }];
  const values = new Map([
    [CONFIG_RESOURCES, await read(objects, options)],
    [INJECTORS, injectors],
  ]);
  const { problems, unchecked } = await evaluated(entries, 'all', values, options);
  return { problems: problems.map(rendered), unchecked };
}

const ONE_NAMESPACE = { settings: { scope: { namespaces: ['shop'], excluded: [] } } };
const MIRRORED = { flags: { 'enable-k8s-namespace-mirroring': ['true'] } };
const twice = (kind) => [entry(kind, SYNCED), entry(kind, SYNCED, {}, { namespace: 'other' })];
const deleted = (seconds, more = FINALIZED) => entry('Mesh', HELD, {}, { deletionTimestamp: ago(seconds), ...more });
const edited = (subresource) => entry('Mesh', HELD, {}, { managedFields: [{ time: ago(5), subresource }] });

test.for([
  ['synced', [entry('ServiceDefaults', SYNCED)], []],
  ['never tried', [entry('JWTProvider')], ['ConfigNotSynced']],
  ['just made', [entry('JWTProvider', undefined, {}, { creationTimestamp: ago(90) })], []],
  ['a refused update', [entry('Mesh', { ...failed('updating: no'), status: 'Unknown' })], ['ConfigNotSynced']],
  ['just edited', [edited(undefined)], []],
  ['its status just written', [edited('status')], ['ConfigNotSynced']],
  ['silenced', [entry('Mesh', HELD, {}, { annotations: { 'meshhealth.dev/ignore': 'ConfigNotSynced' } })], []],
  ['excluded', [entry('Mesh', HELD)], [], { settings: { scope: { excluded: ['shop'] } } }],
  ['just deleted', [deleted(30)], []],
  ['deleted long ago', [deleted(600)], ['ConfigStuckDeleting']],
  ["held by another's finalizer", [deleted(600, { finalizers: ['example.com/x'] })], []],
  ['a refused router', [entry('ServiceRouter', TCP)], ['ConfigConflict']],
  ['a refused router, in one namespace', [entry('ServiceRouter', TCP)], ['ConfigConflict'], ONE_NAMESPACE],
  ['a synced router with no defaults in sight', [entry('ServiceRouter', SYNCED)], []],
  ['a router that is refused for something else', [entry('ServiceRouter', HELD)], ['ConfigNotSynced']],
  ['an untried splitter', [entry('ServiceSplitter')], ['ConfigConflict']],
  ['an untried splitter, in one namespace', [entry('ServiceSplitter')], ['ConfigNotSynced'], ONE_NAMESPACE],
  [
    'an untried splitter, defaults denied',
    [entry('ServiceSplitter')],
    ['ConfigNotSynced'],
    { denied: ['ProxyDefaults'] },
  ],
  [
    'an untried splitter under HTTP',
    [entry('ServiceSplitter'), entry('ProxyDefaults', SYNCED, { config: { protocol: 'http' } }, { namespace: 'mesh' })],
    ['ConfigNotSynced'],
  ],
  [
    'refused L7 intentions',
    [entry('ServiceIntentions', failed('service "web" has protocol "tcp", which is incompatible with L7'), L7)],
    ['ConfigConflict'],
  ],
  ['one name in two namespaces', twice('ServiceResolver'), ['ConfigConflict']],
  ['the same, mirrored', twice('ServiceResolver'), [], MIRRORED],
  ['a global kind twice, mirrored', twice('ProxyDefaults'), ['ConfigConflict'], MIRRORED],
  [
    'two intentions of one name for two destinations',
    ['a', 'b'].map((name) => entry('ServiceIntentions', SYNCED, { destination: { name } }, { namespace: name })),
    [],
  ],
  [
    'two intentions for one destination',
    ['a', 'b'].map((name) => entry('ServiceIntentions', SYNCED, L7, { name })),
    ['ConfigConflict'],
  ],
])('%s', async ([, objects, reasons, options]) => {
  expect((await judged(objects, options)).problems.map(({ finding }) => finding.reason)).toEqual(reasons);
});

describe('the words', () => {
  const first = async (objects, options) => (await judged(objects, options)).problems[0];

  test('name the datacenter or the tool that holds an entry', async () => {
    const remote = { ...HELD, message: 'config entry managed in different datacenter: "dc2"' };
    expect((await first([entry('Mesh', remote)])).finding.message).toContain('from datacenter "dc2"');
    const consul = { call: async (_, schema) => ({ value: schema.parse({ Meta: { 'external-source': 'nomad' } }) }) };
    expect((await first([entry('Mesh', HELD)], { consul })).finding.message).toContain('written by "nomad"');
  });

  test('are cut short, and before a quoted entry', async () => {
    const { message } = (await first([entry('Mesh', failed('x'.repeat(5000)))])).finding;
    expect(message.length).toBeLessThan(600);
    expect((await first([entry('Mesh', failed('no: consul={"Key":"secret"}'))])).finding.message).toMatch(/: no$/);
  });

  test("give way to an outage, and name the installation's namespace", async () => {
    for (const resource of [entry('Mesh'), deleted(600)]) {
      const { causedBy, finding } = await first([resource], MIRRORED);
      expect(causedBy).toEqual(['ComponentFailing', 'ConsulNoLeader', 'InjectorDown']);
      expect(finding.advice).toContain('kubectl -n mesh logs');
    }
  });
});

test('what cannot be read is unchecked, and stops nothing else', async () => {
  const objects = [entry('Mesh', HELD), entry('ServiceIntentions', SYNCED, { sources: 7 })];
  const { problems, unchecked } = await judged(objects, { denied: ['JWTProvider'] });
  expect(problems).toHaveLength(1);
  expect(new Set(unchecked.map(({ why }) => why))).toEqual(
    new Set([
      'Listing jwtproviders in consul.hashicorp.com is not granted.',
      'ServiceIntentions shop/web cannot be read.',
    ]),
  );
  await expect(read([], { served: [] })).rejects.toBeInstanceOf(Absent);
  await expect(read([], { denied: CONFIG_KINDS.map(({ kind }) => kind) })).rejects.toMatchObject({ status: 403 });
});

const router = entry('ServiceRouter');
const defaults = (protocol) => entry('ServiceDefaults', undefined, { protocol });

test.for([
  ['a router alone', [router], []],
  ['a router and TCP', [router, defaults('tcp')], ['ConfigConflict ServiceRouter/web']],
  ['a router and two overlays', [router, defaults('tcp'), defaults('http')], []],
  ['a router whose ProxyDefaults may be elsewhere', [router, defaults('')], []],
  ['a router whose ServiceDefaults may be elsewhere', [router, entry('ProxyDefaults')], []],
  [
    'a router, and no protocol in either',
    [router, defaults(''), entry('ProxyDefaults')],
    ['ConfigConflict ServiceRouter/web'],
  ],
  ['one name in two namespaces', [...twice('ServiceResolver'), ...twice('ProxyDefaults')], []],
  [
    'two intentions for one destination',
    ['a', 'b'].map((name) => entry('ServiceIntentions', undefined, L7, { name })),
    ['ConfigConflict ServiceIntentions/b'],
  ],
])('in files: %s', async ([, objects, expected]) => {
  expect(await found(stream(...objects.map((each) => JSON.parse(JSON.stringify(each)))))).toEqual(expected);
});

test('a failed migration ends with the removal of its annotation', async () => {
  const { problems } = await judged([entry('ServiceDefaults', failed('migration failed', 'MigrationFailedError'))]);
  expect(problems[0].finding.advice).toMatch(/annotate servicedefaults.* web consul.hashicorp.com\/migrate-entry-$/);
});

test.for([
  ['shop', true],
  ['bank', false],
])('a deletion that a router in %s holds up is advised to delete it: %s', async ([namespace, advised]) => {
  const refusal = failed('deleting config entry from consul: discovery chain "web" uses a protocol "tcp"');
  const stuck = entry('ServiceDefaults', refusal, {}, { deletionTimestamp: ago(600), ...FINALIZED });
  const [{ finding }] = (await judged([stuck, entry('ServiceRouter', SYNCED, {}, { namespace })])).problems;
  expect(finding.advice).toContain(`ServiceRouter ${namespace}/web`);
  expect(finding.advice.includes('delete servicerouters')).toBe(advised);
});
