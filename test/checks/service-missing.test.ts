import { describe, expect, test } from 'vitest';
import { derivedName, isServiceName } from '../../src/model/mesh/naming.ts';
import { C, deployment, generated, pod, reference, service, workload } from '../support/objects.ts';
import { briefs, problemsIn } from '../support/rules.ts';

const web = (...revisions) => deployment('web', ...revisions);
const WEB = reference('Deployment', 'web');
const account = (name) => ({ acls: true, spec: { serviceAccountName: name } });
const ignored = { metadata: { labels: { [`${C}service-ignore`]: 'true' } } };

describe('a Service is planned', () => {
  test.for([
    ['a Deployment, once for all its Pods', [web({ replicas: 3 }, {})], 'create web app=web for Deployment'],
    ['a StatefulSet', [workload('StatefulSet', 'web')], 'create web app=web for StatefulSet'],
    ['a DaemonSet', [workload('DaemonSet', 'web')], 'create web app=web for DaemonSet'],
    ['a Job', [workload('Job', 'web')], 'create web controller-uid=r0 for Job'],
    ['a CronJob, for all its runs', [workload('CronJob', 'web', {}, {})], 'create web app=web for CronJob'],
    [
      'a CronJob, without labels that a release changes',
      [workload('CronJob', 'web', { labels: { app: 'web', 'helm.sh/chart': 'web-1' } })],
      'create web app=web for CronJob',
    ],
    [
      'a CronJob with no labels, per run',
      [workload('CronJob', 'web', { labels: {}, consul: { 'connect-service': 'x' } })],
      'create web-r0-mesh controller-uid=r0 for Job',
    ],
    ["another controller's resource", [workload('Rollout', 'web')], 'create web app=web for Rollout'],
    ['a bare Pod, without the labels that injection adds', [pod('web')], 'create web app=web for Pod'],
    [
      'a selector made of expressions',
      [web({ selector: { matchExpressions: [{ key: 'app', operator: 'In', values: ['web'] }] } })],
      'create web app=web for Deployment',
    ],
    [
      'kubernetes-service',
      [web({ consul: { 'kubernetes-service': 'exact', 'connect-service': 'x' } }), service('other', { app: 'web' })],
      'create exact app=web for Deployment',
    ],
    [
      'a list of names',
      [web({ consul: { 'connect-service': 'a,b', 'connect-service-port': '1,2' } })],
      'create a app=web + create b app=web for Deployment',
    ],
    [
      'the absent one of a list',
      [web({ consul: { 'connect-service': 'a,b' } }), service('a', { app: 'web' })],
      'create b app=web for Deployment',
    ],
    ['one connect-service', [web({ consul: { 'connect-service': 'x' } })], 'create web-mesh app=web for Deployment'],
    ['ACLs', [web(account('shopfront'))], 'create shopfront app=web for Deployment'],
    [
      'ACLs under consul-k8s 0.x',
      [
        web({
          version: null,
          init: { command: ['sh', '-c', 'init -acl-auth-method=m'] },
          spec: { serviceAccountName: 'sa' },
        }),
      ],
      'create sa app=web for Deployment',
    ],
    [
      'a Pod whose only Service is ignored',
      [web(), service('metrics', { app: 'web' }, ignored)],
      'create web app=web for Deployment',
    ],
    [
      'a Pod whose only Service is an ExternalName',
      [web(), service('alias', { app: 'web' }, { spec: { type: 'ExternalName' } })],
      'create web app=web for Deployment',
    ],
    [
      'a running Pod that opts in',
      [web({ state: 'running', annotations: { 'meshhealth.dev/generate-service': 'true' } })],
      'create web app=web for Deployment',
    ],
    [
      'beside a Pod outside the mesh',
      [
        web(),
        pod('plain', {
          labels: { app: 'web' },
          injected: false,
          consul: { 'connect-inject': 'false' },
          spec: { hostNetwork: true },
        }),
      ],
      'create web app=web for Deployment',
    ],
    ['a new selector for our own Service', [web(), generated('web', { app: 'old' }, WEB)], 'select web app=web'],
  ])('for %s', async ([, objects, plan]) => {
    expect(await briefs(objects)).toEqual([`ServiceMissing web, ${plan as string}`]);
  });

  test.for(['1', 't', 'T', 'TRUE', 'true', 'True'])(
    'for a Pod that asked with %s and missed injection',
    async (spelling) => {
      const objects = [web({ injected: false, state: 'running', consul: { 'connect-inject': spelling } })];
      expect(await briefs(objects)).toContain('ServiceMissing web, create web app=web for Deployment');
    },
  );
});

describe('nothing is found', () => {
  test.for([
    ["with the user's Service", [web(), service('front', { app: 'web' })]],
    ['with ours', [web(), generated('web', { app: 'web' }, WEB)]],
    ['for a terminating Pod', [web({ state: 'terminating' })]],
    ['for a finished Pod', [workload('Job', 'web', { state: 'finished' })]],
    [
      'for a gateway, even on the host network',
      [web({ consul: { 'gateway-kind': 'mesh-gateway' }, spec: { hostNetwork: true } })],
    ],
    [
      'for the telemetry collector',
      [web({ injected: false, consul: { 'connect-inject': 'false', 'connect-inject-status': 'injected' } })],
    ],
    ['for a workload that is being deleted', [web({ metadata: { deletionTimestamp: '2030-01-01T00:00:00Z' } })]],
    ['for a workload that has gone', [web().slice(1)]],
    ['for a workload that was made again', [web({ metadata: { uid: 'another' } })]],
  ])('%s', async ([, objects]) => {
    expect(await briefs(objects)).toEqual([]);
  });

  test('in a namespace that is being deleted', async () => {
    expect(await briefs([web()], { namespace: { deletionTimestamp: '2030-01-01T00:00:00Z' } })).toEqual([]);
  });
});

describe('the repair is held', () => {
  const elsewhere = [pod('web', { namespace: 'other' }), service('web', { app: 'web' }, { namespace: 'other' })];
  const stranger = (options) => pod('stranger', { labels: { app: 'web', own: 'x' }, ...options });
  test.for([
    ['OptedOut', 'by annotation', [web({ annotations: { 'meshhealth.dev/generate-service': 'false' } })]],
    ['OptedOut', 'by a misspelt annotation', [web({ annotations: { 'meshhealth.dev/generate-service': 'no' } })]],
    ['NameTaken', "by the user's Service", [web(), service('web', { app: 'wbe' })]],
    ['NameTaken', 'by ours for another owner', [web(), generated('web', { app: 'x' }, reference('Deployment', 'x'))]],
    [
      'NameTaken',
      'by ours that running Pods still need',
      [web(), pod('old', { state: 'running' }), generated('web', { app: 'old' }, WEB)],
    ],
    ['NameInvalid', 'for a dictated name', [web({ consul: { 'kubernetes-service': 'Web.1' } })]],
    ['NameInvalid', 'for an empty name', [web({ consul: { 'kubernetes-service': '' } })]],
    ['NameInvalid', 'for a list with spaces', [web({ consul: { 'connect-service': 'a, b' } })]],
    ['NameInUse', 'in another namespace', [web(), ...elsewhere]],
    ['NameInUse', "for a Job with its chart's ServiceAccount", [workload('Job', 'web', account('chart'))]],
    ['NoSafeSelector', 'with no labels', [workload('CronJob', 'web', { labels: {} })]],
    ['NoSafeSelector', "beside another workload's Pod", [web(), stranger(), service('own', { own: 'x' })]],
    ['NoSafeSelector', "beside another workload's Pod that lacks one too", [web(), stranger()]],
    ['NoSafeSelector', 'beside a hostNetwork Pod', [web(), stranger({ spec: { hostNetwork: true } })]],
    ['NoSafeSelector', 'beside a gateway', [web(), stranger({ consul: { 'gateway-kind': 'mesh-gateway' } })]],
    [
      'NoSafeSelector',
      'when the next revision has hostNetwork',
      [web({}, { replicas: 0, spec: { hostNetwork: true } })],
    ],
    [
      'NoSafeSelector',
      'when an older revision has a Service',
      [web({ labels: { app: 'web', v: '1' } }, {}), service('v1', { v: '1' })],
    ],
    [
      'NoSafeSelector',
      'when an older revision would get a second name',
      [web({}, { consul: { 'kubernetes-service': 'new' } }), generated('web', { app: 'web' }, WEB)],
    ],
  ])('as %s %s', async ([hold, , objects]) => {
    expect(await briefs(objects)).toContain(`ServiceMissing web, held ${hold as string}`);
  });

  test('but not for a name that is in use in another Consul namespace', async () => {
    const apart = [web({ consul: { 'consul-namespace': 'shop' } }), ...elsewhere];
    expect(await briefs(apart)).toEqual(['ServiceMissing web, create web app=web for Deployment']);
  });

  test.for([
    [403, 'PermissionDenied'],
    [500, 'SourceUnknown'],
  ])('when reading the workload gives %i', async ([failing, hold]) => {
    expect(await briefs([web()], { failing })).toEqual([`ServiceMissing web-r0, held ${hold}`]);
  });

  test('with the difference shown, when a selector has a typo', async () => {
    const [{ finding }] = await problemsIn([web(), service('web', { app: 'wbe' })]);
    expect(finding.message).toContain('it selects app=wbe where the Pods have app=web');
  });
});

describe('running Pods that lost a Service', () => {
  const ours = generated('web', { app: 'web' }, WEB);
  const theirs = service('front', { app: 'web' });
  test.for([
    ['nothing is known of', [], true],
    ["was the user's", [theirs], true],
    ["was the user's, after ours", [ours, theirs], true],
    [
      'was ours, already stepping aside',
      [theirs, generated('web', { app: 'web', 'pod-template-hash': 'r0' }, WEB, { pinnedBy: 'pod-template-hash' })],
      true,
    ],
    ['was ours', [ours], false],
    ["was ours, standing in for the user's", [theirs, ours], false],
  ])('that %s', async ([, recentlyDeleted, held]) => {
    const [problem] = await problemsIn([web({ state: 'running' })], { recentlyDeleted });
    expect(problem.plan.hold).toBe(held ? 'ServiceWasDeleted' : undefined);
    expect(problem.plan.action.verb).toBe('create');
  });
});

test("a new revision's Service does not paper over the loss of the running one's", async () => {
  const objects = [web({ state: 'running' }, { consul: { 'connect-service': 'x' } })];
  expect((await problemsIn(objects))[0].plan.hold).toBe('ServiceWasDeleted');
});

test('a derived name is valid, repeatable, and not shared by look-alikes', () => {
  const long = 'x'.repeat(70);
  const clients = ['a-b', 'a.b', '1st', `${long}a`, `${long}b`, 'x'.repeat(60)];
  const names = ['', '-mesh'].flatMap((suffix) => clients.map((name) => derivedName(name, suffix)));
  expect(names.filter((name) => !isServiceName(name))).toEqual([]);
  expect(new Set(names).size).toBe(names.length);
  // Existing Services bear these names.
  expect(names.slice(0, 3)).toEqual(['a-b', 'a-b-2e7336dc', 'svc-1st-e01ddf65']);
});

describe('a change of mind in the template', () => {
  const generate = (value) => ({ annotations: { 'meshhealth.dev/generate-service': value } });
  const CREATE = 'create web app=web for Deployment';
  test.for<[string, object[], string]>([
    ['ends an opt-out once a Pod of it waits', [generate('false'), {}], CREATE],
    ['and no sooner', [generate('false'), { replicas: 0 }], 'held OptedOut'],
    ['starts an opt-out at once', [{}, generate('false')], 'held OptedOut'],
    ['replaces a Service that running Pods lost', [{ state: 'running' }, generate('true')], CREATE],
  ])('%s', async ([, revisions, expected]) => {
    expect(await briefs([web(...revisions)])).toEqual([`ServiceMissing web, ${expected}`]);
  });
});

test.for([
  [100, 'create'],
  [101, 'held NameInvalid'],
])('a Pod that lists %i names: %s', async ([length, expected]) => {
  const names = Array.from({ length: Number(length) }, (_, i) => `name-${i}`);
  expect(await briefs([web({ consul: { 'connect-service': names.join() } })])).toEqual([
    expect.stringContaining(`web, ${expected}`),
  ]);
});
