import type { Command } from 'commander';
import type { WantedCall } from '../explain/call/index.ts';
import { explain } from '../explain/index.ts';
import { parseTarget } from '../explain/target.ts';
import { parseDialled, type Dialled } from '../model/calls/dialled.ts';
import { KubeClient } from '../net/kube/client.ts';
import { runEphemeral } from '../net/kube/ephemeral.ts';
import { forwardPort } from '../net/kube/port-forward.ts';
import { wantsColour } from '../output/check.ts';
import { explainJson, explainText } from '../output/explain.ts';
import { UserError } from '../util/errors.ts';
import { printable } from '../util/text.ts';
import { readCluster } from './shared/cluster.ts';
import { confirmed } from './shared/confirm.ts';
import { readOnly } from './shared/consul-access.ts';
import { addCheckingOptions, addExamples, isFailing, type CheckingOptions } from './shared/options.ts';
import { parseName } from './shared/values.ts';

interface ExplainOptions extends CheckingOptions {
  readonly namespace?: string;
  readonly to?: Dialled;
  readonly probe?: boolean;
  readonly probeImage: string;
  readonly yes?: boolean;
}

export function addExplainCommand(program: Command): void {
  const command = program
    .command('explain')
    .description('say why one workload or Pod, or one of its calls, does not work in the mesh')
    .usage('TYPE/NAME [options]')
    .argument('<TYPE/NAME>', 'as for kubectl, such as deploy/web or pod/web-abc')
    .argument('[NAME]', 'if the type stands alone, as in "deploy web"')
    .option('-n, --namespace <name>', "its namespace (default: the kubeconfig's)", parseName)
    .option('--to <target>', 'also follow its calls to a Consul service, or to what it dials', parseDialled)
    .option('--probe', 'with --to: make one real call from its Pod')
    .option('--probe-image <image>', 'with --probe: the busybox for an ephemeral container', 'busybox:1.37')
    .option('-y, --yes', 'with --probe: add that container without asking');
  addExamples(command, {
    'explain deploy/web -n shop --consul-address auto': 'the first broken step, and the command to run',
    'explain pod/web-abc --to db --consul-address auto': 'also why it cannot call db',
    'explain deploy/web --to http://front/admin --probe': 'and try that call once',
  });
  addCheckingOptions(command).action((first: string, second: string | undefined) =>
    run(first, second, command.opts<ExplainOptions>()),
  );
}

async function run(first: string, second: string | undefined, options: ExplainOptions): Promise<void> {
  const wanted = parseTarget(first, second);
  const call = callIn(options);
  const explanation = await readCluster(
    options,
    (own) => [options.namespace ?? own],
    (live) => explain(live, wanted, call),
  );
  const { steps, findings, unseen } = explanation;
  for (const problem of unseen) console.error(`meshhealth: ${printable(problem)}`);
  const coloured = wantsColour();
  process.stdout.write(options.output === 'json' ? explainJson(explanation) : explainText(explanation, coloured));
  const failing = isFailing(findings, options) || steps.some(({ result }) => result === 'failed');
  process.exitCode = failing ? 1 : unseen.length > 0 ? 2 : 0;
}

function callIn(options: ExplainOptions): WantedCall | undefined {
  const { to: dialled, probe, probeImage: image, yes } = options;
  if (probe && !dialled) throw new UserError('--probe needs a call to make. Add --to TARGET.');
  if (!dialled || !probe) return dialled && { dialled };
  // Unlike the one that reads, it may add an ephemeral container.
  const kube = new KubeClient(options, { beforeWrite: (path) => path.endsWith('/ephemeralcontainers') || readOnly() });
  // Standard output may be JSON.
  const confirm = async (question: string): Promise<boolean> => yes ?? confirmed(printable(question), process.stderr);
  return {
    dialled,
    probe: {
      image,
      confirm,
      forwardPort: (...port) => forwardPort(kube, ...port),
      runEphemeral: (...container) => runEphemeral(kube, ...container),
    },
  };
}
