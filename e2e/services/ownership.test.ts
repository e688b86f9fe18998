import type { V1Service } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { deployment, pod, service, type Namespace, type Operator } from '../lab/index.ts';
import type { Stored } from '../lab/kubernetes/kube-api.ts';
import { useLab } from '../lab/shared.ts';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const INSTANCE = 'meshhealth.dev/instance';

const NAME = 'i'.repeat(63);
const UNFIT = ['a'.repeat(53), 'a'.repeat(63), `${'a'.repeat(150)}-one`, `${'a'.repeat(150)}-two`, '7.dotted.name'];

const lab = await useLab({ consulK8s: true });

/** Everything that an operator tried to write, apart from new Events and its own MeshHealth. */
function otherWrites(operator: Operator) {
  return operator
    .writes()
    .filter(({ verb, resource }) => !(verb === 'create' && resource === 'events'))
    .filter(({ resource, name }) => !(/^mesh(healths|summaries)/.test(resource) && name === operator.name))
    .map(({ verb, resource, namespace, name }) => `${verb} ${resource} ${namespace}/${name}`)
    .toSorted();
}

/** Makes Services that each lack one mark of a generated one. */
async function imitate(ns: Namespace, model: Stored<V1Service>) {
  const { labels, annotations, ownerReferences, managedFields } = model.metadata;
  const [ownerMark] = Object.entries(annotations!).find(([, value]) => value === ownerReferences![0]!.uid)!;
  const copy = (name: string, change: (copied: V1Service) => unknown, manager = managedFields![0]!.manager) => {
    const copied = structuredClone({
      metadata: { name, labels, annotations, ownerReferences },
      spec: { clusterIP: 'None', selector: model.spec?.selector },
    });
    change(copied);
    return lab.api.request('POST', `/api/v1/namespaces/${ns.name}/services?fieldManager=${manager}`, copied);
  };
  await copy('no-manager-label', ({ metadata }) => delete metadata!.labels![MANAGED_BY]);
  await copy('other-manager-label', ({ metadata }) => (metadata!.labels![MANAGED_BY] = 'meshhealth-fork'));
  await copy('no-instance', ({ metadata }) => delete metadata!.labels![INSTANCE]);
  await copy('shorter-instance', ({ metadata }) => (metadata!.labels![INSTANCE] = NAME.slice(1)));
  await copy('no-owner-mark', ({ metadata }) => delete metadata!.annotations![ownerMark]);
  await copy('wrong-owner-mark', ({ metadata }) => (metadata!.annotations![ownerMark] = model.metadata.uid));
  await copy('no-owner', ({ metadata }) => delete metadata!.ownerReferences);
  await copy('has-ports', ({ spec }) => (spec!.ports = [{ port: 80 }]));
  await copy('managed-by-a-user', () => {}, 'kubectl-create');
}

test("restarts write nothing on anyone else's objects", async () => {
  const [imitated, taken, long, shop, ...neighbours] = await Promise.all(
    ['look-alikes', 'taken-over', 'n'.repeat(63), 'shop', 'sho', 'shop-eu', 'shop2'].map((name) => lab.namespace(name)),
  );
  const watched = [imitated, taken, long, shop].map(({ name }) => name);
  const scope = ['--namespaces', [...watched, 'shop-eu'].join(), '--exclude-namespaces', 'shop-eu,sho'];
  const start = () => lab.startOperator({ name: NAME, args: ['--service-settle', '1s', ...scope] });
  lab.kubelet.holdBack(({ metadata }) => [imitated.name, taken.name].includes(metadata.namespace));
  await lab.api.create(deployment(imitated.name, 'model'));
  await lab.api.create(deployment(taken.name, 'adopted'));
  // Names that are too long, or otherwise unfit, for a label or a Service.
  for (const name of ['frontend', 'a'.repeat(52)]) await lab.api.create(service(long.name, name));
  for (const [index, name] of UNFIT.entries())
    await lab.api.create(deployment(long.name, name, { labels: { app: `app-${index}` } }));
  // Namespaces whose names begin with each other.
  for (const { name } of [shop, ...neighbours]) {
    await lab.api.create(service(name, 'storefront'));
    await lab.api.create(deployment(name, 'basket'));
  }

  const first = await start();
  const [model] = await Promise.all([
    imitated.waitForService('model'),
    taken.waitForService('adopted'),
    long.waitForRunning('', UNFIT.length),
    shop.waitForRunning(),
  ]);
  const generated = (await long.services()).map(({ metadata }) => metadata).filter((each) => each.ownerReferences);
  expect(new Set(generated.map(({ ownerReferences }) => ownerReferences[0].name))).toEqual(new Set(UNFIT));
  await lab.controlPlane.kubectl(['apply', '-f', '-'], JSON.stringify(service(taken.name, 'adopted')));
  await taken.waitForEvent('ServiceHandedOver', 'Service', 'adopted');
  await first.stop();

  await imitate(imitated, model);
  const before = (await lab.api.list('/api/v1/services')).filter(({ metadata }) => metadata.name !== 'model');
  // Now each of those selects a Pod for which a generated Service must be deleted.
  await lab.api.create(pod(imitated.name, 'host', { labels: { app: 'model' }, spec: { hostNetwork: true } }));
  await lab.api.create(pod(taken.name, 'host', { labels: { app: 'adopted' }, spec: { hostNetwork: true } }));
  const witnesses = ['after-stop', 'after-kill'];
  for (const witness of witnesses) {
    const successor = await start();
    await imitated.waitForNoService('model');
    await Promise.all([imitated, taken, long, shop].map((ns) => ns.witness(`${witness}-${ns.name.at(0)}`)));
    await successor.kill();
  }

  expect(await lab.api.list('/api/v1/services')).toEqual(expect.arrayContaining(before));
  expect(first.writes().filter(({ namespace }) => namespace && !watched.includes(namespace))).toEqual([]);
  const writes: string[] = [
    'create services look-alikes/model',
    'delete services look-alikes/model',
    'create services taken-over/adopted',
    ...Array(4).fill('patch services taken-over/adopted'),
    ...generated.map(({ name }) => `create services ${long.name}/${name}`),
    'create services shop/basket',
    ...watched.flatMap((ns) => witnesses.map((witness) => `create services ${ns}/${witness}-${ns.at(0)}`)),
  ];
  expect(otherWrites(first)).toEqual(writes.toSorted());
});
