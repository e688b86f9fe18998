import { Readable } from 'node:stream';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { projectMeshHealth, projectStatus } from '../../src/sources/kubernetes/meshhealths.ts';
import { Timeline } from '../../src/net/kube/timeline.ts';
import { LIMITS, ledgerSchema, removalSchema } from '../../src/api/meshhealth.ts';
import { FindingStore } from '../../src/operator/findings/store.ts';
import { StatusWriter } from '../../src/operator/status/writer.ts';
import { Suspension } from '../../src/operator/status/suspension.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { StatusError } from '../../src/util/errors.ts';
import { SourceStatus } from '../../src/util/source-status.ts';

const time = '2030-01-01T00:00:00.000Z';
const metadata = { name: 'cluster', uid: 'u', generation: 1, resourceVersion: '1' };
const log = { warn() {}, debug() {} };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** One MeshHealth object. Like the CRD of 0.1.0, it prunes `unchecked`. */
function fakeApi() {
  const watchers = [];
  const api = {
    timeline: new Timeline(),
    object: { metadata, spec: {} },
    tries: 0,
    refuse: () => {},
    get: async (path) => (path.includes('/leases/') ? Promise.reject(new StatusError(404, 'none')) : api.object),
    open: async () => Object.assign(Readable.from([]), { headers: {} }),
    async call(_method, _path, { body }) {
      api.tries++;
      api.refuse(body.status);
      if (body.metadata.resourceVersion !== api.object.metadata.resourceVersion) throw new StatusError(409, 'conflict');
      return api.store({ ...body.status, unchecked: undefined });
    },
    store(status) {
      const resourceVersion = String(Number(api.object.metadata.resourceVersion) + 1);
      api.object = { ...api.object, metadata: { ...metadata, resourceVersion }, status };
      for (const writer of watchers) writer.notice(projectMeshHealth(api.object));
      return api.object;
    },
    ready: () => api.object.status.conditions[0].reason,
    async startWriter(changes = {}) {
      const snapshot = () => ({
        now: Date.now(),
        entries: [],
        sources: [],
        evaluated: true,
        unchecked: [{ reason: 'StaleNode', why: 'no Consul' }],
        hasConsul: true,
        repairs: [],
        recentRepairs: [],
        ledger: { removals: [], deletedNodes: [], firstSeen: [] },
        ...changes,
      });
      const metrics = { statusFault() {} };
      const suspension = new Suspension(api, 'home', 'cluster');
      const writer = new StatusWriter({
        client: api,
        name: 'cluster',
        log,
        metrics,
        snapshot,
        suspension,
        onLoad() {},
      });
      onTestFinished(() => writer.stop());
      watchers.push(writer);
      await writer.start(new AbortController().signal);
      await vi.advanceTimersByTimeAsync(5000);
      return writer;
    },
  };
  return api;
}

test('at rest there is one write a minute, though the server prunes a field', async () => {
  const api = fakeApi();
  await api.startWriter();
  await vi.advanceTimersByTimeAsync(300_000);
  expect([api.tries, api.ready()]).toEqual([6, 'Watching']);
});

test('news is written at once after the wall clock has stepped back, and the heartbeat goes on', async () => {
  const api = fakeApi();
  const changes = {};
  const writer = await api.startWriter(changes);
  vi.setSystemTime(Date.now() - 3_600_000);
  changes.sources = [{ name: 'pods', failure: 'down' }];
  writer.touch();
  await vi.advanceTimersByTimeAsync(1000);
  expect(api.ready()).toBe('SourceUnknown');
  await vi.advanceTimersByTimeAsync(60_000);
  expect(api.tries).toBe(3);
});

test('two writers both say so without racing, and the one that is left recovers', async () => {
  const api = fakeApi();
  await api.startWriter();
  const second = await api.startWriter({ repairs: ['nodes'] });
  const before = api.tries;
  for (let minute = 0; minute < 10; minute++) {
    expect(api.ready()).toBe('AnotherWriter');
    await vi.advanceTimersByTimeAsync(60_000);
  }
  expect(api.tries - before).toBe(20);
  await second.stop();
  await vi.advanceTimersByTimeAsync(240_000);
  expect(api.ready()).toBe('Watching');
});

test('a writer that says nothing of us is overwritten within a second, each time', async () => {
  const api = fakeApi();
  await api.startWriter();
  const green = api.object.status;
  for (const summary of ['first', 'second']) {
    api.store({ ...green, summary, heartbeat: time });
    await vi.advanceTimersByTimeAsync(1000);
    expect(api.ready()).toBe('AnotherWriter');
  }
});

test('a status that is too large for etcd keeps its findings and its removals, and is tried whole once a minute', async () => {
  const api = fakeApi();
  api.refuse = (status) => {
    if (JSON.stringify(status).length > 4000) throw new StatusError(500, 'etcdserver: request is too large');
  };
  const subject = { kind: 'ConsulNode', name: 'a' };
  const finding = {
    reason: 'StaleNode',
    severity: 'warning',
    subject,
    message: 'm'.repeat(4000),
    advice: '',
    since: time,
  };
  const removals = [{ repair: 'nodes', name: 'a', fingerprint: 'f', time, state: 'done' }];
  const writer = await api.startWriter({ entries: [{ open: true, finding }], ledger: { removals } });
  writer.touch();
  await vi.advanceTimersByTimeAsync(60_000);
  expect(api.object.status).toMatchObject({
    conditions: [{ status: 'False', reason: 'StatusRefused' }, { status: 'Unknown' }],
    findings: [{ subject }],
    ledger: { removals },
  });
  expect(api.tries).toBe(4);
});

test("a moment's doubt changes nothing but the ledger, and one that lasts is told", async () => {
  const api = fakeApi();
  const changes = {};
  const writer = await api.startWriter(changes);
  const before = api.object.status;
  const removals = [{ repair: 'nodes', name: 'a', fingerprint: 'f', time, state: 'attempted' }];
  Object.assign(changes, { provisional: true, sources: [{ name: 'pods', failure: 'cut' }], ledger: { removals } });
  await writer.flush();
  await vi.advanceTimersByTimeAsync(9000);
  expect([api.tries, api.object.status]).toEqual([2, { ...before, ledger: { removals } }]);
  await vi.advanceTimersByTimeAsync(2000);
  expect(api.ready()).toBe('SourceUnknown');
});

test.for([
  ['a live status for a minute', 0, 'NoErrors'],
  ['no status that is old', 600_000, 'Surveying'],
])('while it surveys, a new leader leaves %s', async ([, ageMs, reason]) => {
  const api = fakeApi();
  await (await api.startWriter()).stop();
  api.store({ ...api.object.status, heartbeat: new Date(SYSTEM_CLOCK.wall() - ageMs).toISOString() });
  await api.startWriter({ evaluated: false, provisional: true });
  await vi.advanceTimersByTimeAsync(50_000);
  expect(api.object.status.conditions[1].reason).toBe(reason);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(api.object.status.conditions[1].reason).toBe('Surveying');
});

test.for([
  ['for the first time', [], new Error('cut'), true],
  ['again within a minute', [30_000], new Error('cut'), false],
  ['again after a quiet while', [90_000], new Error('cut'), true],
  ['for want of a right', [], new StatusError(403, 'no'), false],
])('whether a source that fails %s is given a moment', ([, gaps, error, expected]) => {
  const status = new SourceStatus('pods');
  status.succeed();
  for (const gap of gaps) {
    status.fail(error);
    status.succeed();
    vi.advanceTimersByTime(gap);
  }
  status.fail(error);
  expect(status.mayPass).toBe(expected);
});

const approval = { reason: 'StaleNode', before: time };

test.for([
  [undefined, false, [], 0],
  [{ approvals: [{ ...approval, reason: 'stale-node' }, approval, 7] }, false, [approval], 2],
  [{ suspend: true, approvals: 'all' }, true, [], 1],
  [{ suspend: 'no', approvals: [approval] }, true, [approval], 1],
  ['nonsense', true, [], 3],
])('the spec %j is read as suspend: %s', ([spec, suspend, approvals, faults]) => {
  const read = projectMeshHealth({ metadata, spec });
  expect(read.spec).toEqual({ suspend, approvals, silences: [] });
  expect(read.specErrors).toHaveLength(faults);
});

test('a removal of a known repair stays charged, whatever else in the ledger cannot be read', () => {
  const clock = vi.spyOn(SYSTEM_CLOCK, 'wall').mockReturnValue(Date.parse(time));
  onTestFinished(() => clock.mockRestore());
  const ledger = {
    removals: [
      { repair: 'later', name: 'a', fingerprint: 'f', time, state: 'done' },
      { repair: 'nodes', name: 'b', fingerprint: 'f', time: '2029-12-31T23:59:59,5Z', state: 'undone' },
    ],
    deletedNodes: [{ name: 'c' }],
    firstSeen: ['9999-12-31T23:59:59-12:00', 'never', time].map((each) => ({ id: 'd', time: each })),
  };
  expect(projectStatus({ status: { ledger } }).ledger).toEqual({
    removals: [{ repair: 'nodes', name: 'b', fingerprint: 'f', time, state: 'attempted' }],
    deletedNodes: [],
    firstSeen: [{ id: 'd', time }],
  });
});

test('the ledger holds nothing on which 0.1.0 would exit: a new kind needs a new field', () => {
  expect(removalSchema.shape.repair.options).toEqual(['services', 'nodes', 'instances']);
  expect(removalSchema.shape.state.options).toEqual(['attempted', 'refused', 'done']);
  expect(ledgerSchema.keyof().options).toEqual(expect.arrayContaining(['removals', 'deletedNodes', 'firstSeen']));
  expect(LIMITS).toMatchObject({ removals: 1000, deletedNodes: 1000, firstSeen: 2000, awaiting: 20, name: 512 });
});

test('the same failures again change nothing, even when there are more than the status lists', () => {
  const store = new FindingStore();
  const record = (name, message = 'quota', outcome = 'failed') =>
    store.recordRepair({
      repair: 'services',
      subject: { kind: 'Pod', name },
      outcome,
      message,
      time: new Date().toISOString(),
    });
  const failAll = () => Array.from({ length: 30 }, (_, index) => record(`web-${index}`));
  failAll();
  const first = store.recentRepairs;
  vi.advanceTimersByTime(30_000);
  failAll();
  expect(store.recentRepairs).toEqual(first);

  record('web-29', 'webhook');
  record('web-28', 'created', 'succeeded');
  record('web-28');
  expect(store.recentRepairs.slice(0, 4).map(({ subject, message }) => `${subject.name} ${message}`)).toEqual([
    'web-28 quota',
    'web-28 created',
    'web-29 webhook',
    'web-27 quota',
  ]);
  vi.advanceTimersByTime(600_000);
  record('web-27');
  expect(store.recentRepairs[0]).toMatchObject({ subject: { name: 'web-27' }, time: new Date().toISOString() });
});
