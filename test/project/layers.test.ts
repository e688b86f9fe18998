// The shape of the source: imports point one way, and no name of a type means two things.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.ts'));
const textOf = (path) => readFileSync(join('src', path), 'utf8');

/** Type imports count too. */
const imports = new Map(
  files.map((path) => [
    path,
    [...textOf(path).matchAll(/(?:from |import\()'(\.[^']*\.ts)'/g)].map(([, target]) => join(dirname(path), target)),
  ]),
);

test('imports point down the table of folders in docs/architecture.md', () => {
  const layers = [...readFileSync('docs/architecture.md', 'utf8').matchAll(/^\| `([\w-]+)\/` /gm)].map(
    ([, name]) => name,
  );
  const folderOf = (path) => path.split('/')[0];
  expect(new Set(layers)).toEqual(new Set(files.filter((path) => path.includes('/')).map(folderOf)));
  const depth = (path) => layers.indexOf(folderOf(path));
  const upward = [...imports].flatMap(([from, targets]) =>
    targets.filter((to) => depth(to) < depth(from)).map((to) => `${from} > ${to}`),
  );
  expect(upward).toEqual([]);
});

test('no files import each other in a circle', () => {
  const left = new Map(imports);
  // What imports nothing that is left, or is imported by nothing that is left, is on no circle.
  for (let size; size !== left.size;) {
    size = left.size;
    const imported = new Set([...left.values()].flat());
    for (const [path, targets] of left)
      if (!imported.has(path) || !targets.some((to) => left.has(to))) left.delete(path);
  }
  expect([...left.keys()]).toEqual([]);
});

test('each name of a type is declared once', () => {
  const names = files.flatMap((path) =>
    [...textOf(path).matchAll(/^(?:export )?(?:interface|type|class) (\w+)/gm)].map(([, name]) => name),
  );
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});
