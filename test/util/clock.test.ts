import { expect, onTestFinished, test, vi } from 'vitest';
import { ProblemStates } from '../../src/engine/problem-states.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { setWallClock, SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { known } from '../../src/util/result.ts';
import { fakeServer, kubeconfigText, scratchFile } from '../support/server.ts';

const HOUR = 3_600_000;
const hoursAhead = () => Math.round((SYSTEM_CLOCK.wall() - new Date().getTime()) / HOUR) + 0;

test.for([HOUR, -HOUR])("a step of this machine's clock by %i ms is not followed, then or later", (step) => {
  const stepped = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + step);
  const meanwhile = hoursAhead();
  stepped.mockRestore();
  expect([meanwhile, hoursAhead()]).toEqual([0, 0]);
});

test("the API server's clock is followed either way, and not an error page's", async () => {
  onTestFinished(() => setWallClock(new Date().toUTCString(), 0));
  const server = await fakeServer(({ url, json }) => {
    const [, status, hours] = url.pathname.split('/').map(Number);
    json({}, status, { date: new Date(Date.now() + hours * HOUR).toUTCString() });
  });
  const client = new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(server)) });
  const seen = [];
  for (const path of ['/200/1', '/200/-2', '/502/5', '/200/0']) {
    await client.get(path).catch(() => {});
    seen.push(hoursAhead());
  }
  expect(seen).toEqual([1, -2, -2, 0]);
});

test.for([
  ['has no date', undefined, 0],
  ['has no readable date', 'soon', 0],
  ['was an hour on its way', new Date(Date.now() - HOUR).toUTCString(), 2 * HOUR],
])('a reply that %s leaves the clock alone', ([, date, tookMs]) => {
  setWallClock(date, tookMs);
  expect(hoursAhead()).toBe(0);
});

test("a first sight does not stay in the future when the cluster's clock is put back", () => {
  const states = new ProblemStates(() => undefined);
  for (const wall of [2 * HOUR, HOUR, HOUR + 5]) states.observe(known([{ id: 'a' }]), 0, { now: 0, wall });
  expect(states.all[0].firstSeen).toBe(HOUR);
});
