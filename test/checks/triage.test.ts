import { expect, test, vi } from 'vitest';
import { meshPods } from '../../src/checks/kinds/pods.ts';
import { liveModules } from '../../src/engine/modules.ts';
import { objectCheck } from '../../src/engine/object-check.ts';
import { follower } from '../support/follower.ts';
import { services } from '../support/modules.ts';
import { deployment, generated, NAMESPACE, pod, reference, service } from '../support/objects.ts';

const running = { state: 'running', replicas: 3 };

test.for([
  ["a user's Service, that Pod alone", (name) => service(name, { app: name }), 1],
  ['a generated Service, its siblings too', (name) => generated(name, { app: name }, reference('Deployment', name)), 4],
])('a new Pod has a check look at, under %s', async ([, serviceOf, looked]) => {
  const names = Array.from({ length: 100 }, (_, i) => `app-${i}`);
  const objects = names.flatMap((name) => [...deployment(name, running), serviceOf(name)]);
  const find = vi.fn();
  const [module] = liveModules([objectCheck({ reason: 'Any', on: meshPods, find })]);
  const follow = follower(module, NAMESPACE);
  await follow(objects);
  find.mockClear();
  await follow([...objects, pod('new', { labels: { app: 'app-7' } })]);
  expect(find).toHaveBeenCalledTimes(looked);
});

test('hand-written Endpoints are followed, though no event tells of them', async () => {
  const endpoints = (...names) => ({
    kind: 'Endpoints',
    metadata: { namespace: NAMESPACE, name: 'manual' },
    subsets: [{ addresses: names.map((name) => ({ targetRef: { kind: 'Pod', namespace: NAMESPACE, name } })) }],
  });
  const objects = [...deployment('web', { state: 'running' }), service('manual', undefined)];
  const ours = generated('web', { app: 'web' }, reference('Deployment', 'web'));
  const reasons = async (follow, ...more) =>
    (await follow([...objects, ...more])).problems.map(({ finding }) => finding.reason);

  const alone = follower(services, NAMESPACE);
  expect(await reasons(alone, endpoints('web-r0-0'))).toEqual([]);
  expect(await reasons(alone, endpoints())).toEqual(['ServiceMissing']);

  const beside = follower(services, NAMESPACE);
  expect(await reasons(beside, ours, endpoints())).toEqual([]);
  expect(await reasons(beside, ours, endpoints('web-r0-0'))).toEqual(['MultipleServices']);
});
