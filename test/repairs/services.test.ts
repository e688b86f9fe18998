import { expect, test } from 'vitest';
import { writerOf } from '../../src/engine/writer.ts';
import { isOurs } from '../../src/model/kubernetes/service.ts';
import { serviceRepair } from '../../src/repairs/services/index.ts';
import { StatusError } from '../../src/util/errors.ts';
import { deployment, generated, pod, reference } from '../support/objects.ts';
import { briefs, diagnosed, projected, SETTINGS } from '../support/rules.ts';

const owner = reference('Deployment', 'web');
const OURS = generated('web', { app: 'web' }, owner);
const writing = (action, call) =>
  serviceRepair.write(
    action,
    writerOf({ kube: { call }, settings: SETTINGS }, {}, () => {}),
  );

test('of several Services, those that were made are on record though the next is refused', async () => {
  const plans = ['web', 'admin'].map((name) => ({ namespace: 'shop', name, selector: { app: 'web' } }));
  const refusing =
    (name) =>
    async (_, __, { body }) =>
      body.metadata.name === name ? Promise.reject(new StatusError(409, 'exists')) : OURS;
  expect(await writing({ verb: 'create', plans, owner }, refusing('admin'))).toMatchObject({
    message: expect.stringContaining('Service web, so'),
    verified: true,
  });
  await expect(writing({ verb: 'create', plans, owner }, refusing('web'))).rejects.toThrow('exists');
});

test.for([
  [{ version: null }, true],
  [{ version: 'v1.4.1' }, true],
  [{ version: 'v1.4.2' }, false],
  [{ version: null, redirect: false }, false],
])('the Service for Pods with %j raises no finding. It has a cluster IP: %s', async ([options, clusterIp]) => {
  const web = deployment('web', options);
  const [{ plan }] = await diagnosed([web]);
  let made;
  await writing(plan.action, async (_, __, { body }) => {
    made = JSON.parse(JSON.stringify({ ...body, metadata: { ...body.metadata, uid: 'u' } }));
    return made;
  });
  expect(made.spec.clusterIP !== 'None').toBe(clusterIp);
  expect(projected([made], 'Service').map(isOurs)).toEqual([true]);
  expect(await briefs([web, made])).toEqual([]);
});

test('nothing is changed without preconditions', async () => {
  const [service] = projected([OURS], 'Service');
  const action = { verb: 'delete', service: { ...service, resourceVersion: '' } };
  await expect(writing(action, () => expect.fail('sent'))).rejects.toThrow('without preconditions');
});

test.for([
  ['new', 'MultipleServices gateway, pin web app=web,pod-template-hash=r0, at once'],
  ['running', 'MultipleServices gateway, held NoSafeSelector'],
])(
  'a gateway that is %s under a generated Service is reported, and left only while that is safe',
  async ([state, expected]) => {
    const gateway = pod('gateway', { labels: { app: 'web' }, consul: { 'gateway-kind': 'mesh-gateway' }, state });
    expect(await briefs([deployment('web', { state: 'running' }), OURS, gateway])).toEqual([expected]);
  },
);

test.for(['404 page not found', 'clusters.management.example.com "local" not found'])(
  "a proxy's 404 is not a deleted workload: %s",
  async (words) => {
    const failing = new StatusError(404, words);
    expect(await briefs([deployment('web')], { failing })).toEqual(['ServiceMissing web-r0, held SourceUnknown']);
  },
);
