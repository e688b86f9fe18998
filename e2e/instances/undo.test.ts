// Putting back what a repair removed, and when that is refused.
import { describe, expect, test } from 'vitest';
import { entriesOn } from '../lab/consul-k8s/catalog.ts';
import { eventually, objectPath } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { waitForRecord, type MeshRepair } from '../lab/records.ts';
import { useLab } from '../lab/shared.ts';
import { startSite, type Registration } from '../lab/consul/site.ts';

const lab = await useLab({ records: true });

const undo = (words: string) => lab.outcomeOf(`undo ${words}`);
/** `script` gives the command a terminal. */
const undoAtTerminal = (words: string, answer: string) =>
  lab.shell(`echo ${answer} | script -qec 'meshhealth undo ${words}' /dev/null; echo "exit $?"`);
/** Asks as a client does that makes no check of its own. */
const askByHand = (stored: MeshRepair, undo = {}) => lab.api.patch(objectPath(stored), { spec: { undo } });
const answerTo = (stored: MeshRepair) =>
  eventually('the answer', async () => {
    const { status } = await lab.api.get<MeshRepair>(objectPath(stored));
    return status?.undo === 'done' || status?.undo === 'refused' ? status : undefined;
  });

describe.concurrent('an undo', () => {
  async function removeGhost(name: string, change = (entry: Registration): object => entry) {
    const site = await startSite(lab, name);
    const ghost = site.ghost('ghost');
    await site.register(ghost.map(change));
    const operator = await site.startOperator();
    const stored = await waitForRecord(lab.api, site.name, 'ghost');
    return { site, operator, stored, name: stored.metadata.name, address: ghost[0].Service.Address };
  }

  /** Not in the mesh, and in a namespace that no operator watches. */
  async function runPlainPod(namespace: string, status: object) {
    await lab.namespace(namespace);
    const containers = [{ name: 'app', image: 'app' }];
    const created = await lab.api.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace, name: 'heir' },
      spec: { containers },
    });
    return lab.api.patch(`${objectPath(created)}/status`, { status: { phase: 'Running', ...status } });
  }

  test('shows what it will do and what it cannot put back, and asks at a terminal', async () => {
    const Config = { envoy_local_cluster_json: '{"name":"local_app"}' };
    const { site, stored, name, address } = await removeGhost('asked', ({ Service, ...rest }) => ({
      ...rest,
      Service: { ...Service, Proxy: Service.Proxy && { ...Service.Proxy, Config } },
    }));
    const plan = `Register ghost-web on node asked-a-virtual, at ${address}, as passing.`;
    const loss = 'Service.Proxy.Config.envoy_local_cluster_json of ghost-web-sidecar-proxy';

    const dryRun = await undo(`${name} --dry-run`);
    const declined = await undoAtTerminal(name, 'n');
    for (const shown of [dryRun, declined.slice(0, declined.indexOf('Undo? [y/N]') + 1)]) {
      expect(shown).toContain(plan);
      expect(shown).toContain(loss);
    }
    expect(dryRun).toMatch(/nothing was changed[^]*exit 0/);
    expect(declined).toMatch(/Nothing was changed[^]*exit 1/);
    expect(await lab.api.get(objectPath(stored))).toEqual(stored);

    expect(await undoAtTerminal(name, 'y')).toMatch(/Undo\? [^]*Put back ghost-web[^]*exit 0/);
    expect((await answerTo(stored)).undoMessage).toContain(loss);
    expect(await site.registered()).toEqual(['ghost']);
  });

  test('is refused by the command and by the operator while a live Pod has the address', async () => {
    const { site, stored, name, address } = await removeGhost('reused');
    const heir = await runPlainPod('reused-elsewhere', { podIP: address });
    const refusal = `its address ${address} now belongs to Pod reused-elsewhere/heir`;

    for (const flag of ['', '--yes', '--dry-run'])
      expect(await undo(`${name} ${flag}`)).toMatch(new RegExp(`${refusal}.*\nexit 1`));
    expect(await lab.api.get(objectPath(stored))).toEqual(stored);

    const { kubeconfig } = await grantAccess(lab.controlPlane, 'no-pods', ['list pods']);
    expect(await undo(`${name} --kubeconfig ${kubeconfig}`)).toMatch(
      new RegExp(`only the operator checks[^]*${refusal}.*\nexit 1`),
    );
    expect(await site.registered()).toEqual([]);

    await lab.api.patch(`${objectPath(heir)}/status`, { status: { phase: 'Succeeded' } });
    const granted = await undoAtTerminal(`${name} --yes`, 'n');
    expect(granted).toMatch(/Put back ghost-web[^]*exit 0/);
    expect(granted).not.toContain('Undo?');
  });

  test('is refused when it is over an hour old, or if it has waited and a Pod has got the address meanwhile, as its second one too', async () => {
    const { site, operator, stored, name, address } = await removeGhost('waited');
    await askByHand(stored, { time: new Date(Date.now() - 61 * 60_000).toISOString() });
    expect(await answerTo(stored)).toMatchObject({
      undo: 'refused',
      undoMessage: expect.stringContaining('an hour old'),
    });

    await operator.patchSpec({ suspend: true });
    await eventually('the suspension', async () => (await operator.status()).mode === 'suspended');
    expect(await undo(name)).toContain('waits until');
    await runPlainPod('waited-elsewhere', { podIP: '2001:db8::7', podIPs: [{ ip: '2001:db8::7' }, { ip: address }] });
    await operator.patchSpec({ suspend: false });
    await eventually('the refusal', async () => {
      const answer = await answerTo(stored);
      return answer.undo === 'refused' && answer.undoMessage.includes('Pod waited-elsewhere/heir');
    });
    expect(await site.registered()).toEqual([]);
  });

  test('acts once, and not again when its record comes back from a backup', async () => {
    const { site, operator, stored, name } = await removeGhost('restored');
    await askByHand(stored);
    expect((await answerTo(stored)).undo).toBe('done');
    const { apiVersion, kind, record, spec } = await lab.api.get<MeshRepair>(objectPath(stored));
    const backup = { apiVersion, kind, metadata: { name, labels: stored.metadata.labels }, record, spec };
    for (const { ID } of await entriesOn(site.consul, 'restored-a-virtual')) {
      await site.consul.put('/v1/catalog/deregister', { Node: 'restored-a-virtual', ServiceID: ID });
    }
    expect(await undo(name)).toMatch(/undone already[^]*exit 0/);

    const isRefused = async () => {
      expect(await answerTo(stored)).toMatchObject({ undo: 'refused', undoMessage: expect.stringContaining('backup') });
      expect(await site.registered()).toEqual([]);
    };
    await lab.shell('echo "$BACKUP" | kubectl replace -f -', { BACKUP: JSON.stringify(backup) });
    await isRefused();
    await lab.api.delete(objectPath(stored));
    await lab.api.create({ ...backup, status: { ...stored.status, undo: 'waiting' } });
    await isRefused();
    // A starting operator closes the records that have no outcome.
    await operator.stop();
    await lab.api.delete(objectPath(stored));
    await lab.api.create(backup);
    await site.startOperator();
    await isRefused();

    expect(await undo(name)).toMatch(/Put back ghost-web[^]*exit 0/);
  });
});
