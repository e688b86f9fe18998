import { discover, offerService, startClient } from '../lab/consul/catalog.ts';
import { daemonSet, deployment, eventually, type Lab, type Namespace, objectPath, service } from '../lab/index.ts';
import { type Pair, rollBack } from '../lab/consul/rollback.ts';
import { serve } from '../lab/consul/serving.ts';
import { heading, say, show } from './terminal.ts';

/** The agents after a rollback, and the "address:port" that discovery should hand out. */
export interface RolledBack extends Pair {
  instance: string;
}

export async function stageRollback(lab: Lab): Promise<RolledBack> {
  heading('Problem 1: after a rollback, Consul hands out a dead address');
  say(
    'The "payments" service runs beside the Consul agent payments-0. Killing that agent and the server, then ' +
      'bringing the agent back at a new address with an empty disk, as a rollback does...',
  );
  const before = { server: lab.consulServer, client: await startClient(lab.consul, lab.consulServer, 'payments-0') };
  await offerService(before.client, 'payments');
  await eventually('payments to be found', async () => (await discover(before.server, 'payments')).length > 0);
  return rollBackPayments(lab, before);
}

export async function rollBackPayments(lab: Lab, before: Pair): Promise<RolledBack> {
  const after = await rollBack(before, 'new address');
  const instance = await offerService(after.client, 'payments');

  await show(lab, 'consul members');
  await show(lab, 'consul catalog nodes -service=payments');
  say(
    `payments-0 is alive at ${after.client.address}, but the catalog sends callers to ${before.client.address} and ` +
      'calls that healthy. The name is reserved for the old node ID, so Consul will never correct it.',
  );
  return { ...after, instance };
}

export async function stageUpgrade(lab: Lab, shop: Namespace): Promise<void> {
  heading('Problem 2: after an upgrade of consul-k8s, a rollout never ends');
  say('The Deployment "mailer" only calls payments. It has no Service, and under consul-k8s 0.24 it needs none.');
  lab.consulK8s.configure(shop.name, { version: '0.24.0' });
  const consul = { 'connect-service-upstreams': 'payments:8080' };
  const containers = [{ name: 'mailer', image: 'example/app:1', ports: [{ containerPort: 80 }] }];
  await lab.api.create(deployment(shop.name, 'mailer', { consul, spec: { containers } }));
  await shop.waitForRunning('app=mailer');

  say('Upgrading consul-k8s to 0.33...');
  lab.consulK8s.configure(shop.name, { version: '0.33.0' });
  await show(lab, 'kubectl rollout restart deployment mailer -n shop');
  await shop.waitForStuck('app=mailer');
  await show(lab, 'kubectl get pods -n shop');
  say("Now Consul registers a Pod only through a Service, so the new one never gets past Consul's init container.");
}

export async function stageGhost(lab: Lab, shop: Namespace): Promise<void> {
  heading('Problem 3: a Pod is gone, and Consul still sends it traffic');
  say('Starting "coupons", then deleting its Deployment and its Service while consul-k8s is down...');
  const objects = [
    service(shop.name, 'coupons'),
    deployment(shop.name, 'coupons', { consul: { 'connect-service-port': '8080' } }),
  ];
  for (const object of objects) await lab.api.create(object);
  const healthyInstance = (name: string) =>
    eventually(`${name} to be healthy`, async () => (await discover(lab.consulServer, name))[0]);
  await healthyInstance('coupons-sidecar-proxy');
  await lab.consulK8s.pause();
  for (const object of objects) await lab.api.delete(objectPath(object));
  const endpoints = `/api/v1/namespaces/${shop.name}/endpoints/coupons`;
  await eventually('the Endpoints to go', async () => !(await lab.api.find(endpoints)));
  await eventually('the Pod to go', async () => (await shop.pods('app=coupons')).length === 0);

  await show(lab, 'kubectl get pods -n shop -l app=coupons');
  await lab.consulK8s.resume();
  await show(lab, 'consul catalog services');
  const ghost = await healthyInstance('coupons');
  say(`consul-k8s is back, but it missed the deletion and never looks again. Consul calls ${ghost} healthy.`);
}

export async function stageHostNetwork(lab: Lab, logging: Namespace): Promise<void> {
  heading('Problem 4: another stuck Pod, but here the cure is an outage');
  say('The DaemonSet "log-shipper" has no Service either. It runs on the host\'s network.');
  const consul = { 'connect-service': 'log-shipper', 'kubernetes-service': 'log-shipper' };
  await lab.api.create(daemonSet(logging.name, 'log-shipper', { consul, spec: { hostNetwork: true } }));
  await logging.waitForStuck('app=log-shipper', 2);

  await show(lab, 'kubectl get pods -n logging');
  say("A Service would let its init container finish, which would then redirect the whole Node's traffic.");
}

export async function stageSplit(lab: Lab, shop: Namespace): Promise<void> {
  heading('Problem 5: every Pod is healthy, and one call in ten fails');
  say('"web" calls "cart". A trial sent a tenth of those calls to cart-v2. Its Pods are gone, and the split is not...');
  // Back to a current consul-k8s.
  lab.consulK8s.configure(shop.name, {});
  await Promise.all([serve(lab, shop, 'web'), serve(lab, shop, 'cart')]);
  const write = (entry: object) => lab.consulServer.put('/v1/config', entry);
  for (const Name of ['cart', 'cart-v2']) await write({ Kind: 'service-defaults', Name, Protocol: 'http' });
  await write({ Kind: 'service-splitter', Name: 'cart', Splits: [{ Weight: 90 }, { Weight: 10, Service: 'cart-v2' }] });
}
