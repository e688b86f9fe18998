import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { daemonSet, eventually, pod, service, startLab } from './index.ts';
import { repositoryRoot } from './processes.ts';
import { useLab } from './shared.ts';

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });

/** A killed orphan stays a zombie where nothing adopts it, as in some containers. */
function alive(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

describe.concurrent('the lab', () => {
  test('runs beside another, and leaves nothing when stopped', async () => {
    const other = await startLab({ crd: false });
    const pids = other.processes.pids();
    try {
      await other.namespace('elsewhere');
      expect(await other.kubectl('get', 'namespaces')).toContain('elsewhere');
      expect(await lab.kubectl('get', 'namespaces')).not.toContain('elsewhere');
      expect(pids.filter(alive)).toHaveLength(3);
    } finally {
      await other.stop();
    }
    expect(pids.filter(alive)).toEqual([]);
    expect(existsSync(other.processes.folder)).toBe(false);
  });

  test.for([
    ['Ctrl-C', 'SIGINT'],
    ['SIGTERM', 'SIGTERM'],
    ['SIGKILL', 'SIGKILL'],
    ['an exit without stopping it', 'SIGUSR2'],
  ] as const)('leaves nothing after %s', async ([, signal]) => {
    const script = join(repositoryRoot, 'e2e/lab/idle-lab.ts');
    const loader = join(repositoryRoot, 'node_modules/tsx/dist/loader.mjs');
    const owner = lab.processes.start('idle-lab', process.execPath, ['--import', loader, script]);
    const { pids, folder } = await eventually('its processes', () => {
      owner.assertRunning();
      return JSON.parse(owner.stdout());
    });
    expect(pids.filter(alive)).toHaveLength(1);

    // A terminal signals the whole foreground process group.
    process.kill(-owner.pid, signal);
    await eventually('everything to go', () => !pids.some(alive) && !existsSync(folder));
  });

  test('records the harm that a Service does to the wrong Pod', async () => {
    const ns = await lab.namespace('harm');
    await lab.api.create(daemonSet(ns.name, 'host', { spec: { hostNetwork: true } }));
    await lab.api.create(pod(ns.name, 'typo', { consul: { 'connect-service-upstreams': 'db' } }));
    await ns.waitForStuck('', 3);
    expect(lab.consulK8s.harm(ns.name)).toEqual([]);

    await lab.api.create(service(ns.name, 'host'));
    await lab.api.create(service(ns.name, 'typo'));
    const harm = () => new Set(lab.consulK8s.harm(ns.name).map((each) => `${each.service} ${each.effect}`));
    await eventually('both outages', () => harm().size === 2);
    expect(harm()).toEqual(new Set(['host NodeTrafficRedirected', 'typo InjectorCrashed']));
  });
});
