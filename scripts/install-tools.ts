import { fileURLToPath } from 'node:url';
import { micromambaRelease } from './setup/micromamba.ts';
import { condaPlatform } from './setup/platform.ts';
import { ensureTools } from './setup/tools.ts';

try {
  await ensureTools({
    prefix: fileURLToPath(new URL('../.tools', import.meta.url)),
    platform: condaPlatform(process.platform, process.arch),
    env: process.env,
    micromambaRelease,
    report: console.error,
  });
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
