import type { KubernetesObject, V1Lease } from '@kubernetes/client-node';
import { documented } from '../lab/docs.ts';
import { eventually } from '../lab/eventually.ts';
import type { Pod } from '../lab/kubernetes/kubelet.ts';
import { Namespace } from '../lab/kubernetes/namespace.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import type { Finding, Status } from '../lab/operator.ts';
import { type Cluster, sharedCluster } from './cluster.ts';
import { waitForReady } from './pods.ts';

const REPLICAS = 'app.kubernetes.io/name=meshhealth';

/** The release "meshhealth" in Consul's namespace, where the docs put it. */
export class Release {
  readonly namespace: Namespace;
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.namespace = new Namespace(cluster.api, 'consul');
  }

  async exists(): Promise<boolean> {
    return (await this.#cluster.shell('helm list --short')).includes('meshhealth');
  }

  /** Runs the README's commands, and returns what they print. */
  installAsInReadme(): Promise<string> {
    return this.#cluster.shell(documented('README.md', 'Install')[0]!);
  }

  /** Leaves the cluster as if the operator had never been there, but for the Services that it made. */
  async remove(): Promise<void> {
    await this.#cluster.shell('helm uninstall meshhealth --ignore-not-found');
    await this.waitForNoPods();
    await this.#cluster.shell(
      'kubectl delete --ignore-not-found crd/meshhealths.meshhealth.dev crd/meshfindings.meshhealth.dev crd/meshrepairs.meshhealth.dev crd/meshsummaries.meshhealth.dev lease/meshhealth-cluster lease/meshhealth-cluster-suspension',
    );
  }

  pods(): Promise<Pod[]> {
    return this.namespace.pods(REPLICAS);
  }

  async waitForNoPods(): Promise<void> {
    await eventually("the operator's Pods to go", async () => (await this.pods()).length === 0);
  }

  /** Waits for two ready replicas, one of which leads and can read every source. */
  async waitUntilWorking(): Promise<{ leader: Pod; standby: Pod }> {
    const pods = await waitForReady(this.namespace, REPLICAS, 2);
    const leader = await eventually('a replica to lead', async () => {
      const holder = await this.leaseHolder();
      return pods.find(({ metadata }) => metadata.name === holder);
    });
    await this.waitForCondition('Ready');
    return { leader, standby: pods.find((each) => each !== leader)! };
  }

  /** The name of the Pod that holds the Lease. */
  async leaseHolder(): Promise<string | undefined> {
    const path = '/apis/coordination.k8s.io/v1/namespaces/consul/leases/meshhealth-cluster';
    return (await this.#cluster.api.get<V1Lease>(path)).spec?.holderIdentity?.split('_')[0];
  }

  async status(): Promise<Status> {
    return (await this.#cluster.api.get<KubernetesObject & { status?: Status }>(`${MESHHEALTHS}/cluster`)).status ?? {};
  }

  async waitForCondition(type: 'Ready' | 'Healthy'): Promise<void> {
    const holds = async () => {
      const condition = (await this.status()).conditions?.find((each) => each.type === type);
      if (condition?.status !== 'True') throw new Error(JSON.stringify(condition));
      return true;
    };
    await eventually(`the condition ${type}`, holds, { timeoutMs: 90_000 });
  }

  waitForFinding(reason: string, name: string): Promise<Finding> {
    const find = async () =>
      (await this.status()).findings?.find((finding) => finding.reason === reason && finding.subject.name === name);
    return eventually(`a ${reason} finding on ${name}`, find, { timeoutMs: 90_000 });
  }
}

/** The shared cluster, with the operator at work in it. */
export async function withOperator(): Promise<{ cluster: Cluster; release: Release }> {
  const cluster = await sharedCluster();
  const release = new Release(cluster);
  if (!(await release.exists())) await release.installAsInReadme();
  await release.waitUntilWorking();
  return { cluster, release };
}
