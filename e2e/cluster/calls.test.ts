// Real Envoys carry real requests between Pods, and `explain` reads them through the kubelet's port-forward.
import type { V1Pod } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { entries } from '../lab/consul-k8s/catalog.ts';
import { eventually } from '../lab/eventually.ts';
import { explainer } from '../lab/explain.ts';
import type { Namespace } from '../lab/kubernetes/namespace.ts';
import { type Cluster, sharedCluster } from './cluster.ts';
import { APP_PORT, logOf, startWithEnvoy } from './envoy-pods.ts';

const BODY = 'confidential';
const NOT_LISTENING = 'nothing listens on the registered port of 127.0.0.1';

/** Each probe has a page of its own, so that the server's log shows which were sent. */
const SERVER = `mkdir /www; cd /www
for page in index.html forwarded refused contained; do echo ${BODY} >$page; done
exec httpd -f -vv -p 127.0.0.1:${APP_PORT}`;
const POLLER = 'while :; do for port in 1234 1235; do wget -qO /dev/null 127.0.0.1:$port; done; sleep 0.2; done';
const IDLE = 'sleep 86400';

let cluster: Cluster;
let market: Namespace;
let admin: ReturnType<typeof explainer>;

beforeAll(async () => {
  cluster = await sharedCluster();
  admin = explainer(cluster);
  [market] = await Promise.all([cluster.namespace('market'), cluster.images.loadCallImages()]);
  const [prices, deaf] = await Promise.all([
    startWithEnvoy(cluster, market, 'prices', SERVER),
    startWithEnvoy(cluster, market, 'deaf', IDLE),
  ]);
  const declared = [
    { ...prices, port: 1234 },
    { ...deaf, port: 1235 },
  ];
  await Promise.all([
    startWithEnvoy(cluster, market, 'poller', POLLER, declared),
    startWithEnvoy(cluster, market, 'idler', IDLE, declared),
    startWithEnvoy(cluster, market, 'browser', IDLE, [prices, deaf]),
  ]);
  await eventually('the first request', async () => (await requestsFor('/')) > 0);
});

afterAll(async () => {
  await cluster.shell('kubectl delete pod,service -n market --all');
  const left = () => entries(cluster.consulServer, { 'k8s-namespace': 'market' });
  await eventually('their entries to go', async () => (await left()).length === 0);
});

async function requestsFor(path: string): Promise<number> {
  return (await logOf(cluster, market, 'prices', 'app')).split(`url:${path}\n`).length - 1;
}

async function probesIn(name: string) {
  const { spec, status } = await cluster.api.get<V1Pod>(`/api/v1/namespaces/market/pods/${name}`);
  const messages = status?.ephemeralContainerStatuses?.map(({ state }) => state?.terminated?.message) ?? [];
  return { containers: spec?.ephemeralContainers ?? [], messages };
}

const follow = (caller: string, words: string, input?: string) =>
  admin.json(`pod/${caller} -n market --to ${words}`, input);

describe.concurrent('by the counters', () => {
  test('a sound call that nobody makes is untried', async () => {
    const { code, call, steps } = await follow('idler', 'localhost:1234');
    expect(steps.filter(({ result }) => result !== 'ok')).toMatchObject([{ name: 'traffic', result: 'unchecked' }]);
    expect([code, call]).toEqual([
      0,
      { target: 'localhost:1234', verdict: 'untried', evidence: 'no call was seen in 2 s', probed: false },
    ]);
  });

  test('a call works while its requests flow, though the same Pod fails to call another', async () => {
    const { code, text } = await admin.screen('pod/poller -n market --to prices');
    expect(text).toMatch(/^Pod market\/poller to prices: works\n/);
    expect(text).toMatch(
      /ok +proxies in sync +the caller's and the callee's\n +ok +traffic +\d+ requests? went through\n/,
    );
    expect(code).toBe(0);
  });

  test("a call is broken at traffic when the callee's application does not listen", async () => {
    const { code, call, advice } = await follow('poller', 'deaf');
    expect(call).toMatchObject({ verdict: 'broken', hop: 'traffic' });
    expect(call.evidence).toMatch(new RegExp(`^(\\d+) of \\1 requests? to deaf failed: ${NOT_LISTENING}$`));
    expect([code, advice]).toEqual([1, expect.stringContaining('kubectl -n market describe pod deaf')]);
  });

  test('check --proxies reports both ends of the failing call, and no other', async () => {
    const { code, stdout } = await admin.check('--proxies -n market -o json');
    const found = JSON.parse(stdout).findings.map(
      ({ reason, subject, message }) => `${reason} ${subject.name}: ${message}`,
    );
    expect(found.toSorted()).toEqual([
      expect.stringMatching(`^CallsFailing deaf: .* to its own application failed: ${NOT_LISTENING}\\.$`),
      expect.stringMatching(/^CallsFailing poller: [^;]* to deaf failed: [^;]*$/),
    ]);
    expect(code).toBe(1);
  });
});

// After those, since a probe is traffic too.
describe('--probe', () => {
  test('reaches a declared upstream by port-forward, once, and adds nothing to the Pod', async () => {
    const [sound, broken] = await Promise.all([
      follow('idler', 'http://localhost:1234/forwarded --probe'),
      follow('idler', 'http://localhost:1235/ --probe'),
    ]);
    expect(sound).toMatchObject({ code: 0, call: { verdict: 'works', evidence: 'the probe got HTTP 200' } });
    expect(sound.stderr).not.toContain('[y/N]');
    expect(broken.call).toMatchObject({ hop: 'traffic', evidence: `the probe got HTTP 503: ${NOT_LISTENING}` });
    expect(JSON.stringify(sound)).not.toContain(BODY);
    expect([await requestsFor('/forwarded'), (await probesIn('idler')).containers]).toEqual([1, []]);
  });

  test('asks before it adds a container, and takes a no or no input for a no', async () => {
    const answers = await Promise.all(
      ['n\n', undefined].map((input) => follow('browser', 'http://prices/refused --probe', input)),
    );
    for (const { stderr, call } of answers) {
      expect(stderr).toMatch(
        /^Add an ephemeral container \(busybox:\S+\) to Pod market\/browser, to call prices:80 once\?/,
      );
      expect(call).toMatchObject({
        verdict: 'untried',
        evidence: expect.stringMatching(/^no probe was sent: .*--yes/),
      });
    }
    expect([await requestsFor('/refused'), (await probesIn('browser')).containers]).toEqual([0, []]);
  });

  test('with --yes calls through the transparent proxy from one container, which keeps only the status', async () => {
    const answer = await follow('browser', 'http://prices/contained --probe --yes');
    expect(answer).toMatchObject({ code: 0, call: { verdict: 'works', evidence: 'the probe got HTTP 200' } });
    expect(answer.stderr).not.toContain('[y/N]');
    expect(JSON.stringify(answer)).not.toContain(BODY);
    const { containers, messages } = await probesIn('browser');
    expect([containers.length, messages, await requestsFor('/contained')]).toEqual([1, ['HTTPx1x1x200'], 1]);
    expect(await logOf(cluster, market, 'browser', containers[0]!.name)).toBe('');
  });

  test('after a yes tells from a container why a call fails', async () => {
    const { code, call } = await follow('browser', 'http://deaf.market.svc/ --probe', 'y\n');
    expect(call).toMatchObject({ hop: 'traffic', evidence: `the probe got HTTP 503: ${NOT_LISTENING}` });
    expect(code).toBe(1);
  });
});
