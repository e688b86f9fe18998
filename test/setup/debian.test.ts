import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureUnpacked } from '../../scripts/setup/debian.ts';

// Stand-ins: a package is an empty file, and unpacking it leaves a file of its name.
const PROGRAMS = {
  'apt-get': `echo "$*" >> "$CALLS"
    [ -z "$FAILURE" ] || { echo "$FAILURE" >&2; exit 100; }
    shift; for name; do : > "$name.deb"; done`,
  'dpkg-deb': ': > "$3/${2%.deb}"',
};

function machine() {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-debian-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [bin, prefix, calls] = [join(folder, 'bin'), join(folder, 'root'), join(folder, 'calls')];
  mkdirSync(bin);
  for (const [name, script] of Object.entries(PROGRAMS)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  return {
    files: () => readdirSync(prefix).toSorted(),
    calls: () => readFileSync(calls, 'utf8').trim().split('\n'),
    unpack: (packages: string[], failure = '') =>
      ensureUnpacked({ prefix, packages, env: { PATH: bin, CALLS: calls, FAILURE: failure }, report: () => {} }),
  };
}

test('packages are downloaded once, and afresh when the list changes', () => {
  const { unpack, calls, files } = machine();
  unpack(['busybox', 'containerd']);
  unpack(['busybox', 'containerd']);
  expect(files()).toEqual(['busybox', 'containerd', 'unpacked.txt']);
  unpack(['containerd']);
  expect(files()).toEqual(['containerd', 'unpacked.txt']);
  expect(calls()).toEqual(['download busybox containerd', 'download containerd']);
});

test("a failed download gives apt's words and the remedy, and is tried again", () => {
  const { unpack, files } = machine();
  expect(() => unpack(['containerd'], 'no such package')).toThrow(/no such package\n.*apt-get update/);
  unpack(['containerd']);
  expect(files()).toEqual(['containerd', 'unpacked.txt']);
});
