import { isDeepStrictEqual } from 'node:util';
import { pollMs } from '../model/consul/servers.ts';
import type { Settings } from '../model/settings.ts';
import { forever } from '../util/retry.ts';
import { SourceStatus } from '../util/source-status.ts';
import type { Watch } from './source.ts';

/** For a source that is small, and has nothing to watch. `changed` is called only when a read differs from the last. */
export function polled<T>(
  { name, everyMs, initial }: { name: string; everyMs: number; initial: T },
  read: (signal: AbortSignal) => Promise<T>,
  changed: (changes: readonly undefined[]) => void,
): Watch<T> {
  const status = new SourceStatus(name);
  const poll = async (signal: AbortSignal): Promise<void> => {
    const value = await read(signal);
    if (!isDeepStrictEqual(value, watch.value)) {
      watch.value = value;
      changed([undefined]);
    }
    status.succeed();
  };
  // Polls that start together would stay in step, and a repair would wait behind all of them at once.
  const firstMs = everyMs * (0.5 + Math.random() / 2);
  const run = (signal: AbortSignal): Promise<void> =>
    forever(() => poll(signal), { signal, everyMs, firstMs, onError: (error) => status.fail(error) });
  const watch = { value: initial, statuses: [status], run };
  return watch;
}

/** Twice in a grace period, so that nothing is reported on the word of a single read. */
export function twiceInGrace(settings: Settings): number {
  return pollMs(settings, 1 / 2);
}
