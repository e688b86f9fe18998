// Node spends far longer loading and compiling the program than a scenario spends running it. So where LAB_WARM is
// set, a process that has finished one run, and has nothing left going, is given the next.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Child, type Exit, type Output, ProcessEnded, Processes, repositoryRoot } from './processes.ts';

export const bundle = join(repositoryRoot, 'dist', 'main.js');

/** How long a command waits for another to end, before it has a process started. */
const QUEUE_MS = 3000;
/** How long a run that is no longer needed has to end by itself, and so to save its process. */
const DISMISS_MS = 2000;

export interface RunOptions {
  env?: Record<string, string>;
  input?: string;
  /** Default: the one built here. */
  bundle?: string;
  /** For a scenario about how the process itself starts or ends. */
  newProcess?: boolean;
  /** The next run with this identity gets another process, so that a restart can remember nothing. */
  identity?: string;
}

/** Their processes end with the worker. */
let hosts: Processes | undefined;
const idle: { host: Child; identity?: string }[] = [];
const commands = new Set<Promise<Exit>>();

const nodeFlags = () => process.env.LAB_NODE_FLAGS?.split(' ') ?? [];

/** Node reads its own variables only when it starts. */
function mayBeWarm(options: RunOptions): boolean {
  const setsNode = Object.keys(options.env ?? {}).some((name) => name.startsWith('NODE_'));
  return Boolean(process.env.LAB_WARM) && !options.newProcess && !options.bundle && !setsNode;
}

function takeHost(identity?: string): Child {
  const index = idle.findLastIndex((each) => each.host.running() && (!identity || each.identity !== identity));
  if (index >= 0) return idle.splice(index, 1)[0].host;
  hosts ??= new Processes();
  const script = join(repositoryRoot, 'e2e/lab/warm-host.js');
  return hosts.start('meshhealth', process.execPath, [...nodeFlags(), script], { channel: true });
}

function startWarm(processes: Processes, args: string[], { env, input = '', identity }: RunOptions): Child {
  const host = takeHost(identity);
  const [outFrom, errFrom] = [host.stdout().length, host.stderr().length];
  let ended: { stdout: string; stderr: string } | undefined;
  let killed = false;
  const exited = new Promise<Exit>((resolve) => {
    const end = (exit: Exit) => {
      ended ??= { stdout: run.stdout(), stderr: run.stderr() };
      resolve(exit);
    };
    void host.exited.then(end);
    host.channel!.once('message', (code: number) => {
      if (killed) return;
      end({ code, signal: null });
      idle.push({ host, identity });
    });
  });
  const signalAndWait = (signal: NodeJS.Signals) => {
    run.signal(signal);
    return exited;
  };
  const run: Child = {
    pid: host.pid,
    exited,
    running: () => !ended,
    stdout: () => ended?.stdout ?? host.stdout().slice(outFrom),
    stderr: () => ended?.stderr ?? host.stderr().slice(errFrom),
    assertRunning: () => {
      if (ended) throw new ProcessEnded(`meshhealth ended:\n${(ended.stdout + ended.stderr).slice(-3000)}`);
    },
    signal: (signal) => {
      killed ||= signal === 'SIGKILL';
      if (!ended) host.signal(signal);
    },
    stop: () => signalAndWait('SIGTERM'),
    kill: () => signalAndWait('SIGKILL'),
    dismiss: async () => {
      await Promise.race([run.stop(), sleep(DISMISS_MS)]);
      return run.kill();
    },
  };
  processes.adopt(run);
  host.channel!.send({ bundle, args, cwd: processes.folder, env: processes.environment(env), input });
  return run;
}

/** Starts `meshhealth` with these arguments. It ends with `processes` at the latest. */
export function startMeshhealth(processes: Processes, args: string[], options: RunOptions = {}): Child {
  if (mayBeWarm(options)) return startWarm(processes, args, options);
  const flags = args[0] === 'run' ? nodeFlags() : [];
  return processes.start('meshhealth', process.execPath, [...flags, options.bundle ?? bundle, ...args], options);
}

/** Runs a command to its end, whatever its exit code. */
export async function runMeshhealth(processes: Processes, args: string[], options: RunOptions = {}): Promise<Output> {
  let waited = !mayBeWarm(options);
  const patience = sleep(QUEUE_MS, undefined, { ref: false }).then(() => (waited = true));
  const mustWait = () => !waited && idle.length === 0 && commands.size > 0;
  while (mustWait()) await Promise.race([...commands, patience]);
  const run = startMeshhealth(processes, args, options);
  const exited = run.exited.finally(() => commands.delete(exited));
  commands.add(exited);
  return { ...(await exited), stdout: run.stdout(), stderr: run.stderr() };
}
