import { describe, expect, test } from 'vitest';
import { C, service } from '../support/objects.ts';
import { ago, ended, FRONT, INIT, injector, judged, runs, reported, waits, web } from '../support/failing-pods.ts';

const crashing = { kind: 'crashing', container: INIT };
const waiting = { kind: 'unready', container: INIT };
const failed = { kind: 'exited', container: INIT, exitCode: 1 };
const initIs = (status, options?) => ({ statuses: { [INIT]: status }, ...options });
const acls = { inits: [{ name: INIT, env: [{ name: 'CONSUL_LOGIN_AUTH_METHOD' }] }] };
const frontSince = (seconds) => service('web', { app: 'web' }, { metadata: { creationTimestamp: ago(seconds) } });
const failedRun = (options = {}) => web(failed, { kind: 'CronJob', age: 600, ...options });

/** One more Pod of the same run. */
function retry(failure, age, edit?) {
  const pod = web(failure, { kind: 'CronJob', age, edit }).at(-1);
  return { ...pod, metadata: { ...pod.metadata, name: 'retry', uid: 'retry' } };
}

describe('InitFailing', () => {
  test.for([
    ['a crash loop', web(crashing), /keeps crashing with exit code 1.*logs web-r0-0 -c consul-connect-inject-init/s],
    ['a long wait', web(waiting), /is still waiting.*NetworkPolicy/s],
    ['the moment after a crash', web(crashing, initIs({ state: ended(1, 121, 1) })), /keeps crashing/],
    ['the next attempt', web(crashing, initIs({ state: runs(1), lastState: ended(1, 420, 300) })), /--previous/],
    [
      'a kill for memory',
      web({ ...crashing, reason: 'OOMKilled' }, { inits: [{ name: INIT, resources: { limits: { memory: '25Mi' } } }] }),
      /limit of 25Mi.*connectInject.initContainer.resources/s,
    ],
    ['a missing image', web({ kind: 'blocked', container: INIT, reason: 'ErrImagePull' }), /global.imageK8S/],
    [
      "0.x's copy of Consul",
      web(
        { kind: 'blocked', container: 'copy-consul-bin', reason: 'ImagePullBackOff' },
        { inits: ['copy-consul-bin', INIT], version: null },
      ),
      /copy-consul-bin .*global.image in/s,
    ],
    ["0.x's need of an agent", web(crashing, { version: null }), /client agent.*component=client/],
    [
      "a multi-port Pod's second",
      web({ ...crashing, container: `${INIT}-b` }, { inits: [`${INIT}-a`, `${INIT}-b`] }),
      /init-b of/,
    ],
    [
      "a gateway's",
      web(
        { ...crashing, container: 'mesh-gateway-init' },
        { inits: ['mesh-gateway-init'], injected: false, consul: { 'gateway-kind': 'mesh-gateway' } },
      ),
      /mesh-gateway-init of/,
    ],
    ["a Job's failed Pod", failedRun(), /has ended with exit code 1. So the Pod has failed/],
    ['one whose next try waits too', [...failedRun(), retry(waiting, 30)], /has failed/],
  ])('tells of %s', async ([, objects, words]) => {
    expect(await reported([objects, FRONT])).toEqual([expect.stringMatching(/^InitFailing/)]);
    expect((await reported([objects, FRONT]))[0]).toMatch(words);
  });

  test.for([
    ['the default ServiceAccount', [failedRun(acls), FRONT], /ServiceAccount default/],
    [
      'another ServiceAccount',
      [failedRun({ ...acls, spec: { serviceAccountName: 'x' } }), FRONT],
      /registers as "web"/,
    ],
    ['no Service', [failedRun()], /lacks a Service/],
    ['two Services', [failedRun(), FRONT, service('other', { app: 'web' })], /as "other" and "web"/],
    ['a lost label', [web(crashing, { labels: { app: 'web' } }), FRONT], /lost the label/],
    ['overwritten metadata', [web(crashing, { consul: { 'service-meta-pod-name': 'x' } }), FRONT], /Remove .*pod-name/],
    ['a Pod from 0.x', [web(crashing, { version: null }), FRONT], /0.x injected it/, injector([1, 9, 11])],
    [
      'a denied namespace',
      [web(crashing), FRONT],
      /deny lists/,
      injector([1, 9, 11], { 'allow-k8s-namespace': ['x'] }),
    ],
  ])('names %s as the cause', async ([, objects, words, installed]) => {
    expect(await reported(objects, { installed })).toEqual([expect.stringMatching(words)]);
  });

  test.for([
    ['a normal start', web(waiting, { age: 20 })],
    ['one failed attempt', web(crashing, initIs({ restartCount: 1, lastState: ended(1, 130, 10) }, { age: 130 }))],
    ["the application's slow init container", web({ ...waiting, container: 'migrate' }, { inits: ['migrate', INIT] })],
    ["the application's failing one", web({ ...crashing, container: 'migrate' }, { inits: ['migrate', INIT] })],
    [
      'its turn after a slow one',
      web(crashing, {
        inits: ['migrate', INIT],
        statuses: { migrate: { state: ended(0, 1800, 30) }, [INIT]: { restartCount: 1, lastState: ended(1, 29, 28) } },
      }),
    ],
    ['a slow pull', web(waiting, initIs({ state: waits('PodInitializing') }))],
    ['the start after a slow pull', web(waiting, initIs({ state: runs(5) }))],
    ["a second run after the node's reboot", web(waiting, initIs({ state: runs(5), lastState: ended(0, 1800, 1795) }))],
    ['a terminating Pod', web(crashing, { state: 'terminating' })],
    ['an evicted Pod', failedRun({ edit: (pod) => (pod.status.reason = 'Evicted') })],
    ['a Pod that failed hours ago', failedRun({ age: 7200 })],
    ['a failed Pod whose next try runs', [...failedRun(), retry({ kind: 'unredirected' }, 500)]],
    [
      'a failed Pod whose next try succeeded',
      [...failedRun(), retry({ kind: 'unredirected' }, 500, (pod) => (pod.status.phase = 'Succeeded'))],
    ],
    [
      'a Pod that was never injected',
      web(crashing, { edit: (pod) => delete pod.metadata.annotations[`${C}connect-inject-status`] }),
    ],
  ])('is quiet for %s', async ([, objects]) => {
    expect(await reported([objects, FRONT])).toEqual([]);
  });

  test("allows for the kubelet's backoff once a missing Service has come", async () => {
    expect(await reported([web(crashing), frontSince(200)])).toEqual([]);
    expect(await reported([web(crashing), frontSince(400)])).toHaveLength(1);
    expect(await reported([failedRun(), frontSince(400)])).toEqual([]);
  });

  test('gives way to the findings that say why, but only to its Node where Consul has no part', async () => {
    const causes = async (failure) => (await judged([web(failure), FRONT])).problems[0].causedBy;
    expect(await causes(crashing)).toEqual(expect.arrayContaining(['ServiceMissing', 'PodNotRegistered']));
    expect(await causes({ kind: 'blocked', container: INIT, reason: 'ErrImagePull' })).toEqual(['NodeFailing']);
  });
});

test.for([
  [false, { 'service-meta-pod-name': '$POD_NAME' }],
  [false, { 'service-meta-k8s-namespace': 'shop' }],
  [true, { 'service-meta-pod-name': 'other' }],
])('InitFailing blames an annotation, %s, only if it changes the metadata: %o', async ([blamed, consul]) => {
  const [text] = await reported([web(crashing, { consul }), FRONT]);
  expect(text.includes('overwrites')).toBe(blamed);
});
