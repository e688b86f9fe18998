import { GenericContainer, getContainerRuntimeClient, type StartedTestContainer } from 'testcontainers';
import { type Child, type Exit, ProcessEnded } from './processes.ts';

/** One of the variables by which `npm run test:containers` describes its engine and images. */
export function runSetting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; start these tests with "npm run test:containers"`);
  return value;
}

/** A container on the host's network, where the lab's loopback addresses are, with no capability. */
export class LabContainer extends GenericContainer {
  constructor(image: string) {
    super(image);
    const [key = '', value = ''] = runSetting('LAB_CONTAINER_LABEL').split('=');
    this.withLabels({ [key]: value })
      .withNetworkMode('host')
      .withDroppedCapabilities('ALL');
    this.hostConfig.SecurityOpt = ['no-new-privileges'];
  }

  withReadOnlyRoot(): this {
    this.hostConfig.ReadonlyRootfs = true;
    // Podman would mount writable folders there, which a Pod does not get.
    return this.withTmpFs({ '/tmp': 'ro', '/var/tmp': 'ro' });
  }
}

export interface RunningContainer extends Omit<Child, 'pid' | 'stdout' | 'stderr'> {
  readonly container: StartedTestContainer;
  /** Waits for the exit, and returns all that it wrote to either stream. */
  output(): Promise<string>;
}

const started: Promise<RunningContainer>[] = [];

export function startContainer(name: string, definition: LabContainer): Promise<RunningContainer> {
  const starting = definition.start().then((container) => watch(name, container));
  started.push(starting);
  return starting;
}

/** Removes every container that this test file started, and returns how many there were. */
export async function removeContainers(): Promise<number> {
  const results = await Promise.allSettled(started.splice(0));
  const all = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  await Promise.all(all.map((running) => running.kill()));
  const client = await getContainerRuntimeClient();
  for (const { container } of all) {
    await client.container.remove(client.container.getById(container.getId()), { removeVolumes: true });
  }
  return all.length;
}

/** The engine sends a log in frames, each behind eight bytes that end in its length. */
function unframed(log: Buffer): string {
  const parts: Buffer[] = [];
  for (let start = 8; start < log.length;) {
    const end = start + log.readUInt32BE(start - 4);
    parts.push(log.subarray(start, end));
    start = end + 8;
  }
  return Buffer.concat(parts).toString();
}

async function watch(name: string, container: StartedTestContainer): Promise<RunningContainer> {
  // testcontainers can neither signal a container nor wait for its exit, but the client beneath it can.
  const handle = (await getContainerRuntimeClient()).container.getById(container.getId());
  let running = true;
  const exited = handle.wait().then(({ StatusCode }: { StatusCode: number }): Exit => {
    running = false;
    return { code: StatusCode, signal: null };
  });
  const output = async () => {
    await exited;
    // testcontainers follows the log, and podman may stop following an ended container before the last line.
    return unframed(await handle.logs({ follow: false, stdout: true, stderr: true }));
  };
  const send = async (signal: NodeJS.Signals) => {
    if (!running) return;
    await handle.kill({ signal }).catch(async (error: unknown) => {
      if ((await handle.inspect()).State.Running) throw error;
    });
  };
  const end = (signal: NodeJS.Signals) => send(signal).then(() => exited);
  let lastWords: string | undefined;
  void output().then(
    (written) => (lastWords = written.slice(-3000)),
    (error: unknown) => (lastWords = String(error)),
  );

  return {
    container,
    exited,
    output,
    running: () => running,
    assertRunning: () => {
      if (lastWords !== undefined) throw new ProcessEnded(`${name} ended:\n${lastWords}`);
      if (!running) throw new Error(`${name} ended`);
    },
    signal: (signal) => void send(signal),
    stop: () => end('SIGTERM'),
    kill: () => end('SIGKILL'),
  };
}
