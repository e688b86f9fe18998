import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { repositoryRoot } from '../lab/processes.ts';
import type { Engine } from './engine.ts';

/** Where the images' Node is installed on this machine. */
export const NODE_PREFIX = join(repositoryRoot, '.tools', 'image-node');

export function output(command: string, ...args: string[]): string {
  return execFileSync(command, args, { encoding: 'utf8' }).trim();
}

export function onPath(name: string): string {
  return output('sh', '-c', `command -v ${name}`);
}

/** The files of an image, gathered from this machine. */
export class RootFolder {
  readonly #engine: Engine;
  readonly #name: string;

  constructor(engine: Engine, name: string) {
    this.#engine = engine;
    this.#name = name;
  }

  /** Where a path of the image is on this machine. Its folder is made. */
  place(path: string): string {
    const placed = join(this.#engine.folder, this.#name, 'root', path);
    mkdirSync(dirname(placed), { recursive: true });
    return placed;
  }

  /** Adds a program and the shared libraries that it loads, if any. Node's own go under /usr/local. */
  addProgram(source: string, target = source): void {
    // ldd fails on a static program.
    const libraries = output('sh', '-c', 'ldd "$0" 2>&1 || true', source).match(/\/.+(?= \(0x)/g) ?? [];
    copyFileSync(source, this.place(target));
    for (const library of libraries) {
      copyFileSync(library, this.place(normalize(library).replace(NODE_PREFIX, '/usr/local')));
    }
  }

  build(base: string, instructions: string[]): Promise<string> {
    const context = join(this.#engine.folder, this.#name);
    output('chmod', '-R', 'a+rX', context);
    writeFileSync(join(context, 'Dockerfile'), [`FROM ${base}`, 'COPY root/ /', ...instructions, ''].join('\n'));
    return this.#engine.build(this.#name, context, ['--quiet']);
  }
}
