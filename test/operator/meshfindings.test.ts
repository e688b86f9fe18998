import { readFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { load } from 'js-yaml';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MAX_MESH_FINDINGS, meshFindingFields } from '../../src/api/meshfinding.ts';
import { describeRequest, planListed } from '../../src/cli/approve/plan.ts';
import { Timeline } from '../../src/net/kube/timeline.ts';
import { manifest, objectName } from '../../src/operator/findings/object.ts';
import { FindingWriter } from '../../src/operator/findings/writer.ts';
import { StatusError } from '../../src/util/errors.ts';
import { useFakeTimers } from '../support/clock.ts';

useFakeTimers();

const at = (second) => new Date(Date.UTC(2030, 0, 1, 0, 0, second)).toISOString();
const seconds = (amount) => vi.advanceTimersByTimeAsync(amount * 1000);

function finding(name, more = {}, namespace = 'shop') {
  const subject = { kind: 'Pod', namespace, name };
  return { reason: 'GhostInstance', severity: 'error', subject, message: 'm', advice: 'a', since: at(1), ...more };
}

const entry = (name, more?, namespace?) => ({
  id: name,
  finding: finding(name, more, namespace),
  open: true,
  announced: true,
  objects: [],
});

const many = (length, make) => Array.from({ length }, (_, index) => make(`web-${index}`));

/** Its watch shows each write at the next turn of the timers. */
function fakeApi(entries) {
  const listOf = (items) => ({ metadata: { resourceVersion: String(api.writes.length) }, items });
  const api = {
    entries,
    complete: true,
    objects: new Map(),
    writes: [],
    warnings: [],
    admit: (object) => object,
    afterWrite() {},
    timeline: new Timeline(),
    get: async () => listOf([]),
    async open(_method, _path, { query }) {
      const reply = Object.assign(new PassThrough(), { headers: {}, socket: { setKeepAlive() {} } });
      if (query.watch) return (watch = reply);
      return reply.end(JSON.stringify(listOf([...api.objects.values()])));
    },
    names: () => [...api.objects.values()].map((object) => object.finding.subject.name),
    async call(method, path, { body }) {
      api.writes.push(method);
      const [, namespace, name = body.metadata.name] = /namespaces\/(.*?)\/meshfindings(?:\/(.*))?/.exec(path);
      if (method === 'POST' && api.objects.has(name)) throw new StatusError(409, 'already exists');
      const metadata = { ...body.metadata, namespace, uid: name, resourceVersion: String(api.writes.length) };
      if (method === 'DELETE') api.objects.delete(name);
      else api.objects.set(name, api.admit({ ...body, metadata }));
      const reply = api.objects.get(name);
      setTimeout(() => {
        const event = {
          type: api.objects.has(name) ? 'MODIFIED' : 'DELETED',
          object: reply ?? { metadata: { ...metadata, name } },
        };
        watch.write(`${JSON.stringify(event)}\n`);
      });
      api.afterWrite();
      return reply;
    },
    start() {
      const writer = new FindingWriter({
        client: api,
        name: 'cluster',
        namespace: 'meshhealth',
        scope: { excluded: [] },
        log: { warn: (line) => api.warnings.push(line) },
        entries: () => api.entries,
        complete: () => api.complete,
        onNotes() {},
      });
      onTestFinished(() => writer.stop());
      writer.start();
      return writer;
    },
  };
  let watch;
  return api;
}

describe('the writer of MeshFindings', () => {
  test('writes the worst first, at a pace and up to a cap, and then rests', async () => {
    const api = fakeApi(many(MAX_MESH_FINDINGS + 5, entry));
    const writer = api.start();
    // The first round waits for the list.
    await seconds(2.5);
    expect(api.names()).toEqual(many(50, String));
    await seconds(90);
    expect(api.names()).toEqual(many(MAX_MESH_FINDINGS, String));
    expect(writer.notes).toEqual([expect.stringContaining('worst 2000')]);
    writer.touch();
    await seconds(3600);
    expect(api.writes).toHaveLength(MAX_MESH_FINDINGS);
  });

  test('deletes nothing until an absent finding means a resolved one, and still creates', async () => {
    const api = fakeApi([entry('old')]);
    const writer = api.start();
    await seconds(10);
    Object.assign(api, { complete: false, entries: [entry('new')] });
    writer.touch();
    await seconds(600);
    expect(api.names()).toEqual(['old', 'new']);
    api.complete = true;
    writer.touch();
    await seconds(2);
    expect(api.names()).toEqual(['new']);
  });

  test('a namespace that refuses everything stops no other, and is asked ever more seldom', async () => {
    const api = fakeApi([...many(200, (name) => entry(name, {}, 'full')), entry('last')]);
    api.admit = (object) => {
      if (object.metadata.namespace === 'full') throw new StatusError(403, 'exceeded quota');
      return object;
    };
    const writer = api.start();
    await seconds(1);
    expect(api.names()).toEqual(['last']);
    await seconds(600);
    expect(api.writes.length).toBeLessThan(60);
    expect([writer.notes, api.warnings]).toEqual([0, 1].map(() => [expect.stringContaining('exceeded quota')]));
    api.admit = (object) => object;
    // The longest backoff, once, and nine rounds.
    await seconds(40);
    expect([api.objects.size, writer.notes]).toEqual([201, []]);
  });

  test('does not write again what the server alters', async () => {
    const api = fakeApi([entry('web', { plan: 'Remove it.' })]);
    api.admit = (object) => ({ ...object, finding: { ...object.finding, plan: undefined } });
    const writer = api.start();
    for (let hour = 0; hour < 3; hour++) {
      await seconds(3600);
      writer.touch();
    }
    expect(api.writes).toEqual(['POST']);
  });

  test('does not race something that deletes each object', async () => {
    const api = fakeApi([entry('web')]);
    api.afterWrite = () => api.objects.clear();
    api.start();
    await seconds(3600);
    expect(api.writes.length).toBeLessThan(20);
    api.afterWrite = () => {};
    await seconds(301);
    expect(api.names()).toEqual(['web']);
  });

  test.for([1, 2, 3])('a successor finishes after a crash at write %i, and repeats none', async (fatal) => {
    const api = fakeApi([entry('changed'), entry('resolved')]);
    const first = api.start();
    await seconds(10);
    Object.assign(api, { writes: [], entries: [entry('changed', { message: 'other' }), entry('new')] });
    api.afterWrite = () => {
      if (api.writes.length !== fatal) return;
      first.stop();
      throw new Error('the reply was lost');
    };
    first.touch();
    await seconds(10);
    api.start();
    await seconds(10);
    expect([...api.objects.values()].map((object) => object.finding)).toEqual(api.entries.map((each) => each.finding));
    expect(api.writes).toEqual(['DELETE', 'POST', 'PUT']);
  });
});

test('any finding makes an object that the schema takes, with no field of its own', () => {
  const long = `Ünï/Code_${'😀'.repeat(5000)}`;
  const odd = entry(long, { node: long, message: long, plan: long, advice: `First.\n${long}`, token: 'secret' }, long);
  const { finding: stored } = manifest(odd.finding, {}, 'cluster');
  expect(meshFindingFields.parse({ finding: stored }).finding).toEqual(stored);
  expect(stored.advice).toBe('First.');
  expect(objectName(odd, 'cluster')).toMatch(/^ghost-instance-n-code-[0-9a-f]{10}$/);
  expect(objectName(odd, 'cluster')).not.toBe(objectName(odd, 'other'));
});

function undescribed(schema, path) {
  const fields = Object.entries(schema.properties ?? schema.items?.properties ?? {});
  const within = fields.flatMap(([name, field]) => undescribed(field, `${path}.${name}`));
  return schema.description ? within : [path, ...within];
}

test.for(['meshfindings', 'meshrepairs'])('kubectl explain has text for every field of %s', (plural) => {
  const { spec } = load(readFileSync(new URL(`../../crds/${plural}.yaml`, import.meta.url), 'utf8'));
  expect(undescribed(spec.versions[0].schema.openAPIV3Schema, plural)).toEqual([]);
});

describe('an approval from MeshFindings', () => {
  const request = { reason: 'GhostInstance' };
  const held = (length) => many(length, (name) => finding(name, { held: 'TooWidespread', since: at(5) }));
  const text = (plan) => describeRequest(request, plan, new Date().toISOString());

  test('names each finding while the list may lack some, and says what is left', () => {
    const plan = planListed(request, held(130), false);
    expect(plan.approvals.map(({ name }) => name)).toEqual(many(100, (name) => `shop/${name}`));
    expect(text(plan)).toMatch(/web-99, held.*Not covered: 30 more/s);
  });

  test('covers a whole list at once, and shows all else that this reaches', () => {
    const others = [finding('unheld'), finding('later', { since: at(9) }), finding('far', { held: 'OwnerUnproven' })];
    const plan = planListed(request, [...held(130), ...others], true);
    expect(plan.approvals).toEqual([{ ...request, before: '2030-01-01T00:00:05.001Z' }]);
    expect(plan.reached).toEqual([others[0]]);
    expect(text(plan)).toMatch(/web-129, held.*unheld, not held, is approved too.*1 held as OwnerUnproven/s);
  });

  test.for([
    [true, ['far-virtual']],
    [false, []],
  ])("takes a node's unproven entries only from a whole list (%s)", ([complete, names]) => {
    const findings = [finding('far', { held: 'OwnerUnproven', node: 'far-virtual' })];
    const { approvals } = planListed({ ...request, name: 'far-virtual' }, findings, complete);
    expect(approvals.map(({ name }) => name)).toEqual(names);
  });

  test('says what a suspension hides, and approves none of it', () => {
    const hidden = [{ plan: 'Remove it.' }, { wouldHold: 'BudgetSpent' }, { wouldHold: 'Contested' }];
    const findings = hidden.map((more) => finding('web', { held: 'Suspended', ...more }));
    const plan = planListed(request, findings, true);
    expect(plan.approvals).toEqual([]);
    expect(text(plan)).toContain(
      'Once repairs are resumed, 1 would be repaired, 1 would wait for an approval as BudgetSpent and 1 would still be held as Contested.',
    );
  });
});
