import { constants } from 'node:os';
import { join } from 'node:path';
import { repositoryRoot } from '../lab/processes.ts';
import { chooseEngine, Engine } from './engine.ts';
import { buildOperatorImage, makeConsulImage } from './images.ts';

async function runTests(engine: Engine): Promise<boolean> {
  const { CONSUL_IMAGE } = process.env;
  const consulImage = await (CONSUL_IMAGE ? engine.adopt(CONSUL_IMAGE) : makeConsulImage(engine));
  const { image, base } = await buildOperatorImage(engine);
  const vitest = join(repositoryRoot, 'node_modules', 'vitest', 'vitest.mjs');
  const args = [vitest, 'run', '--config', 'e2e/containers/vitest.config.ts', ...process.argv.slice(2)];
  return engine.run(process.execPath, args, {
    ...process.env,
    ...(await engine.serve()),
    LAB_CONSUL_IMAGE: consulImage,
    LAB_OPERATOR_IMAGE: image,
    LAB_BASE_IMAGE: base,
  });
}

async function main(): Promise<void> {
  const engine = new Engine(chooseEngine());
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.on(signal, () => void engine.close().then(() => process.exit(128 + constants.signals[signal])));
  }
  try {
    if (!(await runTests(engine))) process.exitCode = 1;
  } finally {
    await engine.close();
  }
}

await main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
