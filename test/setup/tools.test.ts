import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { micromambaRelease } from '../../scripts/setup/micromamba.ts';
import { condaPlatform } from '../../scripts/setup/platform.ts';
import { ensureTools, pinnedTools } from '../../scripts/setup/tools.ts';

const programs = pinnedTools.flatMap((tool) => tool.programs);
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

/** Stands in for conda: records how it was called, and creates the programs. */
const installerScript = ({ creates = programs, exitCode = 0 } = {}) => `#!/bin/sh
echo "\${0##*/} $*" >> "$CALLS"
PATH='${process.env.PATH}'
mkdir -p "$4/bin" && cd "$4/bin" && touch ${creates.join(' ')} && chmod +x *
exit ${exitCode}
`;

/** A machine with nothing on PATH, and a local server in place of micromamba's release page. */
async function bareMachine(release: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-setup-'));
  const [bin, prefix, callLog] = [join(folder, 'bin'), join(folder, 'tools'), join(folder, 'calls')];
  mkdirSync(bin);
  writeFileSync(callLog, '');

  const server = createServer((request, response) => {
    const body = release[request.url!.slice(1)];
    response.writeHead(body === undefined ? 404 : 200, { connection: 'close' }).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const pinned = { url, checksums: { 'linux-64': sha256(installerScript()) } };
  onTestFinished(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });

  const progress: string[] = [];
  const env = { PATH: bin, CALLS: callLog };
  return {
    prefix,
    progress,
    server,
    putOnPath: (name: string, script = installerScript()) => writeFileSync(join(bin, name), script, { mode: 0o755 }),
    calls: () => readFileSync(callLog, 'utf8').split('\n').filter(Boolean),
    install: (platform = 'linux-64') =>
      ensureTools({ prefix, platform, env, micromambaRelease: pinned, report: (line) => progress.push(line) }),
  };
}

describe('with an installer on PATH', () => {
  test.each(['micromamba', 'mamba', 'conda'])('%s installs pinned versions from conda-forge, once', async (name) => {
    const machine = await bareMachine();
    machine.putOnPath(name);
    await machine.install();
    await machine.install();

    expect(machine.calls()).toHaveLength(1);
    expect(machine.calls()[0]).toMatch(
      new RegExp(`^${name} create .* --override-channels --channel conda-forge( [a-z-]+=[0-9.]+)+$`),
    );
    expect(machine.progress[0]).toContain(machine.prefix);
  });

  test('an install that failed part-way is done again', async () => {
    const machine = await bareMachine();
    machine.putOnPath('conda', installerScript({ exitCode: 3 }));
    await expect(machine.install()).rejects.toThrow(/conda could not install .*exit 3/);

    machine.putOnPath('conda');
    await machine.install();
    expect(machine.calls()).toHaveLength(2);
  });

  test('an install that lacks a program is an error', async () => {
    const machine = await bareMachine();
    machine.putOnPath('conda', installerScript({ creates: programs.filter((name) => name !== 'etcd') }));
    await expect(machine.install()).rejects.toThrow('lacks etcd');
  });

  test.each([
    ['a program was deleted', (prefix: string) => rmSync(join(prefix, 'bin/consul'))],
    ['the pins have changed', (prefix: string) => writeFileSync(join(prefix, 'installed.txt'), 'consul=1.0.0\n')],
  ])('it installs again when %s', async (_, damage) => {
    const machine = await bareMachine();
    machine.putOnPath('micromamba');
    await machine.install();
    damage(machine.prefix);
    await machine.install();
    expect(machine.calls()).toHaveLength(2);
  });
});

describe('with no installer', () => {
  const binary = installerScript();

  test('micromamba is downloaded, checked, used and removed', async () => {
    const machine = await bareMachine({ 'micromamba-linux-64': binary });
    await machine.install();

    expect(machine.calls()).toEqual([expect.stringMatching(/^micromamba create/)]);
    expect(existsSync(join(machine.prefix, 'bin/consul'))).toBe(true);
    expect(existsSync(`${machine.prefix}.download`)).toBe(false);
  });

  const swapped = `${binary}# swapped\n`;

  test.each([
    [
      'is not the pinned one, whatever is published beside it',
      'linux-64',
      { 'micromamba-linux-64': swapped, 'micromamba-linux-64.sha256': sha256(swapped) },
      /has the checksum .* discarded/,
    ],
    ['is missing', 'linux-64', {}, /Could not download .*HTTP 404/],
    [
      'has no pinned checksum',
      'linux-ppc64le',
      { 'micromamba-linux-ppc64le': binary },
      /No checksum .* pinned for linux-ppc64le.* Put micromamba, mamba or conda on PATH/,
    ],
  ])('nothing is kept or run when the binary %s', async (_, platform, release, message) => {
    const machine = await bareMachine(release);
    await expect(machine.install(platform)).rejects.toThrow(message);

    expect(machine.calls()).toEqual([]);
    expect(existsSync(`${machine.prefix}.download`)).toBe(false);
  });

  test.each(['x64', 'arm64'])('a checksum is pinned for Linux on %s', (architecture) => {
    expect(micromambaRelease.checksums[condaPlatform('linux', architecture)]).toMatch(/^[0-9a-f]{64}$/);
  });

  test('a dropped connection is explained, with what to do instead', async () => {
    const machine = await bareMachine();
    machine.server.removeAllListeners('request').on('request', (request) => request.socket.destroy());
    await expect(machine.install()).rejects.toThrow(/Could not download .* put micromamba, mamba or conda on PATH/);
  });
});

test('an unsupported platform is explained', () => {
  expect(condaPlatform('linux', 'x64')).toBe('linux-64');
  expect(() => condaPlatform('darwin', 'arm64')).toThrow(/needs Linux .* this is darwin on arm64/);
  expect(() => condaPlatform('linux', 's390x')).toThrow(/this is linux on s390x/);
});
