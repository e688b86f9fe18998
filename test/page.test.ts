import { expect, test } from 'vitest';
import { readPage, withoutManagedFields } from '../src/kube/page.ts';

const metadata = { resourceVersion: '1', continue: 'next' };
const ITEMS = [
  { metadata: { name: 'plain' } },
  { metadata: { name: 'in a string', annotations: { a: ',{"metadata":{"name":"x"}}' } } },
  {
    metadata: { name: 'nested' },
    spec: { claims: [{ metadata: { name: 'a' } }, { metadata: { name: 'b' } }], items: [] },
  },
  { kind: 'Pod', metadata: { name: 'kind first' } },
  { metadata: { name: 'last' } },
];

async function read(text, size) {
  const chunks = Array.from({ length: Math.ceil(text.length / size) }, (_, i) => text.slice(i * size, (i + 1) * size));
  const items = [];
  const page = await readPage(chunks, { onHead: () => {}, onItem: (item) => items.push(item) });
  return { metadata: page.metadata, items };
}

test.for([
  ["a built-in kind's layout", JSON.stringify({ metadata, items: ITEMS })],
  ["a custom resource's, with the metadata last", JSON.stringify({ items: ITEMS, metadata })],
  ['one with a long start', JSON.stringify({ note: 'x'.repeat(9000), metadata, items: ITEMS })],
  ['an indented one', JSON.stringify({ metadata, items: ITEMS }, undefined, 2)],
])('every item comes once, wherever the chunks break, in %s', async ([, text]) => {
  for (const size of [1, 2, 7, 50, text.length]) expect(await read(text, size)).toEqual({ metadata, items: ITEMS });
});

test('a page that ends anywhere early is refused', async () => {
  const text = JSON.stringify({ metadata, items: ITEMS });
  for (let length = 0; length < text.length; length++)
    await expect(read(text.slice(0, length), 9)).rejects.toThrow('not JSON');
});

test('pruning takes the managed fields and nothing else', () => {
  const own = { name: 'a', annotations: { x: ',"managedFields":[1]},"spec":{' }, finalizers: ['f'] };
  const managedFields = [{ manager: ']},"spec":{', fieldsV1: { 'f:spec': {} } }];
  const prune = (object) => JSON.parse(withoutManagedFields(JSON.stringify(object)));
  const lean = { metadata: own, spec: { hostNetwork: true } };
  expect(prune({ ...lean, metadata: { ...own, managedFields } })).toEqual(lean);
  expect(prune(lean)).toEqual(lean);
});
