import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { namedProgram, repositoryRoot } from '../lab/processes.ts';
import { fetchPrograms } from './programs.ts';
import { differences, hostState } from './sandbox/host-state.ts';

const SANDBOX = fileURLToPath(new URL('sandbox/outside.sh', import.meta.url));

async function runInSandbox(name: string, command: string[]): Promise<boolean> {
  // The sandbox is told to end even if this process is killed.
  const sandbox = spawn('setpriv', ['--pdeathsig', 'TERM', 'sh', SANDBOX, name, ...command], {
    cwd: repositoryRoot,
    stdio: ['ignore', 1, 2],
  });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => sandbox.kill('SIGTERM'));
  const [code] = await once(sandbox, 'exit');
  return code === 0;
}

async function main(): Promise<void> {
  if (process.getuid?.() !== 0) throw new Error('The real-node tests need root, to start a kubelet and containers.');
  if (namedProgram('MESHHEALTH_LAB_CONSUL_K8S') && !namedProgram('MESHHEALTH_LAB_CONSUL')) {
    throw new Error('consul-k8s needs a newer Consul than the pinned one. Name it in MESHHEALTH_LAB_CONSUL.');
  }
  await fetchPrograms();

  const name = `meshhealth-node-${randomUUID()}`;
  const vitest = [process.execPath, join(repositoryRoot, 'node_modules', 'vitest', 'vitest.mjs'), 'run'];
  const before = hostState(name);
  const passed = await runInSandbox(name, [
    ...vitest,
    '--config',
    'e2e/cluster/vitest.config.ts',
    ...process.argv.slice(2),
  ]);
  const changes = differences(before, hostState(name));
  if (changes.length > 0) throw new Error(`This machine changed during the run:\n${changes.join('\n')}`);
  console.log('This machine is as it was: sysctls, cgroups, mounts, links, routes, firewall rules and processes.');
  if (!passed) process.exitCode = 1;
}

await main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
