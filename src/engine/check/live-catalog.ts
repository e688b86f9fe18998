// The catalog's half of a live check.
import PQueue from 'p-queue';
import { requireRead } from '../../consul/acl.ts';
import { readNodes } from '../../inputs/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { mayHoldPods, readCritical, readInstances } from '../../inputs/instances.ts';
import { readGossip, requireAgreement } from '../../inputs/members.ts';
import { describeError } from '../../util/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { list } from '../../kube/list.ts';
import { NODES } from '../../inputs/nodes.ts';
import type { CatalogNode } from '../../model/catalog.ts';
import type { Problem } from '../../model/problem.ts';
import type { NodeInstances } from '../../model/instance.ts';
import { count } from '../../util/text.ts';
import type { Namespace } from '../../model/namespace.ts';
import { ownershipBy, type ClusterClaim } from '../../model/ownership.ts';
import { unregisteredPods } from '../../modules/registration/pod-not-registered.ts';
import { outsidePodCidrBy } from '../../model/pod-ranges.ts';
import { podIndex, readSparingly, surveyGhosts, surveyUnregistered } from '../../modules/registration/evaluate.ts';
import { surveyNodes } from '../../modules/nodes/evaluate.ts';

export interface CatalogCheck {
  readonly kube: KubeClient;
  readonly consul: ConsulClient;
  readonly claim: ClusterClaim;
  readonly namespaces: readonly Namespace[];
  /** Whether a namespace's Pods were read. In any other, every entry would look like a ghost. */
  readonly watches: (namespace: string) => boolean;
  readonly onProgress: (step: string) => void;
}

/** What one part of a check found, and what it could not see. */
export interface Part {
  readonly problems: readonly Problem[];
  readonly unseen: readonly string[];
  readonly notes?: readonly string[];
  readonly covered?: string;
}

export async function checkCatalog(check: CatalogCheck): Promise<Part[]> {
  const failed = (what: string, error: unknown): Part => ({
    problems: [],
    unseen: [`cannot read ${what}: ${describeError(error)}`],
  });
  check.onProgress('reading the catalog');
  try {
    const [{ value: nodes }, gossip] = await Promise.all([readNodes(check.consul), readGossip(check.consul)]);
    requireAgreement(gossip, nodes);
    const problems = await surveyNodes(check.consul, nodes, gossip);
    return [
      { problems: problems.map(unconfirmed), unseen: [], covered: count(nodes.length, 'catalog node') },
      await checkInstances(check, nodes).catch((error: unknown) => failed("Consul's service instances", error)),
    ];
  } catch (error) {
    return [failed("Consul's catalog", error)];
  }
}

async function checkInstances(check: CatalogCheck, catalog: readonly CatalogNode[]): Promise<Part> {
  const { kube, consul, claim, watches } = check;
  const notes: string[] = [];
  const kubeNodes = await list(kube, NODES).catch((error: unknown) => {
    notes.push(
      `Nodes could not be listed, so they prove no catalog node to be this cluster's: ${describeError(error)}`,
    );
  });
  const nodes = await sweep(check, catalog.filter(mayHoldPods));
  const namespaces = new Map(check.namespaces.map((namespace) => [namespace.name, namespace]));
  const pods = check.namespaces.flatMap((namespace) => namespace.all);
  const byName = new Map(pods.map((pod) => [`${pod.namespace}/${pod.name}`, pod]));
  const view = {
    nodes,
    critical: await readCritical(consul),
    watches,
    ownership: ownershipBy(kubeNodes?.items ?? [], claim),
    isOutsidePodCidr: outsidePodCidrBy(kubeNodes?.items ?? [], () => pods, claim),
    podNamed: (namespace: string, name: string) => byName.get(`${namespace}/${name}`),
    pods: podIndex(() => pods),
  };
  const ghosts = await surveyGhosts(view, { read: readSparingly(kube) });
  const absent = unregisteredPods(pods, nodes, (name) => namespaces.get(name), consul.namespace);
  return {
    problems: [...ghosts.problems, ...(await surveyUnregistered(kube, absent))].map(unconfirmed),
    unseen: [],
    notes,
  };
}

async function sweep({ consul, onProgress }: CatalogCheck, nodes: readonly CatalogNode[]): Promise<NodeInstances[]> {
  await requireRead(consul, 'service');
  const reads = new PQueue({ concurrency: 4 });
  try {
    const found = await reads.addAll(
      nodes.map(({ name }, index) => () => {
        onProgress(`reading catalog node ${index + 1} of ${nodes.length}`);
        return readInstances(consul, name);
      }),
    );
    return found.filter((node) => node !== undefined);
  } finally {
    reads.clear();
  }
}

/** Consul and consul-k8s mend most mismatches within minutes, so one sighting is no ground for a removal. */
function unconfirmed(problem: Problem): Problem {
  if (!problem.finding) return problem;
  const message = `Seen once, and perhaps only passing: ${problem.finding.message}`;
  const advice = [
    { prose: 'Check again in three minutes, and act only if it is still there.' },
    ...problem.finding.advice,
  ];
  return { ...problem, finding: { ...problem.finding, message, advice } };
}
