import * as z from 'zod';
import { silencedBy } from '../../../consul-k8s/annotations.ts';
import { flagsIn } from '../../../consul-k8s/injector.ts';
import { isOfRelease, type Component, type ComponentPod } from '../../../model/kubernetes/component.ts';
import { hasLooped, type ContainerFailure } from '../../../model/kubernetes/pod-failures.ts';
import { validate } from '../../../net/http.ts';
import { many, optional, stringMap } from '../../../net/kube/resource.ts';
import { valueAt } from '../../../util/collections.ts';
import { parseBool } from '../../../util/text.ts';
import { condition, controllerOf, metadata, wordsOf } from '../metadata.ts';
import { faultOf, joined } from '../pods/container-status.ts';
import { podFields, type RawPod } from '../pods/fields.ts';
import { lastingSelector } from '../workloads/projection.ts';
import { lacksPods } from '../workloads/shortfall.ts';

const amount = optional(z.number(), 0);
const container = z.object({
  command: many(z.string()),
  args: many(z.string()),
  env: many(z.object({ name: z.string(), value: z.string().nullish() })),
});
const podSpec = z.object({
  containers: many(container),
  initContainers: many(container),
  volumes: many(z.object({ persistentVolumeClaim: z.object({ claimName: z.string() }).nullish() })),
});

const workload = z.object({
  metadata,
  spec: z.object({
    replicas: optional(z.number(), 1),
    suspend: z.boolean().nullish(),
    template: z.object({ metadata: z.object({ labels: stringMap }).nullish(), spec: podSpec }),
  }),
  status: z.preprocess(
    (status) => status ?? {},
    z.object({
      replicas: amount,
      readyReplicas: amount,
      updatedReplicas: amount,
      desiredNumberScheduled: amount,
      updatedNumberScheduled: amount,
      numberReady: amount,
      conditions: many(condition),
    }),
  ),
});

/** The worst first. */
const VERDICTS = ['Failed=True', 'ReplicaFailure=True', 'Progressing=False'];

export function projectComponent(type: { apiVersion: string; kind: string }, raw: unknown): Component | undefined {
  const { metadata: meta, spec, status } = validate(workload, raw);
  const labels = { ...spec.template.metadata?.labels, ...meta.labels };
  if (!isOfRelease(labels) || meta.deletionTimestamp) return undefined;
  const { kind, apiVersion } = type;
  const holding = (state: string): z.infer<typeof condition>[] =>
    status.conditions.filter((each) => `${each.type}=${each.status}` === state);
  const [verdict] = VERDICTS.flatMap(holding);
  const isOver = Boolean(spec.suspend) || holding('Complete=True').length > 0;
  const isDaemonSet = kind === 'DaemonSet';
  return {
    apiVersion,
    kind,
    namespace: meta.namespace,
    name: meta.name,
    uid: meta.uid,
    role: labels.component ?? '',
    release: labels.release,
    selector: lastingSelector(kind, valueAt(raw, ['spec', 'selector'])),
    silenced: silencedBy(meta.annotations),
    wanted: isDaemonSet ? status.desiredNumberScheduled : isOver ? 0 : spec.replicas,
    lacksPods: !isOver && lacksPods(kind, raw),
    rolling: isDaemonSet
      ? status.updatedNumberScheduled < status.desiredNumberScheduled
      : status.updatedReplicas > 0 && status.updatedReplicas < status.replicas,
    ready: isDaemonSet ? status.numberReady : status.readyReplicas,
    verdict: verdict && {
      type: verdict.type,
      reason: verdict.reason ?? '',
      message: wordsOf(verdict.message),
      at: verdict.lastTransitionTime ?? 0,
    },
    flags: labels.component === 'sync-catalog' ? flagsIn(lineOf(spec.template.spec.containers), 'sync-catalog') : {},
    pods: [],
  };
}

const wholePod = z.object({ spec: podSpec, status: z.object({ conditions: many(condition) }).nullish() });

export function projectComponentPod(raw: unknown): ComponentPod | undefined {
  const pod = podFields.parse(raw);
  const { namespace, name, uid, labels, creationTimestamp = 0, deletionTimestamp } = pod.metadata;
  const controller = controllerOf(pod.metadata);
  const isRun = controller?.kind === 'Job';
  // What was evicted stays for days beside its replacement.
  const isOver = pod.status.phase === 'Succeeded' || (pod.status.phase === 'Failed' && !isRun);
  if (!isOfRelease(labels) || isOver) return undefined;
  const { spec, status } = validate(wholePod, raw);
  const conditions = new Map(status?.conditions.map((each) => [each.type, each]));
  const [ready, scheduled] = [conditions.get('Ready'), conditions.get('PodScheduled')];
  const isUnscheduled = scheduled?.status === 'False';
  const began = pod.status.startTime ?? creationTimestamp;
  const unreadySince = (isUnscheduled ? scheduled : ready)?.lastTransitionTime ?? began;
  return {
    namespace,
    name,
    uid,
    labels,
    controller,
    nodeName: pod.spec.nodeName || undefined,
    unreadySince: isRun && !isUnscheduled ? began : ready?.status === 'True' ? undefined : unreadySince,
    deletedAt: deletionTimestamp,
    unscheduled: isUnscheduled ? wordsOf(scheduled.message ?? scheduled.reason) : undefined,
    container: failingContainer(pod, began, isRun),
    claims: spec.volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []),
    grpc: grpcOf(spec),
  };
}

function failingContainer({ spec, status }: RawPod, began: number, isRun: boolean): ContainerFailure | undefined {
  const pending = joined(spec.initContainers, status.initContainerStatuses).find(({ state, restartPolicy, ready }) =>
    restartPolicy ? !ready : state.terminated?.exitCode !== 0,
  );
  if (pending) return faultOf(pending, began);
  const failures = joined(spec.containers, status.containerStatuses).flatMap((each) => {
    const failure = faultOf(each, began);
    return failure && (isRun || !each.ready || hasLooped(failure)) ? failure : [];
  });
  return failures.find(({ exit, blocked }) => exit ?? blocked) ?? failures[0];
}

function lineOf(containers: readonly z.infer<typeof container>[]): string {
  return containers.flatMap(({ command, args }) => [...command, ...args]).join(' ');
}

/** consul-k8s's own programs take it from variables, and a dataplane from flags. */
function grpcOf({ containers, initContainers }: z.infer<typeof podSpec>): ComponentPod['grpc'] {
  const variables = new Map(
    [...containers, ...initContainers].flatMap(({ env }) => env).map((each) => [each.name, each]),
  );
  const port = Number(variables.get('CONSUL_GRPC_PORT')?.value);
  if (port) return { port, tls: parseBool(variables.get('CONSUL_USE_TLS')?.value ?? undefined) ?? false };
  const flags = flagsIn(` ${lineOf(containers)}`, '');
  const dialled = Number(flags['grpc-port']?.at(-1));
  return dialled ? { port: dialled, tls: !('tls-disabled' in flags) } : undefined;
}
