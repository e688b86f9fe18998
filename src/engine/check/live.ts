// One pass over a live cluster, with no caches and no memory.
import type { ConsulClient } from '../../consul/client.ts';
import { describeError, hasStatus } from '../../util/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { list } from '../../kube/list.ts';
import { Owners } from '../../inputs/owners.ts';
import { podsOf } from '../../inputs/pods.ts';
import { withinScope, type Named, type Resource } from '../../kube/resource.ts';
import { servicesOf } from '../../inputs/services.ts';
import type { Version } from '../../model/annotations.ts';
import type { CheckedFinding, CheckResult } from '../../model/check.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { Problem } from '../../model/problem.ts';
import { renderFinding, worstFirst } from '../../model/finding.ts';
import { inScope, requestNamespaces, type Scope } from '../../model/scope.ts';
import { count, listOf } from '../../util/text.ts';
import { Namespace } from '../../model/namespace.ts';
import type { ClusterClaim } from '../../model/ownership.ts';
import { checkCatalog, type CatalogCheck, type Part } from './live-catalog.ts';
import { nameHolderAmong, surveyNamespace } from '../../modules/services/evaluate.ts';

const ONE_PASS =
  'This is one pass, so it cannot tell whether a finding lasts. A rollout or a restart can cause one briefly.';

export interface LiveCheck {
  readonly kube: KubeClient;
  readonly consul: ConsulClient | undefined;
  readonly scope: Scope;
  readonly claim: ClusterClaim;
  readonly instance: string;
  readonly consulK8sVersion: Version | undefined;
  readonly onProgress: (step: string) => void;
}

export async function checkLive(check: LiveCheck): Promise<CheckResult> {
  const since = new Date().toISOString();
  const { consul } = check;
  const kubernetes = await checkKubernetes(check);
  const parts = [kubernetes, ...(consul ? await checkCatalog({ ...check, ...kubernetes, consul }) : [])];
  const problems = parts.flatMap((part) => part.problems);
  const findings = problems.flatMap(({ finding, plan }): CheckedFinding[] =>
    finding ? [{ ...renderFinding(finding), since, held: plan?.hold }] : [],
  );
  const skipped = check.scope.namespaces?.filter((name) => !inScope(check.scope, name)) ?? [];
  return {
    findings: findings.toSorted(worstFirst),
    services: problems.flatMap(({ finding, suggestion }) => (finding && suggestion) ?? []),
    unseen: parts.flatMap((part) => part.unseen),
    notes: [
      ...parts.flatMap((part) => part.notes ?? []),
      ...skipped.map((name) => `Namespace ${name} was not checked, since consul-k8s skips it.`),
      ...(check.consul ? [] : ["Consul's catalog was not checked. Give --consul-address to include it."]),
      ...(findings.length > 0 ? [ONE_PASS] : []),
    ],
    covered: listOf(parts.flatMap((part) => part.covered ?? [])) || 'nothing',
  };
}

async function checkKubernetes(check: LiveCheck): Promise<Part & Pick<CatalogCheck, 'namespaces' | 'watches'>> {
  const read = new Set<string | undefined>();
  const unseen: string[] = [];
  const namespaces: Namespace[] = [];
  for (const name of requestNamespaces(check.scope)) {
    try {
      namespaces.push(...(await readNamespaces(check, name, unseen)));
      read.add(name);
    } catch (error) {
      const fix = name === undefined && hasStatus(error, 403) ? '. Name the namespaces that you can read with -n' : '';
      unseen.push(`cannot read ${name ? `namespace ${name}` : 'the cluster'}: ${describeError(error)}${fix}`);
    }
  }
  const owners = new Owners(check.kube);
  const clusterView = { recentlyDeleted: [], nameHolder: nameHolderAmong(() => namespaces) };
  const problems: Problem[] = [];
  for (const [index, namespace] of namespaces.entries()) {
    check.onProgress(`checking namespace ${index + 1} of ${namespaces.length}`);
    problems.push(...(await surveyNamespace(namespace, owners, clusterView)));
  }
  const unread = await owners.unread();
  if (unread[0])
    unseen.push(
      `cannot read ${count(unread.length, 'workload')}, so some findings name a ReplicaSet or a Job: ${unread[0].why}`,
    );
  const pods = namespaces.reduce((sum, { applications }) => sum + applications.length, 0);
  const watches = (name: string): boolean => inScope(check.scope, name) && (read.has(name) || read.has(undefined));
  return { problems, unseen, covered: count(pods, 'mesh Pod'), namespaces, watches };
}

/** Without both lists there is no result: Pods alone would all seem to lack a Service. */
async function readNamespaces(check: LiveCheck, only: string | undefined, unseen: string[]): Promise<Namespace[]> {
  const read = async <T extends Named>(resource: Resource<T>): Promise<Map<string | undefined, T[]>> => {
    const { items } = await list(check.kube, withinScope(resource, check.scope), {
      namespace: only,
      onProgress: (objects) => check.onProgress(`read ${objects} ${resource.plural}`),
      onMalformed: (error) => unseen.push(`cannot read one of the ${resource.plural}: ${describeError(error)}`),
    });
    return groupBy(items, ({ namespace }) => namespace);
  };
  // Services come second, so that one made along with a Pod is not missed.
  const pods = await read(podsOf(check.consulK8sVersion));
  const services = await read(servicesOf(check.instance));
  const names = unique([...pods.keys(), ...services.keys()]);
  if (only !== undefined && names.length === 0 && (await new Owners(check.kube).isTerminating(only))) {
    throw new Error('it does not exist, or is being deleted. Check the spelling');
  }
  return names.map((name = '') => new Namespace(name, pods.get(name) ?? [], services.get(name) ?? []));
}
