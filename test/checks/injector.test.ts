import { describe, expect, test } from 'vitest';
import { Installation } from '../../src/consul-k8s/installation.ts';
import { causeOfRefusal } from '../../src/model/kubernetes/refusal.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { FAILED_CREATES, REFUSALS } from '../../src/sources/kubernetes/refusals.ts';
import { lacksPods } from '../../src/sources/kubernetes/workloads/shortfall.ts';
import { Store } from '../../src/util/store.ts';
import { moduleFor } from '../support/modules.ts';
import { deployment, NAMESPACE, pod, reference } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith, WALL } from '../support/rules.ts';

const injector = moduleFor('InjectorDown', 'InjectorUntrusted');
const refused = moduleFor('PodsRefused');
const outdated = moduleFor('SidecarOutdated');

const ago = (seconds) => WALL - seconds * 1000;
const WEBHOOK = 'x-connect-injector.consul.hashicorp.com';
const CALL = `Error creating: Internal error occurred: failed calling webhook "${WEBHOOK}": `;
const TIMEOUT = `${CALL}failed to call webhook: Post "https://x:443/mutate": context deadline exceeded`;
const X509 = `${CALL}failed to call webhook: Post "https://x": tls: failed to verify certificate: x509: certificate has expired`;
const DENIED = `create Pod web-0 in StatefulSet web failed error: admission webhook "${WEBHOOK}" denied the request: bad`;

function installed(own = {}, rest = {}) {
  const sound = {
    name: 'x',
    wanted: 1,
    ready: 1,
    since: ago(9000),
    settledAt: ago(9000),
    version: [1, 9, 11],
    flags: {},
  };
  const webhook = { name: 'x', webhook: WEBHOOK, namespace: 'home', trustedUntil: ago(-9000), configuredAt: ago(9000) };
  return { ...webhook, deployment: own && { ...sound, ...own }, ...rest };
}

const refusal = (message, first = 600, last = 30, owner = reference('ReplicaSet', 'web-r0')) => ({
  namespace: NAMESPACE,
  name: `${first}-${last}`,
  owner,
  firstAt: ago(first),
  lastAt: ago(last),
  cause: causeOfRefusal(message),
});

function born(seconds, options) {
  const made = pod('other', options);
  return { ...made, metadata: { ...made.metadata, creationTimestamp: new Date(ago(seconds)).toISOString() } };
}

/** A Deployment with no Pod. Its controller has reported this failure, if any. */
function lacking(failure, options = {}) {
  const message = failure?.replace('Error creating: ', '');
  const status = failure && { conditions: [{ type: 'ReplicaFailure', status: 'True', message }] };
  return deployment('web', { replicas: 0, status, ...options });
}

async function found(module, { injectors = [installed()], refusals = [], objects = lacking(TIMEOUT) }) {
  const values = sourcesWith(objects).set(REFUSALS, new Store(refusals));
  if (injectors) values.set(INJECTORS, injectors);
  const { problems } = await evaluated(module, NAMESPACE, values, { kube: serverWith(objects) });
  return problems.map(({ finding }) => `${finding.severity} ${finding.reason}: ${finding.message}`).join('\n');
}

const withPod = (made) => [...lacking(TIMEOUT), made];

describe('the injector', () => {
  test.for([
    ['has had no replica for long', { injectors: [installed({ ready: 0 })] }, /InjectorDown.*home\/x, has no ready/],
    ['fails open', { injectors: [installed({ ready: 0 }, { failsOpen: true })] }, /start with no sidecar/],
    ['was uninstalled but for its webhook', { injectors: [installed(null, { deserted: true })] }, /InjectorDown/],
    ['is behind a firewall', { refusals: [refusal(TIMEOUT)] }, /InjectorDown.*though it is ready.*blocks 1 workload/],
    ['serves a bad certificate', { refusals: [refusal(X509)] }, /InjectorUntrusted.*x509/],
    ['has an expired bundle', { injectors: [installed({}, { trustedUntil: ago(1) })] }, /InjectorUntrusted.*expired/],
    [
      'is down and has no bundle',
      { injectors: [installed({ ready: 0 }, { trustedUntil: undefined })] },
      /^error InjectorDown[^\n]*$/,
    ],
    [
      'blocks a workload while it is installed',
      {
        injectors: [installed({ ready: 0, since: ago(70), installing: true }, { configuredAt: ago(70) })],
        refusals: [refusal(TIMEOUT)],
      },
      /InjectorDown/,
    ],
  ])('%s', async ([, state, expected]) => expect(await found(injector, state)).toMatch(expected));

  test.for([
    ['is sound', {}],
    ['is restarting', { injectors: [installed({ ready: 0, since: ago(20) })], refusals: [refusal(TIMEOUT, 20, 1)] }],
    [
      'is being installed',
      { injectors: [installed({ ready: 0, since: ago(200), installing: true }, { configuredAt: ago(200) })] },
    ],
    ['has a Deployment that cannot be found', { injectors: [installed(null)] }],
    [
      'is back, while a workload backs off',
      { injectors: [installed({ since: ago(100) })], refusals: [refusal(TIMEOUT, 900, 99)] },
    ],
    ['has injected a Pod since', { refusals: [refusal(X509)], objects: withPod(born(10)) }],
    ['failed only just now', { refusals: [refusal(TIMEOUT, 10, 1)] }],
    ['has a certificate that ends within a day', { injectors: [installed({}, { trustedUntil: ago(-60) })] }],
    ['is not the webhook that fails', { refusals: [refusal(TIMEOUT.replace(WEBHOOK, 'policy.example.com'))] }],
  ])('%s, which is no finding', async ([, state]) => expect(await found(injector, state)).toBe(''));
});

describe('what a team can write', () => {
  const custom = { apiVersion: 'example.com/v1', kind: 'CloneSet', name: 'clones', uid: 'clones' };
  const installing = installed({ ready: 0, since: ago(70), installing: true }, { configuredAt: ago(70) });

  test.for([
    ['an Event that no status bears out', { refusals: [refusal(TIMEOUT)], objects: lacking() }],
    ['the same of a certificate', { refusals: [refusal(X509)], objects: lacking() }],
    ['an Event on an owner that cannot be read', { refusals: [refusal(TIMEOUT, 600, 30, custom)] }],
    ['a refusal that quotes such words', { refusals: [refusal(TIMEOUT)], objects: lacking(`Invalid: ${TIMEOUT}`) }],
    ['a Pod that crashes the webhook', { refusals: [refusal(`${CALL}EOF`)], objects: lacking(`${CALL}EOF`) }],
  ])('%s is a finding on its own workload, and on nothing else', async ([, state]) => {
    expect([await found(injector, state), await found(refused, state)]).toEqual([
      '',
      expect.stringMatching(/^error PodsRefused[^\n]*$/),
    ]);
  });

  test('an Event does not end the patience with an installation', async () => {
    expect(await found(injector, { injectors: [installing], refusals: [refusal(TIMEOUT)], objects: lacking() })).toBe(
      '',
    );
  });

  test('Events of two namespaces prove an outage, unless a Pod was admitted after one of them', async () => {
    const other = { ...refusal(TIMEOUT, 600, 100, { ...custom, uid: 'other' }), namespace: 'bank' };
    const refusals = [refusal(TIMEOUT, 600, 30, custom), other];
    expect(await found(injector, { refusals })).toMatch(/InjectorDown/);
    expect(await found(injector, { refusals, objects: [born(50)] })).toBe('');
  });

  test('a time far ahead counts as the time at which the Event was stored', () => {
    const metadata = { namespace: NAMESPACE, name: 'a', uid: 'a', creationTimestamp: '2020-01-01T00:00:00Z' };
    const { lastAt } = FAILED_CREATES.project({ metadata, lastTimestamp: '2999-01-01T00:00:00Z' });
    expect(lastAt).toBe(Date.parse(metadata.creationTimestamp));
  });
});

describe('refused Pods', () => {
  const custom = { apiVersion: 'example.com/v1', kind: 'CloneSet', name: 'clones', uid: 'clones' };
  const GUARD =
    "pods \"a\" is forbidden: ValidatingAdmissionPolicy 'a-guard' with binding 'a' denied request: HostNetworkInjected: no";
  const QUOTA = 'pods "a" is forbidden: failed quota: all: must specify limits.cpu for: consul-dataplane';

  test.for([
    [{ refusals: [refusal(DENIED)] }, "Consul's webhook refuses them: bad"],
    [{ refusals: [refusal(GUARD)] }, 'guard refuses them: HostNetworkInjected'],
    [{ refusals: [refusal(QUOTA)] }, 'that Consul adds are refused: failed quota'],
    [{ refusals: [refusal(DENIED, 600, 30, custom)] }, 'refuses them'],
    [{ refusals: [refusal(TIMEOUT)], injectors: null }, 'cannot reach'],
  ])('%#: %1', async ([state, words]) => expect(await found(refused, state)).toContain(words));

  const scaled = deployment('web', { replicas: 0 }).map((object) => ({
    ...object,
    spec: { ...object.spec, replicas: 0 },
  }));
  test.for([
    ['a dead injector, which has a finding of its own', { refusals: [refusal(TIMEOUT)] }],
    ['a refusal that is new', { refusals: [refusal(DENIED, 10, 1)] }],
    ['a later refusal that is not about the mesh', { refusals: [refusal(DENIED), refusal('exceeded quota', 20, 10)] }],
    ['an owner that wants no Pod now', { refusals: [refusal(DENIED)], objects: scaled }],
    ['an owner that is gone', { refusals: [refusal(DENIED)], objects: [] }],
    [
      'an owner that has had a Pod since',
      { refusals: [refusal(DENIED)], objects: withPod(born(10, { owner: reference('ReplicaSet', 'web-r0') })) },
    ],
    ['a custom owner that has stopped trying', { refusals: [refusal(DENIED, 3000, 2000, custom)] }],
    [
      'a silenced workload',
      {
        refusals: [refusal(DENIED)],
        objects: deployment('web', { replicas: 0, annotations: { 'meshhealth.dev/ignore': 'PodsRefused' } }),
      },
    ],
  ])('%s is no finding', async ([, state]) => expect(await found(refused, state)).toBe(''));

  test.for([
    ['StatefulSet', { replicas: 3 }, { replicas: 1, readyReplicas: 1 }, true],
    ['StatefulSet', { replicas: 3 }, { replicas: 1 }, false],
    ['StatefulSet', { replicas: 3, podManagementPolicy: 'Parallel' }, { replicas: 1 }, true],
    ['DaemonSet', {}, { desiredNumberScheduled: 2, currentNumberScheduled: 1 }, true],
    [
      'DaemonSet',
      {},
      { desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2 },
      false,
    ],
    ['Job', {}, {}, true],
    ['Job', { suspend: true }, {}, false],
    ['Job', { parallelism: 2 }, { active: 1, succeeded: 1 }, false],
    ['Job', { parallelism: 2, completions: 3 }, { active: 1, succeeded: 2 }, false],
  ])('a %s with %j and %j lacks Pods: %s', ([kind, spec, status, expected]) => {
    expect(lacksPods(kind, { spec, status })).toBe(expected);
  });
});

describe('versions', () => {
  const stamped = (version) => deployment('web', { version, state: 'running' });

  test.for([
    [{ objects: stamped('v1.6.2') }, /^warning SidecarOutdated.*1\.6\.2, and 1\.9\.11/],
    [{ objects: stamped('') }, /^error SidecarOutdated.*0\.x.*no longer registers/],
    [{ objects: stamped('v1.9.0') }, /^$/],
    [{ objects: stamped(''), injectors: [installed({ version: [0, 48, 0] })] }, /^$/],
    [{ objects: stamped('v1.6.2'), injectors: [installed({ rolling: true })] }, /^$/],
    [{ objects: stamped('v1.6.2'), injectors: [installed({ settledAt: ago(5) })] }, /^$/],
    [{ objects: stamped('v1.6.2'), injectors: [installed({ version: undefined })] }, /^$/],
  ])('an outdated sidecar, case %#', async ([state, expected]) =>
    expect(await found(outdated, state)).toMatch(expected),
  );

  test.for([
    [[2, 0, 3], { version: [1, 9, 11] }, [1, 9, 11]],
    [[2, 0, 3], { version: [1, 9, 11], rolling: true }, [1, 9, 11]],
    [[1, 2, 0], { version: [2, 0, 3] }, [2, 0, 3]],
    [[1, 2, 0], { version: [2, 0, 3], rolling: true }, [1, 2, 0]],
    [[1, 2, 0], { version: undefined }, [1, 2, 0]],
    [[0, 0, 0], { version: [2, 0, 3] }, [0, 0, 0]],
  ])('a Pod stamped %j under %j is registered by %j', ([stamp, own, expected]) => {
    expect(new Installation({}, [installed(own)]).versionFor({ injectedVersion: stamp })).toEqual(expected);
  });

  test('of two installations, the one that allows the namespace decides', () => {
    const [a, b] = [
      { 'allow-k8s-namespace': ['a'] },
      { 'allow-k8s-namespace': ['*'], 'deny-k8s-namespace': ['c'] },
    ].map((flags) => installed({ flags }));
    expect(['a', 'b', 'c'].map((namespace) => new Installation({}, [a, b], namespace).injector)).toEqual([
      undefined,
      b,
      undefined,
    ]);
  });
});
