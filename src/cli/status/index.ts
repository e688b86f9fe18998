import type { Command } from 'commander';
import type { Severity } from '../../api/finding.ts';
import { isCurrent } from '../../api/overview.ts';
import { KubeClient, unreachable } from '../../net/kube/client.ts';
import { wantsColour } from '../../output/check.ts';
import { statusJson, statusText } from '../../output/status.ts';
import { readOnly } from '../shared/consul-access.ts';
import {
  addConnectionOptions,
  addExamples,
  addOutputOptions,
  isFailing,
  type ConnectionOptions,
} from '../shared/options.ts';
import { parseName } from '../shared/values.ts';
import { overviewOfMesh, overviewOfNamespace } from './read.ts';

interface StatusOptions extends ConnectionOptions {
  readonly namespace?: string;
  readonly output: string;
  readonly failOn: Severity;
}

export function addStatusCommand(program: Command): void {
  const command = addOutputOptions(
    addConnectionOptions(program.command('status').description('show what the operator sees, in one screen')),
  ).option('-n, --namespace <name>', 'only this one, which takes no more than the role view there', parseName);
  addExamples(command, {
    status: 'the whole mesh, and the next command',
    'status -n shop': "one team's part of it",
  }).action(status);
}

async function status(options: StatusOptions): Promise<void> {
  const { name, namespace } = options;
  const kube = new KubeClient(options, { beforeWrite: readOnly });
  const overview = await (
    namespace === undefined ? overviewOfMesh(kube, name) : overviewOfNamespace(kube, name, namespace)
  ).catch((error: unknown) => Promise.reject(unreachable(kube, error)));
  const coloured = wantsColour();
  process.stdout.write(
    options.output === 'json' ? statusJson(overview, kube.target) : statusText(overview, kube.target, coloured),
  );
  const { state } = overview.operator;
  process.exitCode = isCurrent(state) && isFailing(overview.causes, options) ? 1 : state === 'watching' ? 0 : 2;
}
