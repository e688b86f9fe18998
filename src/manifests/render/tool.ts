// Runs helm or kubectl with no cluster, no plugins and none of the user's variables, and for a limited time.
import { execFile } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { valueAt } from '../../util/collections.ts';
import { hasCode } from '../../util/files.ts';
import { printable, truncate } from '../../util/text.ts';
import { MAX_BYTES } from '../files.ts';

export interface Workshop {
  /** Temporary, and the tools' working folder. */
  readonly folder: string;
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

export type Output = { readonly text: string } | { readonly failure: string };

export async function runTool(name: string, args: readonly string[], workshop: Workshop): Promise<Output> {
  const { folder, timeoutMs, signal } = workshop;
  const program = onPath(name);
  if (!program) return { failure: `${name} is not on PATH` };
  const options = { cwd: folder, timeout: timeoutMs, killSignal: 'SIGKILL', maxBuffer: MAX_BYTES, signal } as const;
  try {
    const { stdout } = await promisify(execFile)(program, args, { ...options, env: environmentIn(folder) });
    return { text: stdout };
  } catch (error) {
    if (hasCode(error, 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER')) return { failure: `${name} printed more than 256 MiB` };
    if (valueAt(error, ['killed'])) return { failure: `${name} took over ${timeoutMs / 1000} s. See --render-timeout` };
    return { failure: `${name} says: ${complaintIn(String(valueAt(error, ['stderr'])), folder) || 'nothing'}` };
  }
}

/** A relative entry could name a program in the repository. */
function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** HOME and PATH stay, since the tool may be a version manager's shim. */
function environmentIn(folder: string): NodeJS.ProcessEnv {
  const nowhere = join(folder, 'none');
  const kept = Object.entries(process.env).filter(([name]) => /^(HOME|PATH|(ASDF|MISE|AQUA)_\w+)$/.test(name));
  const emptied = ['KUBECONFIG', 'HELM_PLUGINS', 'HELM_CONFIG_HOME', 'HELM_CACHE_HOME', 'HELM_DATA_HOME'];
  // Git then refuses every protocol.
  return {
    ...Object.fromEntries([...kept, ...emptied.map((name) => [name, nowhere] as const)]),
    GIT_ALLOW_PROTOCOL: 'none',
  };
}

/** Both tools go on to quote the object at fault, which may be a Secret. */
function complaintIn(stderr: string, folder: string): string {
  const start = Math.max(stderr.search(/^error: /im), 0);
  const [paragraph = ''] = stderr.slice(start).split('\n\n');
  const words = paragraph
    .replace(/^error: /i, '')
    .replaceAll(folder, '')
    .replaceAll(/\s+/g, ' ');
  return printable(truncate(words.split(/\{|map\[|`/)[0]?.trim() ?? '', 300));
}
