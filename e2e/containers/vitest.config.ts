import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    name: 'containers',
    include: ['e2e/containers/*.test.ts', 'e2e/nodes/*.test.ts'],
    setupFiles: ['e2e/containers/setup.ts'],
    // The setup's afterAll removes the containers, and must do so before a scenario's removes their folders.
    sequence: { hooks: 'list' },
    maxWorkers: 3,
    maxConcurrency: 10,
    testTimeout: 180_000,
    hookTimeout: 120_000,
  },
});
