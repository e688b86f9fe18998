// What decides whether Consul's CNI plugin is called for a Pod, and whether it can say so.
import * as z from 'zod';
import type { Version } from '../../../consul-k8s/releases.ts';
import { controllerUid, type Pod } from '../../../model/kubernetes/pod.ts';
import { validate } from '../../../net/http.ts';
import { readObject } from '../../../net/kube/read.ts';
import { stringMap } from '../../../net/kube/resource.ts';
import { isRecord } from '../../../util/collections.ts';
import type { Lookup } from '../../source.ts';

export const MULTUS_NETWORKS = 'k8s.v1.cni.cncf.io/networks';

export interface PodNetwork {
  /** The networks that it asks Multus for. */
  readonly networks: string | undefined;
  /**
   * A field that the plugin does not know. The plugin marks a Pod by writing all of it back, which drops that field and
   * is refused. It redirects the Pod all the same.
   */
  readonly unknownField: string | undefined;
}

/** Fields of a Pod's spec, by the minor release of Kubernetes that added them. */
const ADDED: readonly (readonly [minor: number, path: RegExp])[] = [
  [23, /^os$|Probe\.grpc$/],
  [25, /^hostUsers$|^topologySpreadConstraints\.(minDomains|matchLabelKeys|node(Affinity|Taints)Policy)$/],
  [26, /^resourceClaims$/],
  [27, /ontainers\.resizePolicy$/],
  [28, /ontainers\.restartPolicy$/],
  [29, /\.lifecycle\.\w+\.sleep$|\.sources\.clusterTrustBundle$|^affinity\..*\.(mis)?matchLabelKeys$/],
  [30, /securityContext\.appArmorProfile$|\.volumeMounts\.recursiveReadOnly$/],
  [31, /^securityContext\.supplementalGroupsPolicy$|^volumes\.image$|^resourceClaims\.resourceClaim\w+$/],
  [32, /^securityContext\.seLinuxChangePolicy$|^resources$/],
  [33, /\.lifecycle\.stopSignal$/],
  [34, /^hostnameOverride$|\.restartPolicyRules$|\.valueFrom\.fileKeyRef$|\.sources\.podCertificate$/],
];

/** The minor release of Kubernetes whose types the plugin of this consul-k8s is built with, at the least. */
function typesOf([major, minor]: Version): number {
  if (major >= 2) return 35;
  if (major === 0 || minor < 4) return 22;
  return minor === 4 ? 26 : minor === 5 ? 28 : 29;
}

const wholePod = z.object({ metadata: z.object({ annotations: stringMap }), spec: z.unknown() });

/** Only for a Pod that lacks the plugin's mark. Null if it has gone. */
export const POD_NETWORKS: Lookup<Pod, PodNetwork | null> = {
  name: 'network of a Pod',
  permissions: [{ group: '', resources: ['pods'], verbs: ['get'] }],
  // One read serves the replicas of one template.
  key: (pod) => `${controllerUid(pod)} ${pod.labels['controller-revision-hash']} ${pod.injectedVersion?.join('.')}`,
  async read(pod, { kube }) {
    const raw = await readObject(kube, { apiVersion: 'v1', plural: 'pods' }, pod);
    if (raw === undefined) return null;
    const { metadata, spec } = validate(wholePod, raw);
    // The plugin ran when the Pod started, so it was of the release that injected it.
    const newer = ADDED.filter(([minor]) => minor > typesOf(pod.injectedVersion ?? [0, 0, 0]));
    const unknownField = pathsIn(spec).find((path) => newer.some(([, pattern]) => pattern.test(path)));
    return { networks: metadata.annotations[MULTUS_NETWORKS], unknownField };
  },
  isFinal: (answer) => answer !== null,
};

/** Without the places in lists. */
function pathsIn(value: unknown, prefix = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((each) => pathsIn(each, prefix));
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => [prefix + key, ...pathsIn(inner, `${prefix}${key}.`)]);
}
