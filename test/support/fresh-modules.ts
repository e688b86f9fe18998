import { vi } from 'vitest';

// Test files share a process, so each gets its own copy of our modules, a real clock and no spies.
vi.resetModules();
vi.useRealTimers();
vi.restoreAllMocks();
