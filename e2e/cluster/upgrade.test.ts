import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { KubernetesObject } from '@kubernetes/client-node';
import { beforeEach, expect, test } from 'vitest';
import { pinnedBase } from '../containers/images.ts';
import { documented } from '../lab/docs.ts';
import { eventually } from '../lab/eventually.ts';
import { deployment, service } from '../lab/kubernetes/workloads.ts';
import { type Cluster, sharedCluster } from './cluster.ts';
import { isHandedOut, rescued } from './mesh.ts';
import { restarts, runnable, waitForReady } from './pods.ts';
import { Release } from './release.ts';
import { checkOutReleased } from '../released/build.ts';

let cluster: Cluster;
let release: Release;

beforeEach(async () => {
  cluster = await sharedCluster();
  release = new Release(cluster);
  await release.remove();
});

/** The release's own chart, and an image from its own Dockerfile. */
async function installReleased(): Promise<void> {
  const folder = mkdtempSync(join(cluster.processes.folder, 'released-'));
  checkOutReleased(folder);
  const bases = ['BUILD_IMAGE', 'RUNTIME_IMAGE'].map((name) => `--build-arg ${name}=${pinnedBase().image}`).join(' ');
  await cluster.shell(`
    cd '${folder}'
    docker build ${bases} -t "$REGISTRY/meshhealth:released" .
    docker push "$REGISTRY/meshhealth:released"
    helm install meshhealth config/chart --wait --set image.repository="$REGISTRY/meshhealth",image.tag=released`);
}

/** Any write to an object changes its version. */
async function versions(namespace: string): Promise<string[]> {
  const kinds = 'services,endpoints,deployments,pods,configmaps,serviceaccounts';
  const { items }: { items: KubernetesObject[] } = JSON.parse(
    await cluster.shell(`kubectl get ${kinds} -n ${namespace} -o json`),
  );
  // The kubelet and the controllers write these kinds' status, so there a change shows in the generation.
  return items.map(
    ({ kind, metadata }) =>
      `${kind} ${metadata?.name} ${metadata?.uid} ${metadata?.generation ?? metadata?.resourceVersion}`,
  );
}

async function images(): Promise<string[]> {
  return (await release.pods()).flatMap(({ status }) => status?.containerStatuses?.[0]?.imageID ?? []);
}

test("an upgrade from the last release, and an uninstall, leave every user's object as it was", async () => {
  const store = await cluster.namespace('store');
  await cluster.api.create(service(store.name, 'web'));
  await cluster.api.create(deployment(store.name, 'web', runnable({}, { ports: [{ containerPort: 80 }] })));
  await installReleased();
  await release.waitUntilWorking();
  const [releasedImage] = await images();
  const worker = await rescued(cluster, store, 'packer');
  await waitForReady(store, 'app=web');
  const isServed = () => isHandedOut(cluster, 'packer', worker);
  await eventually('Consul to hand the Pod out', isServed);
  await cluster.shell(
    'kubectl create configmap -n consul neighbour && kubectl wait -n store endpoints/web --for=jsonpath={.subsets[0].addresses}',
  );
  const before = await versions(store.name);
  expect(await store.serviceNames()).toEqual(['packer', 'web']);

  await cluster.shell(documented('docs/install.md', 'Build the image').join('\n'));
  // An empty tag is the chart's own.
  await cluster.shell(`${documented('docs/install.md', 'Upgrade').join('\n').trim()} --set image.tag= --wait`);
  await eventually("the release's Pods to go", async () => !(await images()).includes(releasedImage));
  await release.waitUntilWorking();
  await rescued(cluster, await cluster.namespace('upgraded'), 'upgraded');
  expect(await versions(store.name)).toEqual(before);

  const [uninstall, listGenerated] = documented('docs/install.md', 'Uninstall');
  await cluster.shell(uninstall);
  await release.waitForNoPods();
  await waitForGarbageCollector();
  expect(await versions(store.name)).toEqual(before);
  expect((await store.pods()).map(restarts)).toEqual([0, 0]);
  expect(await isServed()).toBe(true);
  expect(await cluster.shell(listGenerated)).toMatch(/^store +packer +ClusterIP +None /m);
  const neighbours = await cluster.shell('kubectl get configmap/neighbour service/consul-server -o name');
  expect(neighbours).toBe('configmap/neighbour\nservice/consul-server\n');
});

/** Has one orphan collected, so that whatever lost its owner earlier has had its turn. */
async function waitForGarbageCollector(): Promise<void> {
  const witness = await cluster.namespace('upgraded');
  await cluster.shell('kubectl delete deployment -n upgraded upgraded');
  await witness.waitForNoService('upgraded');
}

test('the install page gives a working operator, and the runbook shows why one cannot start', async () => {
  await cluster.shell(documented('docs/install.md', 'Build the image').join('\n'));
  const printed = await cluster.shell(documented('docs/install.md', 'Install the chart').join('\n'));
  expect(printed).toContain('deployment "meshhealth" successfully rolled out');
  await release.waitUntilWorking();

  await cluster.shell(`
    kubectl scale deployment/meshhealth --replicas 0
    kubectl set env deployment/meshhealth CONSUL_CACERT=/no/such/ca.pem`);
  await release.waitForNoPods();
  await cluster.shell('kubectl scale deployment/meshhealth --replicas 1');
  const diagnosis = documented('docs/runbooks.md', 'MeshHealthAbsent > Diagnosis').join('\n');
  await release.namespace.waitForPods('restarted', (replica) => restarts(replica) > 0);
  const diagnosed = await eventually("the last container's log", async () => {
    const lines = (await cluster.shell(diagnosis)).trim().split('\n');
    if (!lines.at(-1)?.includes('/no/such/ca.pem')) throw new Error(lines.join('\n'));
    return lines.join('\n');
  });
  expect(diagnosed).toMatch(/^cluster /m);
  expect(diagnosed).toMatch(/^pod\/meshhealth-\S+ +0\/1 /m);
  expect(diagnosed).toMatch(/^lease\S+\/meshhealth-cluster /m);
  await release.remove();
});
