import { expect, test } from 'vitest';
import { POD_RESOURCE } from '../../src/sources/kubernetes/pods/projection.ts';
import { pod, reference } from '../support/objects.ts';

const replica = (controller, options) =>
  POD_RESOURCE.project(pod('web', { owner: reference('ReplicaSet', controller), ...options }));

test('a replica shares its settings with its siblings, however many other Pods came between', () => {
  const first = replica('web');
  for (let other = 0; other < 2000; other++) replica(`other-${other}`);
  expect(replica('web').labels).toBe(first.labels);
});

test('a Pod that differs from its siblings keeps its own', () => {
  const pods = [{}, { spec: { hostNetwork: true } }, {}].map((options) => replica('odd', options));
  expect(pods.map(({ hostNetwork }) => hostNetwork)).toEqual([false, true, false]);
});
