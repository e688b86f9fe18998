import { readFileSync } from 'node:fs';
import { afterAll, expect, vi } from 'vitest';

// Test files share a process and the modules that it has loaded, so each starts with a real clock and no spies.
vi.useRealTimers();
vi.restoreAllMocks();

const file = expect.getState().testPath!;

// These are bound by the processor, which a busy machine may share with many others.
if (file.includes('/test/properties/'))
  vi.setConfig({ testTimeout: 120_000 * Math.max(Number(process.env.PROPERTY_SCALE ?? 1), 1) });

// A mock reaches only modules that are loaded after it, and must reach no other file.
if (/^vi\.mock\(/m.test(readFileSync(file, 'utf8'))) {
  vi.resetModules();
  afterAll(() => void vi.resetModules());
}
