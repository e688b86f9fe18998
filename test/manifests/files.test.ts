import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { writeBaseline } from '../../src/cli/check/baseline.ts';
import { readFound } from '../../src/manifests/files.ts';
import { parseManifestFile } from '../../src/manifests/parse.ts';
import { scratchFile } from '../support/server.ts';

const SERVICE = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' } };
const foundInFolder = (bytes: Buffer) => parseManifestFile(readFound(scratchFile('web.yaml', bytes)), true);

test.for([
  ['YAML', 'apiVersion: v1\r\nkind: Service\r\nmetadata: {name: web}\r\n'],
  ['JSON', JSON.stringify(SERVICE, undefined, 2)],
])('%s in UTF-16 with no byte order mark is refused, and not passed over', ([, text]) => {
  for (const bytes of [Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()])
    expect(foundInFolder(bytes).problem).toMatch(/UTF-16 with no byte order mark.*Save it as UTF-8/);
});

test('a file that git-crypt has encrypted is passed over', () => {
  expect(foundInFolder(Buffer.from('\0GITCRYPT\0\xff\x07', 'latin1'))).toEqual({ objects: [] });
});

test('a baseline is replaced whole, with its mode, behind a link that stays', () => {
  const file = scratchFile('baseline', 'old');
  const link = join(dirname(file), 'link');
  symlinkSync('baseline', link);
  chmodSync(file, 0o664);
  const before = statSync(file);
  writeBaseline(link, { findings: [], unseen: [] });
  expect(JSON.parse(readFileSync(file, 'utf8'))).toEqual({ version: 1, findings: [] });
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(statSync(file).mode).toBe(before.mode);
  expect(statSync(file).ino).not.toBe(before.ino);
  expect(readdirSync(dirname(file)).toSorted()).toEqual(['baseline', 'link']);
});
