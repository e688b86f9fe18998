import { expect, test, vi } from 'vitest';
import { StatusError } from '../../src/util/errors.ts';
import { Lease } from '../../src/net/kube/lease.ts';
import { Timeline } from '../../src/net/kube/timeline.ts';
import { useFakeTimers } from '../support/clock.ts';

useFakeTimers();

/** Two contenders for one record, which is kept as the API server keeps it. */
async function election() {
  const server = { record: undefined, version: 0 };
  const contender = () => {
    const link = { up: true };
    const client = {
      timeline: new Timeline(),
      get: async () => {
        if (!link.up || !server.record) throw new StatusError(link.up ? 404 : 500, 'no');
        return server.record;
      },
      call: async (_method, _path, { body }) => {
        if (!link.up) throw new StatusError(500, 'no');
        if (body.metadata.resourceVersion !== server.record?.metadata.resourceVersion) throw new StatusError(409, 'no');
        server.record = { spec: body.spec, metadata: { resourceVersion: String(++server.version) } };
        return server.record;
      },
    };
    const lease = new Lease(client, { namespace: 'a', name: 'b' }, { warn: () => {} });
    const { signal } = new AbortController();
    void lease.acquire(signal).then(() => lease.keep(signal));
    return { lease, link, timeline: client.timeline };
  };
  const [first, second] = [contender(), contender()];
  await vi.advanceTimersByTimeAsync(60_000);
  expect([first.lease.held, second.lease.held]).toEqual([true, false]);

  /** The seconds until the second leads. The two must never lead at once. */
  const takeover = async () => {
    let tenths = 0;
    for (; !second.lease.held && tenths < 600; tenths++) await vi.advanceTimersByTimeAsync(100);
    expect([first.lease.held, second.lease.held]).toEqual([false, true]);
    return tenths / 10;
  };
  return { server, first, takeover };
}

test('a leader that is cut off has stopped by the time its Lease passes on, and does not come back', async () => {
  const { first, takeover } = await election();
  first.link.up = false;
  expect(await takeover()).toSatisfy((seconds: number) => seconds > 10 && seconds <= 20);
  first.link.up = true;
  await vi.advanceTimersByTimeAsync(60_000);
  expect(first.lease.held).toBe(false);
});

test('a released Lease passes on at the next try', async () => {
  const { first, takeover } = await election();
  await first.lease.release();
  expect(await takeover()).toBeLessThanOrEqual(2);
});

test('deleting the Lease does not make two leaders', async () => {
  const { server, first, takeover } = await election();
  first.link.up = false;
  server.record = undefined;
  expect(await takeover()).toBeGreaterThan(10);
});

test('a Lease that comes back vacant from a backup does not make two leaders', async () => {
  const { server, first, takeover } = await election();
  first.link.up = false;
  server.record = { spec: { holderIdentity: '', leaseDurationSeconds: 1 }, metadata: { resourceVersion: '1' } };
  expect(await takeover()).toBeGreaterThan(10);
});

test('a leader whose own Lease comes back from a backup keeps it, and tells the watches', async () => {
  const { server, first } = await election();
  const restored = vi.fn();
  first.timeline.on('restored', restored);
  server.record = { ...server.record, metadata: { resourceVersion: String((server.version = 2)) } };
  await vi.advanceTimersByTimeAsync(60_000);
  expect(restored).toHaveBeenCalledOnce();
  expect(first.lease.held).toBe(true);
});

test.for([3_600_000, -3_600_000])('a leader whose wall clock steps by %i ms goes on leading', async (step) => {
  const { server, first } = await election();
  vi.setSystemTime(Date.now() + step);
  await vi.advanceTimersByTimeAsync(60_000);
  expect([first.lease.held, server.record.spec.leaseTransitions]).toEqual([true, 0]);
});

test('a leader whose machine was suspended does not lead when it wakes, nor later if another has', async () => {
  const { server, first } = await election();
  vi.setSystemTime(Date.now() + 3_600_000);
  server.record = { spec: { holderIdentity: 'other' }, metadata: { resourceVersion: String(++server.version) } };
  for (let second = 0; second < 10; second++) {
    expect(first.lease.held).toBe(false);
    await vi.advanceTimersByTimeAsync(1000);
  }
});
