import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export const micromambaRelease = 'https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0';

const downloadDeadlineMs = 300_000;
const alternative = 'Try again, or put micromamba, mamba or conda on PATH.';

/**
 * Downloads micromamba into `folder` and returns its path.
 *
 * The checksum is the one published beside the binary, not one pinned here. It catches a damaged download;
 * trust in the release itself rests on TLS and on its makers.
 */
export async function downloadMicromamba(release: string, platform: string, folder: string): Promise<string> {
  const url = `${release}/micromamba-${platform}`;
  const published = (await download(`${url}.sha256`)).toString();
  const expected = /^[0-9a-f]{64}\b/.exec(published.trim().toLowerCase())?.[0];
  if (!expected) throw new Error(`${url}.sha256 holds no SHA-256 checksum. ${alternative}`);

  const binary = await download(url);
  const actual = createHash('sha256').update(binary).digest('hex');
  if (actual !== expected) {
    throw new Error(`${url} has the checksum ${actual}, not ${expected}, so it was discarded. ${alternative}`);
  }

  const path = join(folder, 'micromamba');
  await mkdir(folder, { recursive: true });
  await writeFile(path, binary, { mode: 0o755 });
  return path;
}

async function download(url: string): Promise<Buffer> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(downloadDeadlineMs) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    // fetch says only "fetch failed", and keeps the reason in `cause`.
    const reason = error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const detail = reason instanceof Error ? reason.message : String(reason);
    throw new Error(`Could not download ${url} (${detail}). ${alternative}`, { cause: error });
  }
}
