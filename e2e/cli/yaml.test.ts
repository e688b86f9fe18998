// Each text goes to `kubectl apply` and to our reader. Both take it with the same values, or both refuse it.
import { describe, expect, test } from 'vitest';
import { parseManifestFile } from '../../src/manifests/parse.ts';
import { tool } from '../lab/processes.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab({ crd: false });

const object = (value: string, name = 'a') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\nx: ${value}\n`;
const json = (name: string) =>
  JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, x: '}{"\\' }, undefined, 1);

const SCALARS =
  `y Y yes on NO off n tRue ~ null Null 1_000 2024_01_02 _1 1_ 1__0 0x1F 0X1f 0x_1 0o17 017 019 0b11 -0b11 +5 -017
  1e3 1E+3 1. .5 -.5 1_0.5 1.2.3 1:30 2024-01-02 2024-01-02T03:04:05Z 1e 0x e3 08.5 1e999 = 0`.split(/\s+/);

const ACCEPTED = [
  object(`\n${SCALARS.map((scalar) => `- ${scalar}\n`).join('')}`),
  ...[
    '!tag text',
    '!tag 12',
    '!tag',
    '!tag [1, a]',
    '!tag {a: 1}',
    '!<tag:a,2000:b> c',
    '!!str 12',
    '!!int "12"',
    '!!float 1',
  ].map((each) => object(each)),
  object(String.raw`["it\'s", 'C:\', "\\'", a\'b, 'a\''b', "\e\_\x41"]`),
  object(String.raw`"\'"` + "\nz: |\n  keep \\' this"),
  object('&a {b: 1}\nz: {<<: *a, b: 2, b: 3}'),
  object('"one\ntwo"'),
  object('[1,\n2]'),
  object('{a: 1,}\t# a tab'),
  `${object('1')}---# next\n${object('2', 'b')}`,
  `${object('1')}...\n---\n---\n${object('2', 'b')}`,
  ...['', ' ', '\n\n'].map((gap) => json('a') + gap + json('b')),
];
const REFUSED = ['"\\q"', '*nowhere', 'a: b', '[1', '@a', '\n\t- a', '!a!b c', '"open', '\u001b[0m'].map((each) =>
  object(each),
);

async function byKubectl(input: string) {
  const args = ['apply', '--dry-run=client', '--validate=false', '-o', 'json', '-f', '-'];
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig };
  const { code, stdout } = await lab.processes.run('kubectl', tool('kubectl'), args, { input, env });
  if (code !== 0) return undefined;
  const printed = JSON.parse(stdout);
  return (printed.items ?? [printed]).map(({ x, z }) => ({ x, z }));
}

describe.concurrent('as kubectl does, we', () => {
  test.for(ACCEPTED)('read %j', async (text) => {
    const { objects, problem } = parseManifestFile({ file: 'a.yaml', text });
    expect(problem).toBeUndefined();
    expect(objects.map(({ object: { fields } }) => ({ x: fields.x, z: fields.z }))).toEqual(await byKubectl(text));
  });

  test.for(REFUSED)('refuse %j', async (text) => {
    expect(await byKubectl(text)).toBeUndefined();
    expect(parseManifestFile({ file: 'a.yaml', text }).problem).toMatch(/^a\.yaml:[45]: \w+/);
  });
});
