import { createReadStream, readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { valueAt } from '../util/collections.ts';
import { decodeText, describeFileError } from '../util/files.ts';

/** Holds 25,000 Pods of 10 kB each, as kubectl prints them. */
const MAX_BYTES = 256 * 1024 * 1024;
const TOO_LARGE = 'it is larger than 256 MiB. Split it';

export type ManifestFile = { readonly file: string } & (
  | {
      readonly text: string;
      /** Found in a folder, so it may well be no manifest at all. */
      readonly incidental: boolean;
    }
  | { readonly problem: string }
);

/** Reads files, folders with all that is below them, and `-` for standard input. Each is read once. */
export async function* readManifestFiles(paths: readonly string[]): AsyncGenerator<ManifestFile> {
  const seen = new Set<string>();
  for (const path of new Set(paths)) {
    if (path === '-') yield await readStandardInput();
    else yield* visit(path, false, seen);
  }
}

function readStandardInput(): Promise<ManifestFile> {
  const file = '<stdin>';
  return read(file, process.stdin, false).catch((error: unknown) => ({ file, problem: describeFileError(error) }));
}

async function* visit(path: string, incidental: boolean, seen: Set<string>): AsyncGenerator<ManifestFile> {
  const wanted = !incidental || /\.(ya?ml|json)$/i.test(path);
  try {
    const stats = statSync(path);
    // A pipe, such as the shell's <(…), has no real path. Inside a folder, reading one could block for ever.
    const isPipe = !stats.isFile() && !stats.isDirectory();
    const identity = isPipe ? path : realpathSync(path);
    if (seen.has(identity) || (!stats.isDirectory() && (!wanted || (isPipe && incidental)))) return;
    seen.add(identity);
    if (stats.isDirectory()) {
      const names = readdirSync(path).filter((name) => !name.startsWith('.') && name !== 'node_modules');
      for (const name of names.toSorted()) yield* visit(join(path, name), true, seen);
    } else {
      yield stats.size > MAX_BYTES
        ? { file: path, problem: TOO_LARGE }
        : await read(path, createReadStream(path), incidental);
    }
  } catch (error) {
    // A broken link to something that is no manifest does not matter. A folder that we may not enter does.
    if (wanted || !['ENOENT', 'ELOOP'].includes(String(valueAt(error, ['code']))))
      yield { file: path, problem: describeFileError(error) };
  }
}

async function read(file: string, stream: Readable, incidental: boolean): Promise<ManifestFile> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BYTES) return { file, problem: TOO_LARGE };
    chunks.push(chunk);
  }
  return { file, text: decodeText(Buffer.concat(chunks)), incidental };
}
