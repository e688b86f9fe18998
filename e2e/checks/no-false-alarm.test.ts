// A sound mesh goes through what meshes go through, under the operator's default timings and the chart's alerts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { afterAll, expect, test } from 'vitest';
import { chart } from '../lab/chart.ts';
import { deployInjector, HOME, INJECTOR } from '../lab/consul-k8s/deployed.ts';
import { cronJob, daemonSet, deployment, eventually, service, statefulSet, type Lab } from '../lab/index.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import { startPrometheus } from '../lab/prometheus.ts';
import { startServers, type Servers } from '../lab/consul/servers.ts';
import { useLab } from '../lab/shared.ts';
import { Watched } from '../lab/kubernetes/watched.ts';

/** An alert that waits five minutes waits thirty seconds. */
const SPEED_UP = 10;

let servers: Servers;
const stops: (() => void)[] = [];

afterAll(() => stops.forEach((stop) => stop()));

/** consul-k8s is given a client agent, which stands for the way that it moves from server to server. */
async function startConsul(starting: Lab) {
  servers = await startServers(starting);
  return starting.consul.startAgent({ name: 'relay', join: servers.agents.map(({ address }) => address) });
}

const lab = await useLab({ consulK8s: true, standIn: true, nodes: 3, startConsul });

test('no start, rollout, drain or restart makes Healthy False or fires an alert', { timeout: 600_000 }, async () => {
  const operator = await lab.startOperator({ consulAddress: servers.address });
  const said = new Set<string>();
  const statuses = new Watched(lab.api, MESHHEALTHS, (key) => {
    const { conditions = [], findings = [] } = statuses.objects.get(key)?.status ?? {};
    for (const { type, status } of conditions) if (type === 'Healthy') said.add(`Healthy=${status}`);
    for (const { held, reason, message } of findings) if (held !== 'Settling') said.add(`${reason}: ${message}`);
  });
  stops.push(() => statuses.stop());
  const { groups } = load(readFileSync(join(chart, 'files/alerts.yaml'), 'utf8'));
  const prometheus = await startPrometheus(lab, {
    groups,
    jobs: { meshhealth: [operator.metricsUrl] },
    speedUp: SPEED_UP,
  });
  const began = Date.now();
  const ns = await lab.namespace('shop');
  const kubectl = (...args: string[]) => lab.kubectl('-n', ns.name, ...args);
  const checked = () => lab.check(`--consul-address ${servers.address}`);

  // A cold start.
  stops.push(await deployInjector(lab));
  const containers = [{ name: 'app', image: 'example/app:1', ports: [{ containerPort: 80 }] }];
  const options = { replicas: 2, spec: { containers } };
  for (const name of ['web', 'db', 'agent', 'nightly']) await lab.api.create(service(ns.name, name));
  await lab.api.create(deployment(ns.name, 'web', { ...options, consul: { 'connect-service-upstreams': 'db:5432' } }));
  for (const make of [
    statefulSet(ns.name, 'db', options),
    daemonSet(ns.name, 'agent', options),
    cronJob(ns.name, 'nightly', options),
  ]) {
    await lab.api.create(make);
  }
  await ns.waitForRunning('', 7);

  // A rollout, and a scale to zero and back.
  await kubectl('rollout', 'restart', 'deployment/web');
  await ns.waitForRollout('web');
  await kubectl('scale', 'statefulset/db', '--replicas', '0');
  await ns.waitForRunning('app=db', 0);
  await eventually('db to leave the catalog', async () => !(await lab.consulK8s.serviceNames(ns.name)).includes('db'));
  expect(await checked()).toEqual([]);
  await kubectl('scale', 'statefulset/db', '--replicas', '2');
  await ns.waitForRunning('app=db', 2);

  // A node is drained.
  const [{ spec }] = await ns.pods('app=web');
  await lab.kubectl('drain', spec.nodeName, '--ignore-daemonsets');
  await Promise.all([ns.waitForRollout('web'), ns.waitForRunning('app=db', 2)]);
  await lab.kubectl('uncordon', spec.nodeName);

  // A CronJob's run ends, and its Pod stays.
  await ns.runCronJob('nightly', 'nightly-1');
  await lab.kubelet.finish((await ns.waitForRunning('app=nightly'))[0]);

  // The injector is slow to come back, and a workload is refused Pods until it has backed off to several seconds.
  const release = lab.kubelet.holdBack(({ metadata }) => metadata.namespace === HOME);
  await lab.kubectl('-n', HOME, 'delete', 'pods', '-l', 'component=connect-injector');
  await kubectl('scale', 'deployment/web', '--replicas', '3');
  await eventually('refusals over ten seconds', async () =>
    (await ns.events()).some(
      ({ reason, firstTimestamp, lastTimestamp }) =>
        reason === 'FailedCreate' && Date.parse(lastTimestamp) - Date.parse(firstTimestamp) >= 10_000,
    ),
  );
  expect(await checked()).toEqual([]);
  release();
  await lab.kubectl('-n', HOME, 'rollout', 'status', 'deployment', INJECTOR);
  await ns.waitForRollout('web');

  // The servers restart in turn, the leader among them.
  for (const index of servers.agents.keys()) {
    await servers.restart(index);
    await servers.whole();
  }

  await eventually('Healthy', async () => (await operator.condition('Healthy')) === 'True');
  await operator.waitForNoFinding({});
  expect(await checked()).toEqual([]);
  await prometheus.catchUp();
  expect([...said].filter((each) => each !== 'Healthy=Unknown')).toEqual(['Healthy=True']);
  expect(await prometheus.query(`count_over_time(ALERTS{alertstate="firing"}[${Date.now() - began}ms])`)).toEqual([]);
  expect(operator.serviceWrites(ns.name)).toEqual([]);
});
