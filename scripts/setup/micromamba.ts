import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export interface MicromambaRelease {
  url: string;
  /** The binary's SHA-256, by conda platform. */
  checksums: Partial<Record<string, string>>;
}

// The release's binaries are `bin/micromamba` of conda-forge's package, so take new checksums from there: one that
// comes from beside the download proves nothing.
export const micromambaRelease: MicromambaRelease = {
  url: 'https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0',
  checksums: {
    'linux-64': '366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3',
    'linux-aarch64': '9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7',
  },
};

const downloadDeadlineMs = 300_000;
const alternative = 'Try again, or put micromamba, mamba or conda on PATH.';

/** Downloads micromamba into `folder` and returns its path. */
export async function downloadMicromamba(
  release: MicromambaRelease,
  platform: string,
  folder: string,
): Promise<string> {
  const expected = release.checksums[platform];
  if (!expected) {
    throw new Error(
      `No checksum of micromamba is pinned for ${platform}, so it is not downloaded. ` +
        'Put micromamba, mamba or conda on PATH.',
    );
  }

  const url = `${release.url}/micromamba-${platform}`;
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
