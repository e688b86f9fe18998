import type { Command } from 'commander';
import * as z from 'zod';
import { condition } from '../sources/kubernetes/metadata.ts';
import { KubeClient, unreachable } from '../net/kube/client.ts';
import { many, objectPath, optional } from '../net/kube/resource.ts';
import { MESH_HEALTHS } from '../sources/kubernetes/meshhealths.ts';
import { pause, SYSTEM_CLOCK } from '../util/clock.ts';
import { orAbsent } from '../util/errors.ts';
import { validate } from '../net/http.ts';
import { printable } from '../util/text.ts';
import { addConnectionOptions, addExamples, parsedOption, type ConnectionOptions } from './shared/options.ts';
import { parseDuration } from './shared/values.ts';

const status = z.object({ heartbeat: z.string().nullish(), conditions: many(condition) });
const meshHealth = z.object({ status: optional(status, { conditions: [] }) });

export function addReadyCommand(program: Command): void {
  const command = addConnectionOptions(
    program.command('ready').description('wait until a running operator can read every source, as helm test does'),
  ).addOption(parsedOption('--timeout <duration>', 'how long to wait', parseDuration, '3m'));
  addExamples(command, { 'ready --timeout 90s': 'exit 0 once it is ready, or 1 with the cause' }).action(ready);
}

/** A status outlives its operator, so only one that is written from now on counts. One is, every minute. */
async function ready(options: ConnectionOptions & { timeout: number }): Promise<void> {
  const kube = new KubeClient(options);
  const route = objectPath(MESH_HEALTHS, { name: options.name });
  const read = async (): Promise<z.infer<typeof status>> =>
    validate(
      meshHealth,
      (await orAbsent(kube.get(route)).catch((error: unknown) => Promise.reject(unreachable(kube, error)))) ?? {},
    ).status;
  const [first, until] = [await read(), SYSTEM_CLOCK.now() + options.timeout];
  for (let now = first; ; now = await read()) {
    const state = now.conditions.find(({ type }) => type === 'Ready');
    const isLive = now.heartbeat !== first.heartbeat;
    if (isLive && state?.status === 'True')
      return console.log(printable(`MeshHealth ${options.name} is ready. ${state.message}`));
    if (SYSTEM_CLOCK.now() >= until) {
      const cause =
        isLive || state?.status === 'False'
          ? state?.message
          : "no operator has written its status. Read the Pods' logs";
      console.error(printable(`meshhealth: MeshHealth ${options.name} is not ready: ${cause}`));
      process.exitCode = 1;
      return;
    }
    await pause(1000);
  }
}
