import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { discover } from '../lab/consul/catalog.ts';
import { Release } from '../lab/chart.ts';
import { recentRepairs } from '../lab/consul/datacenter.ts';
import { eventually, type Lab, type Namespace, type Operator, service } from '../lab/index.ts';
import { waitForRecord } from '../lab/records.ts';
import {
  rollBackPayments,
  stageGhost,
  stageHostNetwork,
  stageRollback,
  stageSplit,
  stageUpgrade,
  type RolledBack,
} from './incidents.ts';
import { done, heading, say, show, showCheck, showExplain, showStatus } from './terminal.ts';

const PATIENCE = { timeoutMs: 120_000 };

function showEvent(lab: Lab, namespace: string, selector: string): Promise<void> {
  const command = `kubectl get events -n ${namespace} --field-selector ${selector} -o jsonpath='{.items[-1].message}'`;
  return show(lab, command, 'prose');
}

/** Throws if a repair does not happen, or if the refused one does. Returns the operator, still running. */
export async function tellStory(lab: Lab): Promise<Operator> {
  const [shop, logging] = await Promise.all([lab.namespace('shop'), lab.namespace('logging')]);
  const payments = await stageRollback(lab);
  await stageUpgrade(lab, shop);
  await stageGhost(lab, shop);
  await stageHostNetwork(lab, logging);

  heading('Before: what meshhealth sees');
  say('`meshhealth check` makes one read-only pass, and needs nothing installed in the cluster.');
  await showCheck(lab, ['ServiceMissing', 'HostNetworkInjected', 'StaleNode', 'GhostInstance']);
  say('`meshhealth explain` asks why one workload does not work, and ends with the command to run.');
  await showExplain(lab, 'deploy/mailer -n shop', 'broken at "selected by a Service"');

  const release = new Release(lab, 'meshhealth');
  const consul = { addresses: [new URL(lab.consulServer.url).host] };
  await observe(lab, release, { consul });

  heading("Repairing, with the chart's defaults");
  say("Upgrading the release to no values but Consul's address. It acts once a problem has lasted a while...");
  await release.upgrade({ consul });
  let operator = await release.startOperator();
  try {
    await finishRollout(lab, shop);
    heading('After, problem 1: repaired');
    await heal(lab, operator, payments, 1);
    heading('The same node is rolled back again');
    await heal(lab, operator, await rollBackPayments(lab, payments), 2);
    await showRefusal(lab, logging, operator);
    await takeOver(lab, shop);

    heading('After, problem 3: repaired on request');
    say('By default a ghost is only reported. Setting repair.instances, with a shorter wait than its usual minute...');
    await operator.stop();
    await release.upgrade({ consul, repair: { instances: true }, settle: { instances: '2s' } });
    operator = await release.startOperator();
    await removeGhost(lab, operator);
    await showRecords(lab);
    await followCall(lab, shop);
    await showResult(lab, operator);
  } catch (error) {
    // The lab's files are about to be removed.
    console.error(`\nThe operator's log:\n${operator.process.stdout()}${operator.process.stderr()}`);
    throw error;
  }
  return operator;
}

async function observe(lab: Lab, release: Release, values: object): Promise<void> {
  heading('Observing: what it would do');
  say('Installing the chart with observeOnly=true...');
  await release.install({ ...values, observeOnly: true, settle: { services: '2s', nodes: '2s', instances: '2s' } });
  const observer = await release.startOperator();
  const count = async () => (await lab.api.list('/apis/meshhealth.dev/v1alpha1/meshfindings')).length;
  await eventually('the four findings', async () => (await count()) === 4);
  await show(lab, 'kubectl get meshfindings --all-namespaces');
  await show(
    lab,
    `kubectl get meshfindings -A -o jsonpath='{range .items[?(@.finding.plan)]}{.finding.plan}{"\\n"}{end}'`,
    'prose',
  );
  await observer.stop();
}

async function finishRollout(lab: Lab, shop: Namespace): Promise<void> {
  heading('After, problem 2: repaired');
  await shop.waitForEvent('ServiceCreated', 'Deployment', 'mailer');
  await show(lab, 'kubectl rollout status deployment mailer -n shop --timeout 2m');
  await eventually('the old Pod to go', async () => (await shop.pods('app=mailer')).length === 1);
  await show(lab, 'kubectl get pods,services -n shop');
  await showEvent(lab, 'shop', 'reason=ServiceCreated');
  await showExplain(lab, 'deploy/mailer -n shop', 'no step is seen to fail (2 unchecked)');
}

async function heal(lab: Lab, operator: Operator, { instance }: RolledBack, nth: number): Promise<void> {
  const found = async () => (await discover(lab.consulServer, 'payments')).join() === instance;
  await eventually('payments to return', found, PATIENCE);
  const verified = async () =>
    (await recentRepairs(operator)).filter(({ repair, outcome }) => repair === 'nodes' && outcome === 'succeeded');
  await eventually('the repair to be verified', async () => (await verified()).length === nth, PATIENCE);
  await operator.waitForNoFinding({ reason: 'StaleNode' });
  console.log();
  done(`the stale node is replaced, and discovery hands out ${instance} for payments`);
  await show(lab, 'consul catalog nodes -service=payments');
  await showEvent(lab, 'default', 'reason=NodeReplaced');
}

async function removeGhost(lab: Lab, operator: Operator): Promise<void> {
  await eventually('the ghost to be removed', async () => (await discover(lab.consulServer, 'coupons')).length === 0);
  await operator.waitForNoFinding({ reason: 'GhostInstance' });
  await show(lab, 'consul catalog services');
}

async function showRefusal(lab: Lab, logging: Namespace, operator: Operator): Promise<void> {
  heading('After, problem 4: refused, with the reason');
  await logging.waitForEvent('HostNetworkInjected', 'DaemonSet', 'log-shipper');
  assert.deepEqual(operator.serviceWrites(logging.name), [], 'log-shipper must not be given a Service');
  await show(lab, 'kubectl get services -n logging');
  await showEvent(lab, 'logging', 'type=Warning,involvedObject.kind=DaemonSet');
}

async function showRecords(lab: Lab): Promise<void> {
  heading('On record');
  for (const subject of ['mailer', 'payments-0']) await waitForRecord(lab.api, 'cluster', subject);
  await show(lab, 'kubectl get meshrepairs');
  say('Each holds its evidence and all that it removed. `meshhealth undo NAME` would put the ghost back.');
}

async function takeOver(lab: Lab, shop: Namespace): Promise<void> {
  heading("Taking over: mailer's team wants a Service of its own");
  const { uid } = (await shop.waitForService('mailer')).metadata;
  const file = join(lab.processes.folder, 'mailer.yaml');
  writeFileSync(file, dump(service(shop.name, 'mailer')));
  await show(lab, `kubectl apply -f ${file}`);
  await shop.waitForEvent('ServiceHandedOver', 'Service', 'mailer');
  await showEvent(lab, 'shop', 'reason=ServiceHandedOver');
  assert.deepEqual(lab.consulK8s.cutOff(shop.name), [], 'no Pod may leave Consul');

  await show(lab, 'kubectl delete deployment mailer -n shop');
  await eventually('its Pod to go', async () => (await shop.pods('app=mailer')).length === 0);
  await show(lab, 'kubectl get services -n shop');
  const { metadata, spec } = await shop.waitForService('mailer');
  assert.deepEqual([metadata.uid, spec?.ports?.map(({ port }) => port)], [uid, [80]], 'the Service must be as written');
  say('It is the same object, now as the team wrote it. Its Pod never left Consul, and it outlasts the Deployment.');
}

async function followCall(lab: Lab, shop: Namespace): Promise<void> {
  await stageSplit(lab, shop);
  say('`--to` takes what the application dials, and follows that call hop by hop.');
  const words = 'deploy/web -n shop --to http://cart/';
  await showExplain(lab, words, 'broken at "has passing instances"');
  say('The trial is over, so the cure is to remove the split.');
  await show(lab, 'consul config delete -kind service-splitter -name cart');
  await showExplain(lab, words, 'untried; --probe tries it');
  say('No hop is broken now. It says "works" only of a call that it saw succeed, and this lab runs no proxy to ask.');
}

async function showResult(lab: Lab, operator: Operator): Promise<void> {
  heading('Result');
  await operator.waitForFinding({ reason: 'HostNetworkInjected' });
  await showCheck(lab, ['HostNetworkInjected']);
  await show(lab, 'kubectl get meshhealth');
  await showStatus(lab, 'HostNetworkInjected');
  say('Four problems are gone. HEALTHY stays False until a person changes log-shipper as its Event advises.');
}
