import { describe, expect, test } from 'vitest';
import { projected } from '../support/rules.ts';
import { ago, ended, INIT, injector, judged, runs, SIDECAR, reported, waits, web } from '../support/failing-pods.ts';

const crashing = { kind: 'crashing', container: SIDECAR };
const unready = { kind: 'unready', container: SIDECAR };
const sound = { kind: 'unredirected' };
const limited = (memory) => ({ containers: [{ name: SIDECAR, resources: { limits: { memory } } }, 'app'] });
const sidecarIs = (status, options?) => ({ statuses: { [SIDECAR]: status }, ...options });
const unreadyFor = (seconds) => (pod) => {
  for (const each of pod.status.conditions) if (each.status === 'False') each.lastTransitionTime = ago(seconds);
};

describe('SidecarFailing', () => {
  test.for([
    ['a crash loop', web(crashing), /consul-dataplane of Pod web-r0-0 keeps crashing with exit code 1, .* 9 times/],
    ['a sidecar that was never ready', web(unready), /runs but is not ready.*logs web-r0-0 -c consul-dataplane/s],
    [
      'one that is unready long after its only crash',
      web(unready, sidecarIs({ restartCount: 1, state: runs(1700), lastState: ended(137, 1800, 1790, 'OOMKilled') })),
      /runs but is not ready/,
    ],
    [
      "a Job's native sidecar that its startup probe has just stopped",
      web(crashing, {
        kind: 'Job',
        inits: [INIT, { name: SIDECAR, restartPolicy: 'Always' }],
        containers: ['app'],
        ...sidecarIs({ state: ended(0, 30, 1) }),
      }),
      /exit code 0/,
    ],
    ['one that is no longer ready', web(unready, { edit: unreadyFor(130) }), /runs but is not ready/],
    [
      'one killed for memory',
      web({ ...crashing, exitCode: 137, reason: 'OOMKilled' }, limited('100Mi')),
      /OOMKilled\) at its limit of 100Mi.*sidecar-proxy-memory-limit":"200Mi"/s,
    ],
    ['a limit in other units', web({ ...crashing, reason: 'OOMKilled' }, limited('1G')), /limit":"1908Mi"/],
    ['one killed with no limit', web({ ...crashing, reason: 'OOMKilled' }), /no limit set.*node ran out/s],
    [
      'an image that cannot be pulled',
      web({ kind: 'blocked', container: SIDECAR, reason: 'ImagePullBackOff' }),
      /cannot pull its image "consul-dataplane:1".*imageConsulDataplane/s,
    ],
    [
      'a container that cannot be made',
      web({ kind: 'blocked', container: SIDECAR, reason: 'CreateContainerConfigError', message: 'runs as\nroot' }),
      /CreateContainerConfigError "runs as\\nroot".*describe pod/s,
    ],
    [
      'a native sidecar',
      web(crashing, { inits: [INIT, { name: SIDECAR, restartPolicy: 'Always' }], containers: ['app'] }),
      /keeps crashing/,
    ],
    [
      'the second of a multi-port Pod',
      web({ ...crashing, container: `${SIDECAR}-b` }, { containers: ['app', `${SIDECAR}-a`, `${SIDECAR}-b`] }),
      /sidecar consul-dataplane-b /,
    ],
    [
      "0.x's Envoy",
      web({ ...crashing, container: 'envoy-sidecar' }, { containers: ['app', 'envoy-sidecar'], version: null }),
      /sidecar envoy-sidecar /,
    ],
    [
      'a gateway',
      web(
        { ...crashing, container: 'edge' },
        { containers: ['edge'], injected: false, consul: { 'gateway-kind': 'api-gateway', 'connect-inject': 'false' } },
      ),
      /The proxy edge /,
    ],
    [
      "a Job's sidecar that has died",
      web({ kind: 'exited', container: SIDECAR, exitCode: 2 }, { kind: 'Job' }),
      /code 2/,
    ],
    ['many Pods, once', web(crashing, { replicas: 12 }), /affects 11 more Pods/],
  ])('tells of %s', async ([, objects, words]) => {
    expect(await reported(objects)).toEqual([expect.stringMatching(/^SidecarFailing/)]);
    expect((await reported(objects))[0]).toMatch(words);
  });

  test.for([
    ['it has just ended', { state: ended(1, 2, 1), ready: false }],
    ['it has just been started', { state: runs(1), lastState: ended(1, 302, 300), ready: false }],
    ['it is ready for a moment', { state: runs(20), lastState: ended(1, 350, 320), ready: true }],
  ])('stands through a crash loop when %s', async ([, status]) => {
    // Each moment of readiness resets the Pod's conditions.
    expect(await reported(web(crashing, sidecarIs(status, { edit: unreadyFor(1) })))).toHaveLength(1);
  });

  test.for([
    ['a normal start', web(unready, { age: 20 })],
    ['a start that crashes while it waits for Consul', web(crashing, { age: 100 })],
    [
      'such a start, once it is ready',
      web(sound, sidecarIs({ restartCount: 4, state: runs(10), lastState: ended(1, 92, 90) }, { age: 180 })),
    ],
    ['a probe that has just failed', web(unready, { edit: unreadyFor(30) })],
    [
      'one restart long ago',
      web(sound, sidecarIs({ restartCount: 1, state: runs(900), lastState: ended(1, 910, 901) })),
    ],
    [
      'a loop that has ended',
      web(sound, sidecarIs({ restartCount: 9, state: runs(90), lastState: ended(1, 402, 400) })),
    ],
    [
      'one restart now, in a Pod that the application keeps unready',
      web(unready, sidecarIs({ restartCount: 7, state: runs(3), lastState: ended(255, 1700, 4) })),
    ],
    ["the application's crash loop", web({ ...crashing, container: 'app' })],
    [
      "the application's own Envoy",
      web({ ...crashing, container: 'envoy-sidecar' }, { containers: [SIDECAR, 'envoy-sidecar'] }),
    ],
    ['an image that is being pulled', web(unready, sidecarIs({ state: waits('PodInitializing') }))],
    ["a Job's sidecar that was told to stop", web({ kind: 'exited', container: SIDECAR }, { kind: 'Job' })],
    ['a terminating Pod', web(crashing, { state: 'terminating' })],
    [
      'a Pod that is being evicted',
      web(crashing, { edit: (pod) => pod.status.conditions.push({ type: 'DisruptionTarget', status: 'True' }) }),
    ],
    ['an unscheduled Pod', web(sound, { edit: (pod) => (pod.status = { phase: 'Pending' }) })],
    ['a silenced Pod', web(crashing, { annotations: { 'meshhealth.dev/ignore': 'SidecarFailing' } })],
    [
      'a silenced workload',
      web(crashing, { metadata: { annotations: { 'meshhealth.dev/ignore': 'SidecarFailing' } } }),
    ],
    ['a workload that is being deleted', web(crashing, { metadata: { deletionTimestamp: ago(1) } })],
  ])('is quiet for %s', async ([, objects]) => {
    expect(await reported(objects)).toEqual([]);
  });

  test.for(['Unknown', 'False', null])('is quiet on a node whose readiness is %s', async (node) => {
    expect(await reported(web(unready), { node })).toEqual([]);
  });

  test('looks again when a start has taken too long', async () => {
    expect(await judged(web(unready, { age: 20 }))).toEqual({ problems: [], againInMs: 100_000 });
  });

  test('gives way to a cause in Consul only where that could be one', async () => {
    const causes = async (failure) => (await judged(web(failure))).problems[0].causedBy;
    expect(await causes(crashing)).toContain('ConsulNoLeader');
    expect(await causes({ ...crashing, reason: 'OOMKilled' })).toEqual(['NodeFailing']);
  });

  test("names the installation's namespace", async () => {
    expect((await reported(web(unready), { installed: injector([1, 9, 11]) }))[0]).toContain('get pods -n mesh -l');
  });
});

describe('the projection', () => {
  const podOf = (objects) => projected(objects, 'Pod')[0];

  test("keeps a sidecar's failure", () => expect(podOf(web(crashing)).failures).toHaveProperty('sidecar'));

  test.for([
    ['a sound Pod', web(sound)],
    ["the application's failure", web({ ...crashing, container: 'app' })],
    ['a status that cannot be read', web(crashing, sidecarIs({ restartCount: 'many' }))],
  ])('keeps nothing more of %s', ([, objects]) => {
    expect(podOf(objects)).toMatchObject({ state: 'started' });
    expect(podOf(objects).failures).toBeUndefined();
  });
});
