// Lets Node import TypeScript. tsx would also name each closure as it is made, which slows the checks.
import { readFile } from 'node:fs/promises';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { transform } from 'esbuild';

export async function load(url, context, nextLoad) {
  const file = new URL(url);
  if (!file.pathname.endsWith('.ts')) return nextLoad(url, context);
  const options = {
    loader: 'ts',
    target: `node${process.versions.node}`,
    sourcemap: 'inline',
    sourcesContent: false,
    sourcefile: url,
  };
  const { code } = await transform(await readFile(file), options);
  return { format: 'module', source: code, shortCircuit: true };
}

if (isMainThread) register(import.meta.url);
