import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { thirdPartyNotices } from './notices.ts';

const root = fileURLToPath(new URL('..', import.meta.url));
const dist = join(root, 'dist');

// Bundled CommonJS packages load Node's own modules with `require`, which an ES module lacks.
const defineRequire = [
  "import { createRequire as createBundleRequire } from 'node:module';",
  'const require = createBundleRequire(import.meta.url);',
].join('\n');

/** A process that starts during a build sees the old file or the new one, never half of one. */
async function writeAtomically(path: string, contents: string, mode: number): Promise<void> {
  const draft = `${path}.${process.pid}.tmp`;
  await writeFile(draft, contents, { mode });
  await rename(draft, path);
}

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ['src/main.ts'],
  outdir: dist,
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20.19',
  banner: { js: defineRequire },
  // The source stays in memory. Names are kept, and lines short, so that a stack trace can still be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 160,
  legalComments: 'none',
  metafile: true,
  write: false,
  logLevel: 'warning',
});

await mkdir(dist, { recursive: true });
await writeAtomically(join(dist, 'THIRD-PARTY-NOTICES.txt'), thirdPartyNotices(metafile, root), 0o644);
for (const { path, text } of outputFiles) {
  await writeAtomically(path, text.startsWith('#!') ? text : `#!/usr/bin/env node\n${text}`, 0o755);
}
