// npm run bench [-- NAME...]
import { cpus, totalmem } from 'node:os';
import { burst } from './burst.ts';
import { calls } from './calls.ts';
import { catalog } from './catalog.ts';
import { checkFiles, repository } from './check.ts';
import { endurance } from './endurance.ts';
import { findings } from './findings.ts';
import { folders } from './folders.ts';
import { rest } from './rest.ts';
import { scaling, scalingOfFiles } from './scaling.ts';
import { sideBySide } from './side-by-side.ts';
import { synthetic } from './synthetic.ts';

const BENCHMARKS = new Map<string, () => Promise<void> | void>([
  ['side-by-side', sideBySide],
  ['rest', rest],
  ['burst', burst],
  ['findings', findings],
  ['catalog', catalog],
  ['calls', calls],
  ['synthetic', synthetic],
  ['endurance', endurance],
  ['check', checkFiles],
  ['repository', repository],
  ['scaling', scaling],
  ['scaling-files', scalingOfFiles],
  ['folders', folders],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...BENCHMARKS.keys()];
if (!names.every((name) => BENCHMARKS.has(name))) {
  console.error(`Name any of: ${[...BENCHMARKS.keys()].join(', ')}.`);
  process.exit(2);
}
console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB, Node ${process.version}`,
);
for (const name of names) {
  console.log(`\n${name}`);
  await BENCHMARKS.get(name)?.();
}
