import { once, setMaxListeners } from 'node:events';
import type { Check } from '../engine/check.ts';
import { Controller } from '../engine/controller.ts';
import { Ledger } from '../engine/ledger.ts';
import { liveModules } from '../engine/modules.ts';
import { clientsOf, Sources, sourcesOf } from '../engine/sources.ts';
import { writerOf } from '../engine/writer.ts';
import { ConsulClient } from '../net/consul/client.ts';
import { KubeClient } from '../net/kube/client.ts';
import { Lease, LEASES } from '../net/kube/lease.ts';
import { MEMBERS } from '../sources/consul/members.ts';
import { COMPONENTS } from '../sources/kubernetes/components/index.ts';
import { SERVICES } from '../sources/kubernetes/services/index.ts';
import { needsConsul } from '../sources/source.ts';
import { SYSTEM_CLOCK as clock } from '../util/clock.ts';
import { describeError, UserError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import type { SourceStatus } from '../util/source-status.ts';
import type { Config } from './config.ts';
import { countDeletions } from './deleted-services.ts';
import { serve, type Page, type Pages } from './http-servers.ts';
import { Metrics, type Readings } from './metrics.ts';
import { preflight } from './preflight.ts';
import { RepairRecords } from './records/writer.ts';
import { Report } from './report.ts';
import { controlPlaneOf } from './status/control-plane.ts';
import { sourceStates } from './status/status.ts';

/** Runs until the signal aborts or the Lease is lost, and resolves once the work in hand is finished. */
export async function runOperator(
  checks: readonly Check[],
  config: Config,
  log: Logger,
  stop: AbortSignal,
): Promise<'stopped' | 'deposed'> {
  const { settings, policy } = config;
  const modules = liveModules(checks);
  const name = settings.operatorName;
  const ending = new AbortController();
  const ended = once(ending.signal, 'abort');
  stop.addEventListener('abort', () => ending.abort());
  const metrics = new Metrics();
  let lease: Lease | undefined;
  // A Lease fences nothing by itself, so every write asks at the last moment.
  const fence = (): void => {
    if (lease && !lease.held) throw new Error('this replica is not the leader');
  };
  const client = new KubeClient(config.kube, {
    beforeWrite: (path) => path.startsWith(`/apis/${LEASES.apiVersion}/`) || fence(),
    onReply: (labels) => metrics.requests.inc(labels),
  });
  const consul = config.consul && new ConsulClient(config.consul, fence);
  const leaseName = { namespace: config.election?.namespace ?? client.namespace, name: `meshhealth-${name}` };
  await preflight(client, modules, config, config.election && leaseName, log);
  lease = config.election && new Lease(client, leaseName, log);

  const ledger = new Ledger(policy.budget.windowMs, clock);
  const clients = clientsOf(client, consul, settings);
  const watched = sourcesOf(modules, consul !== undefined);
  const sources = new Sources(watched, { ...clients, log, memory: ledger });
  const records = new RepairRecords(client, name, log);
  let controller: Controller | undefined;
  const report = new Report({
    client,
    name,
    namespace: leaseName.namespace,
    scope: settings.scope,
    log,
    metrics,
    ledger,
    repairs: policy.repairs,
    hasConsul: consul !== undefined,
    sources: (): SourceStatus[] => statuses,
    evaluated: () => controller?.evaluated ?? false,
    unchecked: () => controller?.unchecked ?? [],
    notes: () => (records.absence ? [records.absence] : []),
    controlPlane: () => controlPlaneOf(sources, settings),
    stop: ending.signal,
  });
  sources.on('change', (source) => source === COMPONENTS && report.touch());
  const ofKubernetes = [...sources.statuses(watched.filter((source) => !needsConsul(source))), report.status];
  const statuses = [...ofKubernetes, ...sources.statuses(watched.filter(needsConsul))];
  for (const status of statuses) status.on('change', () => logChange(status, log));
  const readings = (): Readings => {
    const members = sources.watchOf(MEMBERS);
    return {
      sources: sourceStates(statuses),
      members: members?.statuses[0]?.failure ? undefined : members?.value[0],
      // A standby reports no findings, so that no sum over replicas counts one twice.
      entries: report.openEntries(),
      silenced: report.silencedEntries(),
      queue: controller?.queue ?? { depth: 0, runningSeconds: [] },
      leader: { name: leaseName.name, leading: lease?.held ?? true },
    };
  };
  const essential = [
    ...sources.statuses(watched.filter((source) => !needsConsul(source) && !source.optional)),
    report.status,
  ];
  const isReady = (): boolean => essential.every(({ lastSuccess }) => lastSuccess) && Boolean(lease ?? controller);
  await serve(
    '--metrics-bind-address',
    config.metricsAddress,
    new Map([['/metrics', () => metrics.render(readings())]]),
  );
  await serve('--health-probe-bind-address', config.probeAddress, probePages(isReady));

  // This outlasts the controller, so that a repair in hand keeps its Lease and its sources.
  const running = new AbortController();
  setMaxListeners(0, running.signal);
  const watching = Promise.all([
    sources.run(running.signal),
    report.watch(running.signal),
    records.watch(running.signal),
  ]);
  log.info({ name, repairs: policy.repairs }, 'started');
  await lease?.acquire(stop);
  const keeping = lease?.keep(running.signal).finally(() => ending.abort());
  try {
    if (!stop.aborted) {
      await report.start().catch((error: unknown) => {
        throw new UserError(
          `cannot create or read MeshHealth ${name}: ${describeError(error)}. Check this account's role.`,
        );
      });
      const writer = writerOf(clients, log, countDeletions(metrics, clock, sources.watchOf(SERVICES)?.value));
      const context = { clock, policy, sources, clients, writer, ledger, report, records, metrics, log };
      controller = new Controller(modules, context);
      report.on('spec', () => controller?.decideAgain());
      records.on('change', () => controller?.decideAgain()).on('change', () => report.touch());
      records.start();
      if (lease) log.info('leading');
    }
    await ended;
    await controller?.stop();
    if (controller) await Promise.all([report.stop(), records.stop()]);
  } finally {
    running.abort();
    await keeping;
    if (stop.aborted) await signOff(report, lease);
    await lease?.release();
    await watching;
    await consul?.close().catch((error: unknown) => log.warn(`cannot log out of Consul: ${describeError(error)}`));
  }
  if (stop.aborted) log.info('stopped');
  else log.error('lost the Lease; exiting, to start again as a standby');
  return stop.aborted ? 'stopped' : 'deposed';
}

/** The last replica to stop leaves nothing green. One that has a successor changes nothing. */
async function signOff(report: Report, lease: Lease | undefined): Promise<void> {
  if (lease?.held) await lease.handOver();
  // With no election each upgrade looks like this, and would write every MeshFinding twice.
  if (lease?.held ?? true) await report.markStopped({ findings: lease !== undefined });
}

function logChange({ source, failure, absence }: SourceStatus, log: Logger): void {
  if (absence) log.info({ source }, `going without ${source}: ${absence}`);
  else if (failure) log.warn({ source }, `cannot see ${source}: ${failure.why}`);
  else log.info({ source }, `watching ${source}`);
}

/** Neither depends on Consul, which a restart would not bring back, nor on being the leader. */
function probePages(isReady: () => boolean): Pages {
  return new Map([
    ['/healthz', (): Page => ({ text: 'ok\n' })],
    ['/readyz', (): Page => (isReady() ? { text: 'ok\n' } : { status: 503, text: 'the caches are not filled yet\n' })],
  ]);
}
