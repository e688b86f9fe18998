import { expect, test } from 'vitest';
import { explainMesh } from '../support/mesh.ts';
import { deployment, pod, reference, service, workload } from '../support/objects.ts';

const explained = (objects, type, name) => explainMesh([{ objects }], type, name);
const brokenStep = ({ steps }) => steps.find(({ result }) => result === 'failed');

test('a Pod that does not ask to join is broken at the first step', async () => {
  const plain = pod('plain', { injected: false, state: 'running', consul: { 'connect-inject': 'false' } });
  expect(brokenStep(await explained([plain], 'pods', 'plain'))).toMatchObject({
    name: 'injected',
    detail: 'Pod plain does not ask to join the mesh',
  });
});

test('a CronJob between two runs is not broken', async () => {
  const explanation = await explained(workload('CronJob', 'nightly', { replicas: 0 }), 'cj', 'nightly');
  expect(brokenStep(explanation)).toBeUndefined();
  expect(explanation.steps[0].detail).toContain('between runs');
});

test("a custom resource's Pods are found by their owner", async () => {
  const owned = pod('canary-0', { state: 'addressed', owner: reference('Rollout', 'canary') });
  const explanation = await explained([owned], 'rollouts', 'canary');
  expect(explanation.subject).toEqual({ kind: 'Rollout', namespace: 'shop', name: 'canary' });
  expect(brokenStep(explanation).name).toBe('selected by a Service');
});

test.for([
  ['deploy', 'wbe', 'there is no Deployment "wbe" in namespace shop. Did you mean deployment/web?'],
  ['sts', 'web', 'Did you mean deployment/web, or service/web?'],
  ['deploy', 'vault', 'in namespace shop. Did you mean deployment/vault -n bank?'],
  ['deplyoment', 'web', 'Did you mean deployment/web'],
  ['ds', '..', 'List them with: kubectl -n shop get daemonsets'],
])('%s/%s is answered with what may be meant', async ([type, name, answer]) => {
  const objects = [...deployment('web'), service('web', { app: 'web' }), ...deployment('vault', { namespace: 'bank' })];
  await expect(explained(objects, type, name)).rejects.toThrow(answer);
});
