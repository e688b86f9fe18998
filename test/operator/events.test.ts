import { expect, test, vi } from 'vitest';
import { EventSender } from '../../src/operator/events.ts';
import { FindingStore } from '../../src/operator/findings/store.ts';
import { Metrics } from '../../src/operator/metrics.ts';
import { Reporter } from '../../src/operator/reporter.ts';
import { StatusError } from '../../src/util/errors.ts';
import { useFakeTimers } from '../support/clock.ts';

useFakeTimers();

const log = { warn() {}, info() {} };

async function dropped(metrics) {
  const { values } = await metrics.eventsDropped.get();
  return Object.fromEntries(values.map(({ labels, value }) => [labels.cause, value]));
}

function entryOn(name, severity, more = {}) {
  const pods = Array.from({ length: 5 }, (_, index) => ({ kind: 'Pod', name: `${name}-${index}`, uid: name + index }));
  return {
    id: name,
    announced: true,
    finding: {
      reason: 'SidecarFailing',
      severity,
      subject: { kind: 'Deployment', namespace: 'shop', name },
      advice: '',
    },
    objects: [{ kind: 'Deployment', name, uid: name }, ...pods],
    ...more,
  };
}

test("in a large outage each workload gets its Event, causes first, and only Pods' copies give way", async () => {
  const [metrics, stored] = [new Metrics(), []];
  const call = async (_method, _path, { body }) => void stored.push(body.involvedObject);
  const events = new EventSender({ call }, log, metrics);
  const reporter = new Reporter({ store: new FindingStore(), events, metrics, status: { touch() {} }, log });
  const failing = Array.from({ length: 1200 }, (_, index) => entryOn(`app${index}`, 'error'));
  reporter.findings('workloads', failing);
  reporter.findings('others', [entryOn('minor', 'warning'), entryOn('server', 'error', { blocks: 'all' })]);
  await vi.advanceTimersByTimeAsync(120_000);

  // The first two were under way at once.
  const names = failing.map(({ id }) => id).slice(1);
  expect(stored.slice(2, 1203).map(({ name }) => name)).toEqual(['server', ...names, 'minor']);
  expect(stored.filter(({ kind }) => kind === 'Pod')).toHaveLength(1000);
  expect(await dropped(metrics)).toEqual({ overflow: 1202 * 5 - 1000, failed: 0 });
});

test.for([
  ['exists already', [409], 1, 0],
  ['is refused', [403], 1, 1],
  ['meets a server that sheds load', [429, 503], 3, 0],
  ['meets one that goes on doing so', [429, 429, 429], 3, 1],
])('an Event that %s', async ([, answers, sent, failed]) => {
  const metrics = new Metrics();
  const call = vi.fn(async () => (answers.length > 0 ? Promise.reject(new StatusError(answers.shift(), 'no')) : {}));
  new EventSender({ call }, log, metrics).send({ rank: 'error', object: { name: 'a' }, message: '' });
  await vi.advanceTimersByTimeAsync(60_000);
  expect(call).toHaveBeenCalledTimes(sent);
  expect(await dropped(metrics)).toEqual({ overflow: 0, failed });
});

test('an Event that is too long loses whole lines, and no part of a command', async () => {
  const call = vi.fn(async () => {});
  const message = `Broken.\nDelete it: kubectl delete pods ${'a'.repeat(5000)}`;
  new EventSender({ call }, log, new Metrics()).send({ object: { name: 'a' }, message });
  await vi.advanceTimersByTimeAsync(0);
  expect(call.mock.calls[0][2].body.message).toBe('Broken.');
});
