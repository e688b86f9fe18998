// npm run bench [-- NAME...]
import { cpus, totalmem } from 'node:os';
import { burst } from './burst.ts';
import { calls } from './calls.ts';
import { catalog } from './catalog.ts';
import { repository } from './repository.ts';
import { endurance } from './endurance.ts';
import { findings } from './findings.ts';
import { folders } from './folders.ts';
import { latency } from './latency.ts';
import { outage } from './outage.ts';
import type { RunningMesh } from './running-mesh.ts';
import { scaling, scalingOfFiles } from './scaling.ts';
import { coldStart } from './start.ts';
import { synthetic } from './synthetic.ts';
import { upstreams } from './upstreams.ts';
import { startWholeMesh } from './whole-mesh.ts';

/** These share one mesh, which takes minutes to make. */
const ON_THE_WHOLE_MESH = new Map<string, (mesh: RunningMesh) => Promise<void>>([
  ['start', coldStart],
  ['latency', latency],
  ['outage', outage],
  ['endurance', endurance],
]);

const ON_THEIR_OWN = new Map<string, () => Promise<void> | void>([
  ['burst', burst],
  ['findings', findings],
  ['catalog', catalog],
  ['calls', calls],
  ['synthetic', synthetic],
  ['upstreams', upstreams],
  ['repository', repository],
  ['scaling', scaling],
  ['scaling-files', scalingOfFiles],
  ['folders', folders],
]);

const known = [...ON_THE_WHOLE_MESH.keys(), ...ON_THEIR_OWN.keys()];
const names = process.argv.length > 2 ? process.argv.slice(2) : known;
if (!names.every((name) => known.includes(name))) {
  console.error(`Name any of: ${known.join(', ')}.`);
  process.exit(2);
}
console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB, Node ${process.version}`,
);
let mesh: RunningMesh | undefined;
for (const [name, measure] of ON_THE_WHOLE_MESH) {
  if (!names.includes(name)) continue;
  console.log(`\n${name}`);
  await measure((mesh ??= await startWholeMesh()));
}
await mesh?.lab.stop();
for (const [name, measure] of ON_THEIR_OWN) {
  if (!names.includes(name)) continue;
  console.log(`\n${name}`);
  await measure();
}
