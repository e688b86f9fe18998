import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** What a node would change on this machine if the sandbox leaked, as lines by subject. */
export type HostState = Record<string, string[]>;

/** Settings that the kernel changes by itself, or that act when read. */
const RESTLESS = /\/(ns_last_pid|perf_event_max_sample_rate|perf_cpu_time_max_percent|tainted|stat_refresh)$/;

/** Undefined for what has gone meanwhile, or cannot be read. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function walk(folder: string): { path: string; isFolder: boolean }[] {
  return (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? [{ path, isFolder: true }, ...walk(path)] : [{ path, isFolder: false }];
  });
}

const read = (path: string) => attempt(() => readFileSync(path, 'utf8').trim());

function linesOf(command: string, ...args: string[]): string[] {
  const text = execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe' });
  // Without comments and packet counts.
  return text.split('\n').flatMap((line) => (line.startsWith('#') ? [] : line.replace(/ \[\d+:\d+\]$/, '')));
}

function sysctls(): string[] {
  return walk('/proc/sys')
    .filter(({ path, isFolder }) => !isFolder && !RESTLESS.test(path))
    .filter(({ path }) => attempt(() => (statSync(path).mode & 0o600) === 0o600))
    .map(({ path }) => `${path} = ${read(path)}`);
}

/** `sandbox` is the name of the run's cgroups. Other programs' cgroups and processes come and go, and are left out. */
export function hostState(sandbox: string): HostState {
  const nodeCgroup = new RegExp(`/(${sandbox}|k8s\\.io|kubepods[^/]*)$`);
  const processes = readdirSync('/proc').filter((pid) => read(`/proc/${pid}/cgroup`)?.includes(sandbox));
  return {
    sysctl: sysctls(),
    cgroup: walk('/sys/fs/cgroup')
      .map(({ path }) => path)
      .filter((path) => nodeCgroup.test(path) && !path.replace(sandbox, '').includes('/meshhealth-node-')),
    mount: readFileSync('/proc/self/mounts', 'utf8').split('\n'),
    link: linesOf('ip', '-brief', 'link').map((line) => line.replace(/ .*/, '')),
    route: linesOf('ip', 'route'),
    rule: [
      ...linesOf('nft', '--stateless', 'list', 'ruleset'),
      ...linesOf('iptables-legacy-save'),
      ...linesOf('ip6tables-legacy-save'),
    ],
    process: processes.map((pid) => `${pid} ${read(`/proc/${pid}/comm`)}`),
  };
}

export function differences(before: HostState, after: HostState): string[] {
  const onlyIn = (one: HostState, other: HostState, sign: string) =>
    Object.entries(one).flatMap(([subject, lines]) => {
      const known = new Set(other[subject]);
      return lines.filter((line) => !known.has(line)).map((line) => `${sign} ${subject} ${line}`);
    });
  return [...onlyIn(before, after, '-'), ...onlyIn(after, before, '+')];
}
