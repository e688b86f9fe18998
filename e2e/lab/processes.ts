import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const repositoryRoot = fileURLToPath(new URL('../..', import.meta.url));

/** A program that the lab's user has named, in place of the pinned one or the stand-in. */
export function namedProgram(variable: 'MESHHEALTH_LAB_CONSUL' | 'MESHHEALTH_LAB_CONSUL_K8S'): string | undefined {
  const path = process.env[variable];
  if (!path) return undefined;
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    throw new Error(`${variable} names ${path}, which is not a file. Give the path of the binary, or unset it.`);
  }
  return resolve(path);
}

/** The path of one of the real programs that the lab runs. */
export function tool(name: string): string {
  const named = name === 'consul' && namedProgram('MESHHEALTH_LAB_CONSUL');
  if (named) return named;
  const path = join(repositoryRoot, '.tools', 'bin', name);
  if (!existsSync(path)) throw new Error(`${path} is missing; "npm test" or "npm run demo" installs it`);
  return path;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Output extends Exit {
  stdout: string;
  stderr: string;
}

export interface Child {
  readonly pid: number;
  readonly exited: Promise<Exit>;
  running(): boolean;
  stdout(): string;
  stderr(): string;
  /** Throws with the end of the log if the process has ended. */
  assertRunning(): void;
  signal(signal: NodeJS.Signals): void;
  /** Sends SIGTERM and waits for the exit. */
  stop(): Promise<Exit>;
  /** Sends SIGKILL and waits for the exit. */
  kill(): Promise<Exit>;
  /** Ends it in the cheapest way, when nothing depends on how. */
  dismiss(): Promise<Exit>;
  /** Node's message channel, if one was asked for. */
  readonly channel?: Pick<ChildProcess, 'send' | 'once'>;
}

export interface SpawnOptions {
  /** Added to a bare environment, so that the developer's KUBECONFIG or CONSUL_* never reach a lab process. */
  env?: Record<string, string>;
  input?: string;
  channel?: boolean;
}

// Each line lists the live process groups. The pipe closes however its writer dies, SIGKILL included.
const REAPER = `
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
`;

/** Owns a temporary folder and child processes, none of which outlives this process. */
export class Processes {
  readonly folder = mkdtempSync(join(tmpdir(), 'meshhealth-lab-'));
  readonly #live = new Set<Child>();
  readonly #adopted: Child[] = [];
  // Detached, so that Ctrl-C does not end it before it has done its work.
  readonly #reaper = spawn('sh', ['-c', REAPER, 'reaper', this.folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  #started = 0;
  #closing: Promise<void> | undefined;

  environment(added: Record<string, string> = {}): NodeJS.ProcessEnv {
    const { PATH, GOMAXPROCS, GOGC } = process.env;
    return { PATH, GOMAXPROCS, GOGC, HOME: this.folder, ...added };
  }

  /** Has `close` end something that runs in another owner's process. */
  adopt(child: Child): void {
    if (this.#closing) throw new Error('cannot start another run: the lab has stopped');
    this.#adopted.push(child);
  }

  /** Starts a process whose output goes to files in the lab's folder. */
  start(name: string, command: string, args: string[], options: SpawnOptions = {}): Child {
    if (this.#closing) throw new Error(`cannot start ${name}: the lab has stopped`);
    const logPrefix = join(this.folder, `${++this.#started}-${name}`);
    const logs = [openSync(`${logPrefix}.out`, 'w'), openSync(`${logPrefix}.err`, 'w')];
    const spawned = spawn(command, args, {
      cwd: this.folder,
      detached: true,
      env: this.environment(options.env),
      stdio: [options.input === undefined ? 'ignore' : 'pipe', ...logs, ...(options.channel ? ['ipc' as const] : [])],
    });
    logs.forEach((descriptor) => closeSync(descriptor));
    // A failed spawn is reported by the missing pid, and an unread input by the exit code.
    spawned.on('error', () => {});
    spawned.stdin?.on('error', () => {}).end(options.input);
    if (spawned.pid === undefined) throw new Error(`cannot start ${command}`);

    const exited = new Promise<Exit>((settle) =>
      spawned.once('exit', (code, signal) => {
        this.#live.delete(child);
        this.#tellReaper();
        settle({ code, signal });
      }),
    );
    const end = (signal: NodeJS.Signals) => {
      spawned.kill(signal);
      return exited;
    };
    const child: Child = {
      pid: spawned.pid,
      exited,
      running: () => this.#live.has(child),
      stdout: () => readFileSync(`${logPrefix}.out`, 'utf8'),
      stderr: () => readFileSync(`${logPrefix}.err`, 'utf8'),
      assertRunning: () => {
        if (!child.running())
          throw new ProcessEnded(`${name} ended:\n${(child.stdout() + child.stderr()).slice(-3000)}`);
      },
      signal: (signal) => void spawned.kill(signal),
      stop: () => end('SIGTERM'),
      kill: () => end('SIGKILL'),
      dismiss: () => end('SIGKILL'),
      channel: options.channel ? spawned : undefined,
    };
    this.#live.add(child);
    this.#tellReaper();
    return child;
  }

  /** Runs a process to its end, whatever its exit code. */
  async run(name: string, command: string, args: string[], options: SpawnOptions = {}): Promise<Output> {
    const child = this.start(name, command, args, options);
    return { ...(await child.exited), stdout: child.stdout(), stderr: child.stderr() };
  }

  /** Runs a process that must succeed, and returns its standard output. */
  async output(name: string, command: string, args: string[], options: SpawnOptions = {}): Promise<string> {
    const { code, stdout, stderr } = await this.run(name, command, args, options);
    if (code !== 0) throw new Error(`${name} ${args.join(' ')} exited with ${code}: ${stderr || stdout}`);
    return stdout;
  }

  pids(): number[] {
    return [...this.#live].map((child) => child.pid);
  }

  /** Kills every process and removes the folder. */
  close(): Promise<void> {
    this.#closing ??= (async () => {
      // These go first, since they need their servers to end quickly.
      await Promise.all(this.#adopted.map((child) => child.dismiss()));
      await Promise.all([...this.#live].map((child) => child.kill()));
      this.#reaper.stdin.end();
      await once(this.#reaper, 'exit');
    })();
    return this.#closing;
  }

  #tellReaper(): void {
    this.#reaper.stdin.write(`${this.pids().join(' ')}\n`);
  }
}

/** Waiting longer cannot help once the awaited process has gone. */
export class ProcessEnded extends Error {}
