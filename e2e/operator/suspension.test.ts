// Nothing that the API server accepts may lift a suspension.
import { describe, expect, test } from 'vitest';
import { eventually, pod } from '../lab/index.ts';
import { MESHHEALTHS } from '../lab/operator-access.ts';
import type { Exchange } from '../lab/proxy.ts';
import { useLab } from '../lab/shared.ts';
import { argsFor, HOST_NETWORK, read, stage, waitForReady } from '../setups/status.ts';

const lab = await useLab();

describe.concurrent('the spec', () => {
  test('an approval that cannot be read is reported and skipped, and the suspension beside it holds', async () => {
    const { ns, operator } = await stage(lab, 'comma');
    const approvals = [{ reason: 'StaleNode', before: '2030-01-01T12:00:00,123456789+00:00' }];
    await operator.patchSpec({ suspend: true, approvals });
    const { message } = await eventually('the fault to be reported', async () =>
      (await operator.status()).conditions?.find((each) => each.message.includes('spec.approvals.0.before')),
    );
    expect(message).toContain('that approval is skipped');
    await lab.api.create(pod(ns.name, 'web'));
    await operator.waitForFinding({ name: 'web', held: 'Suspended' });
    expect((await read(lab, ns.name)).status).toMatchObject({
      mode: 'suspended',
      summary: expect.stringContaining('cannot read 1 part of the spec'),
    });
    expect(operator.serviceWrites(ns.name)).toEqual([]);

    await operator.patchSpec({ suspend: false });
    await ns.waitForService('web');
  });

  test('an object that is deleted comes back with the same suspension', async () => {
    const { ns, operator } = await stage(lab, 'deleted');
    for (const suspend of [false, true]) {
      const { metadata } = await read(lab, ns.name);
      await operator.patchSpec({ suspend });
      await lab.api.delete(`${MESHHEALTHS}/${ns.name}`);
      const { name } = (await lab.api.create(pod(ns.name, `web-${suspend}`))).metadata;
      await (suspend ? operator.waitForFinding({ name, held: 'Suspended' }) : ns.waitForService(name));
      const back = await eventually('the object', () => read(lab, ns.name));
      expect(back.metadata.uid).not.toBe(metadata.uid);
      expect(back.spec.suspend).toBe(suspend);
      await waitForReady(operator, 'KubernetesOnly');
    }
    expect(await ns.serviceNames()).toEqual(['web-false']);
  });

  test('a suspension that the watch has yet to show outlives the deletion too', async () => {
    const kube = await lab.kubeProxy();
    const { ns, operator } = await stage(lab, 'lagging', { through: { kube } });
    const thaw = kube.add({ match: ({ path, query }) => path === MESHHEALTHS && query.has('watch'), freeze: true });
    await operator.patchSpec({ suspend: true });
    await lab.api.delete(`${MESHHEALTHS}/${ns.name}`);
    const seen = kube.exchanges.length;
    await lab.api.create(pod(ns.name, 'news', HOST_NETWORK));
    await eventually('the operator to miss the object', () =>
      kube.exchanges
        .slice(seen)
        .some(({ method, path, status }) => method === 'GET' && path.startsWith(MESHHEALTHS) && status === 404),
    );
    thaw();
    expect((await eventually('the object', () => read(lab, ns.name))).spec.suspend).toBe(true);
  });
});

describe.concurrent('while no replica runs', () => {
  const anew = (name: string, spec?: object) =>
    lab.api.create({ apiVersion: 'meshhealth.dev/v1alpha1', kind: 'MeshHealth', metadata: { name }, spec });
  const remove = (name: string) => lab.api.delete(`${MESHHEALTHS}/${name}`);

  /** With `forgotten`, the API server has been restarted since, and has no history of the object. */
  async function restart(name: string, forgotten = false) {
    const kube = await lab.kubeProxy();
    const isReplay = ({ query }: Exchange) => query.get('timeoutSeconds') === '1';
    if (forgotten) kube.add({ match: isReplay, answer: { status: 200, body: '' } });
    const operator = await lab.startOperator({ name, args: argsFor(name), through: { kube } });
    await lab.api.apply(pod(name, 'web'));
    return operator;
  }

  async function stopSuspended(name: string) {
    const { ns, operator } = await stage(lab, name);
    await operator.patchSpec({ suspend: true });
    await eventually('the suspension', async () => (await read(lab, name)).status.mode === 'suspended');
    await operator.kill();
    return ns;
  }

  test('a suspended object is deleted, and comes back suspended until a person lifts that', async () => {
    const ns = await stopSuspended('gone');
    await remove(ns.name);
    const operator = await restart(ns.name, true);
    await operator.waitForFinding({ name: 'web', held: 'Suspended' });
    expect((await read(lab, ns.name)).spec.suspend).toBe(true);
    await operator.patchSpec({ suspend: false });
    await ns.waitForService('web');

    await operator.stop();
    await remove(ns.name);
    await restart(ns.name, true);
    await ns.witness();
  });

  test('it is suspended or resumed, and then deleted, and comes back the same', async () => {
    const { ns, operator: first } = await stage(lab, 'unseen');
    let operator = first;
    for (const suspend of [true, false]) {
      await operator.stop();
      await operator.patchSpec({ suspend });
      await remove(ns.name);
      operator = await restart(ns.name);
      await (suspend ? operator.waitForFinding({ name: 'web', held: 'Suspended' }) : ns.waitForService('web'));
    }
  });

  test.for([
    ['bare', undefined],
    ['stated', { suspend: false }],
  ] as const)('it is deleted and applied anew, %s, which lifts nothing', async ([name, spec]) => {
    const ns = await stopSuspended(name);
    await remove(name);
    await anew(name, spec);
    const first = await restart(name);
    await first.waitForFinding({ name: 'web', held: 'Suspended' });
    expect((await waitForReady(first, 'KubernetesOnly')).message).toContain('replaces one that was');
    await first.kill();

    const second = await restart(name, true);
    await lab.api.create(pod(name, 'later'));
    await second.waitForFinding({ name: 'later', held: 'Suspended' });
    expect(second.serviceWrites(name)).toEqual([]);
    for (const suspend of [true, false]) await second.patchSpec({ suspend });
    await ns.waitForService('web');
  });

  test('neither condition is left true, and deleting the object refills no budget', async () => {
    const { ns, operator } = await stage(lab, 'spent');
    await operator.stop();
    const stopped = { status: 'Unknown', reason: 'Stopped' };
    expect((await operator.status()).conditions).toMatchObject([stopped, stopped]);
    const removals = [{ repair: 'nodes', name: 'a', fingerprint: 'f', time: new Date().toISOString(), state: 'done' }];
    await lab.api.patch(`${MESHHEALTHS}/${ns.name}/status`, { status: { ledger: { removals } } });
    await remove(ns.name);
    await waitForReady(await restart(ns.name), 'KubernetesOnly');
    expect((await read(lab, ns.name)).status.ledger.removals).toEqual(removals);
  });
});
