import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { eventually } from '../lab/eventually.ts';
import { repositoryRoot } from '../lab/processes.ts';

type EngineName = 'podman' | 'docker';
type Environment = Record<string, string>;

const REAPER = fileURLToPath(new URL('reaper.sh', import.meta.url));
const AMPLE_LIMIT = 16_384;

/** Chroot isolation needs no cgroups. */
export const PODMAN_BUILD = ['--pull-never', '--isolation', 'chroot'];

/** A limit within this process's own, as "soft:hard". Podman's defaults are higher, and not every root may raise it. */
function ownLimit(resource: string): string {
  const hard = new RegExp(`^Max ${resource} +\\S+ +(\\d+)`, 'm').exec(readFileSync('/proc/self/limits', 'utf8'))?.[1];
  const limit = Math.min(Number(hard ?? Infinity), AMPLE_LIMIT);
  return `${limit}:${limit}`;
}

// These also work in a sandbox or virtual machine with no systemd.
const podmanSettings = (folder: string, runtime: string) => `
[containers]
default_ulimits = ["nofile=${ownLimit('open files')}", "nproc=${ownLimit('processes')}"]
label = false
log_driver = "k8s-file"

[network]
network_config_dir = "${folder}"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
${runtime}
`;

function installed(program: string): boolean {
  return spawnSync(program, ['--version']).status === 0;
}

export function chooseEngine(wanted = process.env.CONTAINER_ENGINE): EngineName {
  const candidates = (['podman', 'docker'] as const).filter((name) => !wanted || name === wanted);
  if (candidates.length === 0) throw new Error(`CONTAINER_ENGINE must be podman or docker, not "${wanted}".`);
  const found = candidates.find(installed);
  if (!found) throw new Error(`The container tests need ${candidates.join(' or ')} on PATH.`);
  return found;
}

function answers(socketPath: string): Promise<boolean> {
  return new Promise((resolve, reject) => {
    get({ socketPath, path: '/_ping' }, (response) => resolve(response.resume().statusCode === 200)).on(
      'error',
      reject,
    );
  });
}

/** Docker, or podman with storage of its own, for one run. No container, image or process outlives the run. */
export class Engine {
  readonly name: EngineName;
  readonly folder = mkdtempSync(join(tmpdir(), 'meshhealth-oci-'));
  readonly #runId = randomUUID();
  readonly #label = `meshhealth.dev/test-run=${this.#runId}`;
  readonly #flags: string[] = [];
  readonly #env: NodeJS.ProcessEnv = { ...process.env };
  readonly #groups = new Set<number>();
  readonly #reaper: ChildProcess;
  #closing: Promise<unknown> | undefined;

  constructor(name: EngineName) {
    this.name = name;
    if (name === 'podman') {
      const settings = join(this.folder, 'containers.conf');
      // crun refuses a hybrid cgroup layout, which runc accepts.
      writeFileSync(
        settings,
        podmanSettings(join(this.folder, 'networks'), installed('runc') ? 'runtime = "runc"' : ''),
      );
      this.#env.CONTAINERS_CONF = settings;
      // Where podman stages layers, which an interrupted build would otherwise leave in /var/tmp.
      this.#env.TMPDIR = this.folder;
      this.#flags = ['--root', join(this.folder, 'storage'), '--runroot', join(this.folder, 'run')];
    }
    // Detached, so that Ctrl-C does not end it before it has done its work.
    this.#reaper = spawn('sh', [REAPER, this.folder, this.#label, name, ...this.#flags], {
      detached: true,
      env: this.#env,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
  }

  /** Runs any program to its end, showing its output, and returns whether it succeeded. */
  async run(command: string, args: string[], env: NodeJS.ProcessEnv): Promise<boolean> {
    const [code] = await once(this.#spawn(command, args, env), 'exit');
    return code === 0;
  }

  /** Builds an image from images that are already here, and returns its name. */
  async build(name: string, context: string, flags: string[] = []): Promise<string> {
    const image = `localhost/${name}:${this.#runId}`;
    // One layer for each stage spares copying node_modules into storage.
    const own = this.name === 'podman' ? [...PODMAN_BUILD, '--layers=false'] : [];
    console.log(`Building ${name}`);
    await this.#command(
      'build',
      ...own,
      '--network',
      'host',
      '--label',
      this.#label,
      '--tag',
      image,
      ...flags,
      context,
    );
    return image;
  }

  /** The words that start the engine on this run's storage, for a process with another environment. */
  get commandLine(): string[] {
    const settings = ['CONTAINERS_CONF', 'TMPDIR'].flatMap((key) => (this.#env[key] ? `${key}=${this.#env[key]}` : []));
    return ['env', ...settings, this.name, ...this.#flags];
  }

  tag(image: string, name: string): Promise<void> {
    return this.#command('tag', image, name);
  }

  /** Writes an image as a Docker archive, and returns its path. */
  async save(image: string): Promise<string> {
    const archive = join(this.folder, `${randomUUID()}.tar`);
    await this.#command('save', ...(this.name === 'podman' ? ['--quiet'] : []), '--output', archive, image);
    return archive;
  }

  /** Makes an image that the user has pulled available to this run, and returns its ID. */
  async adopt(image: string): Promise<string> {
    const found = spawnSync(this.name, ['image', 'inspect', '--format', '{{.Id}}', image], { encoding: 'utf8' });
    if (found.status !== 0) {
      throw new Error(`${found.stderr}The tests pull nothing. Get the image first: ${this.name} pull ${image}`);
    }
    if (this.name === 'podman') {
      const archive = join(this.folder, 'adopted.tar');
      if (!(await this.run('podman', ['save', '--quiet', '--output', archive, image], process.env))) {
        throw new Error(`podman could not save ${image}.`);
      }
      await this.#command('load', '--quiet', '--input', archive);
      rmSync(archive);
    }
    return found.stdout.trim().replace('sha256:', '');
  }

  /** Serves the Docker API if need be, and returns the variables that aim the lab's containers at it. */
  async serve(): Promise<Environment> {
    const { host, rootless } = this.name === 'podman' ? await this.#servePodman() : this.#findDocker();
    return {
      DOCKER_HOST: host,
      // Each spares an image that testcontainers would pull: its reaper, and a probe for the host's address.
      TESTCONTAINERS_RYUK_DISABLED: 'true',
      TESTCONTAINERS_HOST_OVERRIDE: '127.0.0.1',
      LAB_CONTAINER_LABEL: this.#label,
      // Who owns the lab's files, as a container sees it.
      LAB_CONTAINER_USER: rootless ? '0:0' : `${process.getuid?.()}:${process.getgid?.()}`,
    };
  }

  close(): Promise<unknown> {
    this.#closing ??= once(this.#reaper, 'exit');
    this.#reaper.stdin?.end();
    return this.#closing;
  }

  async #servePodman() {
    const socket = join(this.folder, 'api.sock');
    const host = `unix://${socket}`;
    this.#spawn('podman', [...this.#flags, 'system', 'service', '--time', '0', host], this.#env);
    await eventually('podman to serve its API', () => answers(socket));
    return { host, rootless: process.getuid?.() !== 0 };
  }

  #findDocker() {
    const ask = (...args: string[]) => execFileSync('docker', args, { encoding: 'utf8' }).trim();
    return {
      host: process.env.DOCKER_HOST ?? ask('context', 'inspect', '--format', '{{.Endpoints.docker.Host}}'),
      rootless: ask('info', '--format', '{{.SecurityOptions}}').includes('rootless'),
    };
  }

  async #command(...args: string[]): Promise<void> {
    if (!(await this.run(this.name, [...this.#flags, ...args], this.#env))) {
      throw new Error(`${this.name} ${args[0]} failed. Its output above says why.`);
    }
  }

  #spawn(command: string, args: string[], env: NodeJS.ProcessEnv): ChildProcess {
    if (this.#closing) throw new Error('The run was interrupted.');
    const child = spawn(command, args, { cwd: repositoryRoot, detached: true, env, stdio: ['ignore', 1, 2] });
    const { pid } = child;
    if (pid === undefined) return child;
    this.#groups.add(pid);
    this.#tellReaper();
    return child.once('exit', () => {
      this.#groups.delete(pid);
      this.#tellReaper();
    });
  }

  #tellReaper(): void {
    if (!this.#closing) this.#reaper.stdin?.write(`${[...this.#groups].join(' ')}\n`);
  }
}
