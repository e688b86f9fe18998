import { expect, vi } from 'vitest';

// Test files share a process and the modules that it has loaded, so each starts with a real clock and no spies.
vi.useRealTimers();
vi.restoreAllMocks();

// These are bound by the processor, which a busy machine may share with many others.
if (expect.getState().testPath!.includes('/test/properties/'))
  vi.setConfig({ testTimeout: 120_000 * Math.max(Number(process.env.PROPERTY_SCALE ?? 1), 1) });
