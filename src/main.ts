import { basename } from 'node:path';
import { Command, CommanderError } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { addExamples } from './cli/shared/options.ts';
import { describeError, UserError } from './util/errors.ts';

/** "Could not tell": a mistake in the options or the set-up, or a bug of ours. */
const EXIT_FAILURE = 2;

const COMMANDS = new Map<string, () => Promise<(program: Command) => void>>([
  ['run', async () => (await import('./cli/run.ts')).addRunCommand],
  ['status', async () => (await import('./cli/status/index.ts')).addStatusCommand],
  ['check', async () => (await import('./cli/check/index.ts')).addCheckCommand],
  ['explain', async () => (await import('./cli/explain.ts')).addExplainCommand],
  ['approve', async () => (await import('./cli/approve/index.ts')).addApproveCommand],
  ['handover', async () => (await import('./cli/handover/index.ts')).addHandoverCommand],
  ['undo', async () => (await import('./cli/undo.ts')).addUndoCommand],
  ['bootstrap', async () => (await import('./cli/bootstrap.ts')).addBootstrapCommand],
  ['ready', async () => (await import('./cli/ready.ts')).addReadyCommand],
]);

const program = new Command(
  basename(process.argv[1] ?? '') === 'kubectl-meshhealth' ? 'kubectl meshhealth' : 'meshhealth',
)
  .description(manifest.description)
  .version(manifest.version)
  .exitOverride()
  .configureOutput({
    outputError: (text, write) => write(`meshhealth: ${describeError(text.replace(/^error: /, ''))} (see --help)\n`),
  });
// The others' code would stay in the operator's memory.
const named = COMMANDS.get(process.argv[2] ?? '');
for (const load of named ? [named] : COMMANDS.values()) (await load())(program);
addExamples(program, {
  status: 'what the operator sees, in one screen',
  'check --consul-address auto': 'what is wrong with this mesh',
  'explain deploy/web -n shop --consul-address auto': 'why one workload does not work',
  'check -f .': 'what is wrong in this repository',
});

// A reader such as `head` may leave early. The exit code still says what was found.
process.stdout.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof UserError) console.error(`meshhealth: ${error.message}`);
  else if (!(error instanceof CommanderError)) console.error('meshhealth: this is a bug, please report it:', error);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : EXIT_FAILURE;
}
// Open sockets and listeners would keep the process alive, but output still on its way to a pipe must get there.
process.stdout.write('', () => process.exit());
