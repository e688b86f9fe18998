import type { Command } from 'commander';
import { suggest } from '../api/advice.ts';
import { sh } from '../api/command.ts';
import { MESH_REPAIR, type MeshRepair, type RepairStatus } from '../api/meshrepair.ts';
import { losses, removedNothing } from '../api/undo.ts';
import { Lookups } from '../engine/lookups.ts';
import type { Undo } from '../engine/repair.ts';
import { clientsOf } from '../engine/sources.ts';
import type { Settings } from '../model/settings.ts';
import { whoAmI } from '../net/kube/access.ts';
import { KubeClient, unreachable } from '../net/kube/client.ts';
import { objectPath } from '../net/kube/resource.ts';
import { ALL_REPAIRS } from '../repairs/index.ts';
import { readRepair, removedBy } from '../sources/kubernetes/meshrepairs.ts';
import { pause, SYSTEM_CLOCK, wallTimestamp } from '../util/clock.ts';
import { describeError, hasStatus, UserError } from '../util/errors.ts';
import { printable, quoted } from '../util/text.ts';
import { confirmed } from './shared/confirm.ts';
import { addConnectionOptions, addExamples, type ConnectionOptions } from './shared/options.ts';

const PATIENCE_MS = 15_000;

interface UndoOptions extends ConnectionOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function addUndoCommand(program: Command): void {
  const command = addConnectionOptions(
    program.command('undo').description('show removed instances, ask, and have them put back and left alone'),
  )
    .argument('<repair>', 'a name from: kubectl get meshrepairs')
    .option('--dry-run', 'show what would be put back, and change nothing')
    .option('-y, --yes', 'do not ask (default: ask, if the input is a terminal)');
  addExamples(command, {
    'undo "$(kubectl get meshrepairs -o name --sort-by .metadata.creationTimestamp | tail -n 1)"':
      'put back what the last repair removed',
    'undo instances-web-1-3f2a9c0b7d --dry-run': 'see what an undo would do',
  }).action(async (given: string, options: UndoOptions) => {
    const client = new KubeClient(options);
    // kubectl's -o name puts the kind in front.
    const name = given.replace(/^(mhr|meshrepairs?)(\.[\w.]+)?\//i, '');
    const done = await undo(client, name, options).catch((error: unknown) => {
      if (hasStatus(error, 403))
        throw new UserError(`${describeError(error)}. An undo needs get and patch on meshrepairs.`);
      if (hasStatus(error, 404))
        throw new UserError(
          'the MeshRepair CRD is not installed, so no repair is on record. The log has what was removed.',
        );
      if (hasStatus(error, 409)) throw new UserError(`MeshRepair ${name} has changed meanwhile. Run this again.`);
      throw unreachable(client, error);
    });
    if (!done) process.exitCode = 1;
  });
}

function say(text: string): void {
  console.log(printable(text));
}

/** False when there is no undo, or it is refused or declined. */
async function undo(client: KubeClient, name: string, options: UndoOptions): Promise<boolean> {
  const found = /^[a-z0-9][a-z0-9.-]*$/.test(name) ? await readRepair(client, name) : undefined;
  const list = suggest('List them with', sh`kubectl get meshrepairs`, client.target);
  if (!found) throw new UserError(`there is no MeshRepair ${quoted(name)}. ${list}`);
  const { record, status } = found;
  say(`${record.time}: ${record.plan}`);
  const how = ALL_REPAIRS.find(({ name }) => name === record.repair)?.undo;
  if (!how || 'impossible' in how)
    return refuse(`There is no undo: ${how?.impossible ?? 'this version does not know that repair'}.`);
  if (removedNothing(found)) return refuse('There is no undo: it removed nothing.');
  if (status?.undo === 'done') {
    say('It has been undone already, and an undo acts only once.');
    return tell(client, name, status);
  }
  if (!(await preview(client, found, how, options))) return false;
  if (options.dryRun) {
    say('This was a dry run, so nothing was changed.');
    return true;
  }
  if (!options.yes && process.stdin.isTTY && !(await confirmed('Undo?'))) return refuse('Nothing was changed.');
  await request(client, found);
  return tell(client, name, await answerTo(client, name));
}

function refuse(why: string): false {
  say(why);
  return false;
}

/** Shows what would be written, and says whether it may be. */
async function preview(client: KubeClient, found: MeshRepair, how: Undo, { name }: UndoOptions): Promise<boolean> {
  const settings: Settings = {
    operatorName: name,
    scope: { namespaces: undefined, excluded: [] },
    claim: { soleCluster: false, marker: undefined },
    graceMs: 0,
  };
  const { read } = new Lookups(clientsOf(client, undefined, settings));
  try {
    const removed = removedBy(found);
    const lines = how.describe(removed);
    say('The undo would:');
    for (const line of lines) say(`  ${line}`);
    for (const line of losses(found.record)) say(line);
    await how.check(removed, { settings, read });
  } catch (error) {
    if (error instanceof UserError) return refuse(`It cannot be undone: ${error.message}.`);
    if (!hasStatus(error, 403)) throw error;
    say('You may not list all Pods, so only the operator checks that no Pod has the address now.');
  }
  return true;
}

/** The answer to an earlier request goes with the same write. */
async function request(client: KubeClient, { metadata: { name, resourceVersion } }: MeshRepair): Promise<void> {
  const by = (await whoAmI(client)) ?? null;
  const body = {
    metadata: { resourceVersion },
    spec: { undo: { by, time: wallTimestamp() } },
    status: { undo: 'waiting', undoMessage: null },
  };
  await client.call('PATCH', objectPath(MESH_REPAIR, { name }), { body });
}

async function answerTo(client: KubeClient, name: string): Promise<RepairStatus | undefined> {
  const deadline = SYSTEM_CLOCK.now() + PATIENCE_MS;
  while (SYSTEM_CLOCK.now() < deadline) {
    await pause(250);
    const status = (await readRepair(client, name))?.status;
    if (status?.undoMessage) return status;
  }
  return undefined;
}

function tell({ target }: KubeClient, name: string, answer: RepairStatus | undefined): boolean {
  say(
    answer?.undoMessage ??
      suggest('The operator has yet to answer. Follow it with', sh`kubectl get meshrepair ${name} --watch`, target),
  );
  if (answer?.undo === 'refused') return false;
  say(suggest('Its entries are not removed again until you run', sh`kubectl delete meshrepair ${name}`, target));
  return true;
}
