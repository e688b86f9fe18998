import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** The longest files, in the order in which they start. Those that wait alternate with those that keep a core busy. */
const LONGEST = [
  'properties/paste',
  'properties/services',
  'properties/causes',
  'properties/secrets',
  'project/adding-a-check',
  'install/package',
  'checks/no-false-alarm',
  'released/state',
  'nodes/rollback',
  'operator/status',
  'services/handover',
  'checks/gateways',
  'checks/injector',
  'operator/suspension',
  'checks/consul-servers',
  'services/out-of-the-box',
  'alerts/alerts',
  'contract/lifecycle',
  'checks/components',
  'instances/ghosts',
  'alerts/runbooks',
  'cli/on-call',
  'install/bootstrap',
  'cli/calls',
  'install/consul-docs',
  'services/stuck-pods',
  'nodes/look-alikes',
  'operator/records',
  'alerts/envoy-alerts',
  'install/chart',
  'contract/verdicts',
  'operator/failover',
  'install/admission',
  'nodes/limits',
  'services/takeover',
];

/** A long file that starts last leaves the cores idle, and a new clone has no timings to go by. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification) =>
      LONGEST.toReversed().findIndex((name) => moduleId.endsWith(`${name}.test.ts`));
    return (await super.sort(files)).toSorted((a, b) => rank(b) - rank(a));
  }
}

/** Labs run side by side on few cores, where Go's idle threads and frequent collections take a fifth of its time. */
const FRUGAL_GO = { GOMAXPROCS: '1', GOGC: '300' };

/** A process is used again: see e2e/lab/warm.ts. Runs of seconds gain nothing from optimised code or a small heap. */
const FRUGAL_NODE = {
  LAB_WARM: process.env.LAB_WARM ?? '1',
  LAB_NODE_FLAGS:
    '--no-opt --single-threaded --no-flush-bytecode --no-memory-reducer --initial-old-space-size=128 --min-semi-space-size=8',
};

/** Vitest's own module runner calls a getter at each use of an import, which makes the checks far slower. */
const NATIVE_MODULES = {
  experimental: { viteModuleRunner: false, nodeLoader: false },
  // The optimiser would spend more on inlining than the tests gain by it, and most of their garbage dies young.
  execArgv: [
    '--import',
    './test/support/typescript.js',
    '--no-turbo-inlining',
    '--min-semi-space-size=64',
    '--max-semi-space-size=64',
  ],
};

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          // Loading every module once for each file took longer than the tests.
          isolate: false,
          setupFiles: ['test/support/each-file.ts'],
          maxWorkers: '100%',
          ...NATIVE_MODULES,
          testTimeout: 20_000,
          env: { ...FRUGAL_GO, ...FRUGAL_NODE },
        },
      },
      {
        test: {
          name: 'e2e',
          include: ['e2e/**/*.test.ts'],
          exclude: ['e2e/cluster/**', 'e2e/containers/**', 'e2e/faults/**'],
          // After the unit tests, which fail sooner and would compete with the servers for processor time.
          sequence: { groupOrder: 1 },
          // Scenarios mostly wait for servers, and it takes six to keep two cores busy.
          maxWorkers: 6,
          // A worker keeps its control plane from one file to the next: see e2e/lab/shared.ts.
          isolate: false,
          env: { ...FRUGAL_GO, ...FRUGAL_NODE },
          ...NATIVE_MODULES,
          maxConcurrency: 6,
          testTimeout: 180_000,
          hookTimeout: 120_000,
        },
      },
      {
        test: {
          name: 'faults',
          include: ['e2e/faults/**/*.test.ts'],
          sequence: { groupOrder: 2 },
          maxWorkers: 3,
          env: FRUGAL_GO,
          maxConcurrency: 8,
          testTimeout: 180_000,
          hookTimeout: 120_000,
        },
      },
    ],
  },
});
