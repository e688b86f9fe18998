import { once, setMaxListeners } from 'node:events';
import { describeError, UserError } from '../io/errors.ts';
import type { Logger } from '../io/log.ts';
import { KubeClient } from '../kube/client.ts';
import { Metrics } from '../report/metrics.ts';
import { sourceStates } from '../report/status.ts';
import type { Config } from './config.ts';
import { Controller } from './controller.ts';
import { preflight } from './preflight.ts';
import { serve, type Page, type Pages } from './servers.ts';
import { Sources } from './sources.ts';

/** Runs until the signal aborts, and resolves once the work in hand is finished. */
export async function runOperator(config: Config, log: Logger, stop: AbortSignal): Promise<void> {
  const stopped = once(stop, 'abort');
  const metrics = new Metrics();
  const client = new KubeClient(config.kube, { onReply: (labels) => metrics.requests.inc(labels) });
  await preflight(client, config, log);
  const sources = new Sources(client, config, log);
  const controller = new Controller({ config, client, sources, metrics, log });
  if (config.metricsAddress)
    await serve('--metrics-bind-address', config.metricsAddress, metricsPages(metrics, sources, controller));
  if (config.probeAddress) await serve('--health-probe-bind-address', config.probeAddress, probePages(sources));

  await controller.start().catch((error: unknown) => {
    throw new UserError(
      `cannot create or read MeshHealth ${config.name}: ${describeError(error)}. Check this account's role.`,
    );
  });
  log.info({ name: config.name, repairs: config.policy.repairs }, 'started');
  // The sources outlast the controller, so that a repair in hand is not blinded by our own stopping.
  const watching = new AbortController();
  setMaxListeners(0, watching.signal);
  const watched = sources.run(watching.signal);
  await stopped;
  await controller.stop();
  watching.abort();
  await watched;
  log.info('stopped');
}

function metricsPages(metrics: Metrics, sources: Sources, controller: Controller): Pages {
  const render = (): Promise<Page> => {
    const watch = sources.consul?.nodes;
    const members = watch?.members.problem ? undefined : watch?.gossip[0];
    return metrics.render({ ...controller.readings, sources: sourceStates(sources.all), members });
  };
  return new Map([['/metrics', render]]);
}

/** Neither depends on Consul: a restart would not bring it back. */
function probePages(sources: Sources): Pages {
  return new Map([
    ['/healthz', (): Page => ({ text: 'ok\n' })],
    [
      '/readyz',
      (): Page => (sources.synced ? { text: 'ok\n' } : { status: 503, text: 'the caches are not filled yet\n' }),
    ],
  ]);
}
