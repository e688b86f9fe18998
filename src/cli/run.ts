import { Option, type Command } from 'commander';
import { LIMITS } from '../api/meshhealth.ts';
import type { RepairName } from '../api/problem.ts';
import { CHECKS } from '../checks/index.ts';
import type { Version } from '../consul-k8s/releases.ts';
import { requestNamespaces } from '../model/kubernetes/scope.ts';
import { DEFAULT_LOAD, type ConsulFlags } from '../net/consul/settings.ts';
import type { Config } from '../operator/config.ts';
import { keepHeapSmall } from '../operator/heap.ts';
import type { BindAddress } from '../operator/http-servers.ts';
import { runOperator } from '../operator/operator.ts';
import { SYSTEM_CLOCK as clock } from '../util/clock.ts';
import { UserError } from '../util/errors.ts';
import { createLogger, LOG_FORMATS, LOG_LEVELS } from '../util/log.ts';
import { consulInCluster } from './shared/consul-access.ts';
import {
  addClaimOptions,
  addConnectionOptions,
  addExamples,
  consulAddressOption,
  graceOption,
  parsedOption,
  toClaim,
  type ClaimOptions,
  type ConnectionOptions,
} from './shared/options.ts';
import {
  parseBindAddress,
  parseDuration,
  parseName,
  parseNames,
  parseRelease,
  parseRepairs,
  wholeNumber,
} from './shared/values.ts';

/** Inside Kubernetes' default grace period of 30 s. */
const STOP_DEADLINE_MS = 25_000;

interface RunOptions extends ConnectionOptions, ConsulFlags, ClaimOptions {
  readonly namespaces?: string[];
  readonly excludeNamespaces?: string[];
  readonly consulK8sVersion?: Version;
  readonly repair?: RepairName[];
  readonly serviceSettle: number;
  readonly nodeSettle: number;
  readonly instanceSettle: number;
  readonly grace: number;
  readonly registrationGrace: number;
  readonly sweepInterval: number;
  readonly instanceBudget: number;
  readonly instanceBreaker: number;
  readonly endSessions?: boolean;
  readonly nodeBudget: number;
  readonly budgetWindow: number;
  readonly nodeBreaker: number;
  readonly breakerPercent: number;
  readonly leaderElect?: boolean;
  readonly leaderElectionNamespace?: string;
  readonly metricsBindAddress: BindAddress | false;
  readonly healthProbeBindAddress: BindAddress | false;
  readonly logLevel: (typeof LOG_LEVELS)[number];
  readonly logFormat?: (typeof LOG_FORMATS)[number];
}

export function addRunCommand(program: Command): void {
  // The ledger has to be able to hold a whole budget.
  const budget = wholeNumber(0, LIMITS.removals / 2);
  const command = addConnectionOptions(program.command('run').description('run the operator'))
    .addOption(consulAddressOption())
    .option('--consul-auth-method <name>', 'log in to Consul through this Kubernetes auth method')
    .option('--consul-login-token-file <file>', "the token to log in with (default: the Pod's ServiceAccount token)")
    .addOption(
      parsedOption(
        '--consul-max-requests <count>',
        'requests to Consul a second',
        wholeNumber(10, 10_000),
        String(DEFAULT_LOAD.requestsPerSecond),
      ),
    )
    .addOption(
      parsedOption(
        '--consul-max-connections <count>',
        'connections to Consul',
        wholeNumber(2, 200),
        String(DEFAULT_LOAD.connections),
      ),
    )
    .option('--consul-k8s-version <version>', "the consul-k8s that runs (default: the injector's)", parseRelease)
    .option('--namespaces <list>', 'watch only these namespaces (default: all)', parseNames)
    .option('--exclude-namespaces <list>', 'leave these namespaces alone', parseNames)
    .option(
      '--repair <list>',
      'any of services, nodes, instances; or none (default: services,nodes; with --namespaces, services)',
      parseRepairs,
    )
    .addOption(
      parsedOption('--service-settle <duration>', 'how long a finding on Pods must stand first', parseDuration, '5s'),
    )
    .addOption(parsedOption('--node-settle <duration>', "how long a node's ID must differ first", parseDuration, '20s'))
    .addOption(
      parsedOption(
        '--instance-settle <duration>',
        'how long an entry must outlive its Pod first',
        parseDuration,
        '60s',
      ),
    )
    .addOption(graceOption())
    .addOption(
      parsedOption('--registration-grace <duration>', 'how long a Pod may lack an entry', parseDuration, '60s'),
    )
    .addOption(
      parsedOption('--sweep-interval <duration>', "how often each node's instances are read", parseDuration, '1m'),
    )
    .option('--end-sessions', 'replace a stale node even if it has Consul sessions, unless one deletes its keys')
    .addOption(parsedOption('--node-budget <count>', 'nodes replaced per window without an approval', budget, '5'))
    .addOption(
      parsedOption('--instance-budget <count>', "Pods' entries removed per window without an approval", budget, '100'),
    )
    .addOption(parsedOption('--budget-window <duration>', 'the window of the budget', parseDuration, '10m'))
    .addOption(
      parsedOption('--node-breaker <count>', 'stale nodes that never trip the breaker', wholeNumber(0, 1e6), '3'),
    )
    .addOption(
      parsedOption('--instance-breaker <count>', 'ghosts that never trip the breaker', wholeNumber(0, 1e6), '10'),
    )
    .addOption(
      parsedOption('--breaker-percent <percent>', 'the share that never trips the breaker', wholeNumber(0, 100), '20'),
    )
    .option('--leader-elect', 'share the work with other replicas through a Lease')
    .option('--leader-election-namespace <name>', "the Lease's namespace (default: our own)", parseName)
    .addOption(
      parsedOption('--metrics-bind-address <address>', 'serves /metrics; 0 for none', parseBindAddress, ':8080'),
    )
    .addOption(
      parsedOption(
        '--health-probe-bind-address <address>',
        'serves /healthz and /readyz; 0 for none',
        parseBindAddress,
        ':8081',
      ),
    )
    .addOption(new Option('--log-level <level>', 'the least level logged').choices(LOG_LEVELS).default('info'))
    .addOption(new Option('--log-format <format>', '(default: json; pretty on a terminal)').choices(LOG_FORMATS));
  addExamples(command, {
    'run --repair none --consul-address 127.0.0.1:8500': 'watch the cluster of your kubeconfig, and repair nothing',
    'run --namespaces shop,bank': 'create missing Services in two namespaces, without Consul',
  });
  addClaimOptions(command).action(() => run(command.opts<RunOptions>()));
}

async function run(options: RunOptions): Promise<void> {
  keepHeapSmall();
  const config = await toConfig(options);
  const log = await createLogger(options.logLevel, options.logFormat ?? (process.stdout.isTTY ? 'pretty' : 'json'));
  const stopping = new AbortController();
  let cancelDeadline: (() => void) | undefined;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.once(signal, () => {
      stopping.abort();
      cancelDeadline ??= clock.after(STOP_DEADLINE_MS, () => process.exit(1));
    });
  }
  const outcome = await runOperator(CHECKS, config, log, stopping.signal).finally(() => cancelDeadline?.());
  if (outcome === 'deposed') process.exitCode = 1;
}

async function toConfig(options: RunOptions): Promise<Config> {
  const consul = await consulInCluster(options);
  const scope = { namespaces: options.namespaces, excluded: options.excludeNamespaces ?? [] };
  if (requestNamespaces(scope).length === 0) {
    throw new UserError('every namespace in --namespaces is excluded, or skipped by consul-k8s. List one that is not.');
  }
  // Installs that split a cluster by namespace would otherwise each have a budget for the same nodes.
  const repairs = options.repair ?? (options.namespaces ? ['services'] : ['services', 'nodes']);
  return {
    kube: { kubeconfig: options.kubeconfig, context: options.context },
    consul,
    settings: {
      operatorName: options.name,
      scope,
      claim: toClaim(options),
      consulK8sVersion: options.consulK8sVersion,
      graceMs: options.grace,
      instancePollMs: options.sweepInterval,
      registrationGraceMs: options.registrationGrace,
    },
    policy: {
      repairs: repairs.filter((repair) => repair === 'services' || consul),
      settleMs: { services: options.serviceSettle, nodes: options.nodeSettle, instances: options.instanceSettle },
      waived: options.endSessions ? ['HasSessions'] : [],
      budget: { nodes: options.nodeBudget, instances: options.instanceBudget, windowMs: options.budgetWindow },
      breaker: { nodes: options.nodeBreaker, instances: options.instanceBreaker, percent: options.breakerPercent },
    },
    election: options.leaderElect ? { namespace: options.leaderElectionNamespace } : undefined,
    metricsAddress: options.metricsBindAddress || undefined,
    probeAddress: options.healthProbeBindAddress || undefined,
  };
}
