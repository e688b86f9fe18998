import { once, setMaxListeners } from 'node:events';
import { describeError, UserError } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { KubeClient } from '../kube/client.ts';
import { Lease, LEASES } from '../kube/lease.ts';
import { Ledger } from './ledger.ts';
import { Report } from '../report/index.ts';
import { Metrics, type Readings } from '../report/metrics.ts';
import type { Config } from './config.ts';
import { Controller, type ControllerParts } from './controller.ts';
import { preflight } from './preflight.ts';
import { serve, type Page, type Pages } from './servers.ts';
import { Sources } from './sources.ts';

/** A standby reports no findings, so that no sum over replicas counts one twice. */
const STANDBY = { entries: [], queue: { depth: 0, runningSeconds: [] } };

/** Runs until the signal aborts or the Lease is lost, and resolves once the work in hand is finished. */
export async function runOperator(config: Config, log: Logger, stop: AbortSignal): Promise<'stopped' | 'deposed'> {
  const stopped = once(stop, 'abort');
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
  const leaseName = config.election && {
    namespace: config.election.namespace ?? client.namespace,
    name: `meshhealth-${config.name}`,
  };
  await preflight(client, config, leaseName, log);
  lease = leaseName && new Lease(client, leaseName, log);

  const ledger = new Ledger(config.policy.budget.windowMs);
  let controller: Controller | undefined;
  const report: Report = new Report({
    client,
    name: config.name,
    log,
    metrics,
    ledger,
    repairs: config.policy.repairs,
    hasConsul: config.consul !== undefined,
    inputs: () => sources.all,
    evaluated: () => controller?.evaluated ?? false,
    unchecked: () => [],
    stop,
  });
  const sources = new Sources(client, config, ledger, report, log, fence);
  const readings = (): Readings => ({
    ...sources.readings,
    ...(controller?.readings ?? STANDBY),
    leader: { name: `meshhealth-${config.name}`, leading: lease?.held ?? true },
  });
  await serve(
    '--metrics-bind-address',
    config.metricsAddress,
    new Map([['/metrics', () => metrics.render(readings())]]),
  );
  await serve(
    '--health-probe-bind-address',
    config.probeAddress,
    probePages(() => sources.synced && Boolean(lease ?? controller)),
  );

  // This outlasts the controller, so that a repair in hand keeps its Lease and its sources.
  const running = new AbortController();
  setMaxListeners(0, running.signal);
  const watching = sources.run(running.signal);
  log.info({ name: config.name, repairs: config.policy.repairs }, 'started');
  await lease?.acquire(stop);
  const keeping = lease?.keep(running.signal);
  try {
    if (!stop.aborted) controller = await lead({ config, client, sources, ledger, report, metrics, log });
    await Promise.race([stopped, keeping ?? stopped]);
    await controller?.stop();
  } finally {
    running.abort();
    await keeping;
    await lease?.release();
    await watching;
  }
  if (stop.aborted) log.info('stopped');
  else log.error('lost the Lease; exiting, to start again as a standby');
  return stop.aborted ? 'stopped' : 'deposed';
}

async function lead(parts: ControllerParts): Promise<Controller> {
  const controller = new Controller(parts);
  await controller.start().catch((error: unknown) => {
    throw new UserError(
      `cannot create or read MeshHealth ${parts.config.name}: ${describeError(error)}. Check this account's role.`,
    );
  });
  if (parts.config.election) parts.log.info('leading');
  return controller;
}

/** Neither depends on Consul, which a restart would not bring back, nor on being the leader. */
function probePages(isReady: () => boolean): Pages {
  return new Map([
    ['/healthz', (): Page => ({ text: 'ok\n' })],
    ['/readyz', (): Page => (isReady() ? { text: 'ok\n' } : { status: 503, text: 'the caches are not filled yet\n' })],
  ]);
}
