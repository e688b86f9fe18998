import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap for a large machine, and we keep little and allocate much. These are set here, and not on the
 * command line, so that they hold however the operator is started. V8 reads each afresh whenever it needs it.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
  // Collections of so small a young generation are over before other threads could help.
  setFlagsFromString('--no-parallel-scavenge');
  // Makes it compact. Otherwise Pods that come and go leave the pages ever more sparsely filled.
  setFlagsFromString('--optimize-for-size');
  // Machine code for what runs now and then, and the compiler's work on inlining, take more than they save.
  setFlagsFromString('--no-sparkplug');
  setFlagsFromString('--no-turbo-inlining');
}
