import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Any order passes. This one spares an install, since the upgrade tests, which remove the operator, come last. */
class ByName extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return files.toSorted((one, other) => one.moduleId.localeCompare(other.moduleId));
  }
}

export default defineConfig({
  test: {
    name: 'cluster',
    include: ['e2e/cluster/*.test.ts'],
    // One process runs the files in turn, so that they share one cluster.
    isolate: false,
    fileParallelism: false,
    sequence: { sequencer: ByName },
    reporters: ['verbose'],
    // The upgrade test builds two images, which on a busy machine takes five minutes.
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
