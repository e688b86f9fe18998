import { expect, test } from 'vitest';
import { HALFWAY_NAME, LAST_APPLIED } from '../../src/model/kubernetes/service.ts';
import { C, deployment, generated, pod, reference } from '../support/objects.ts';
import { diagnosed } from '../support/rules.ts';

const WEB = reference('Deployment', 'web');
const PIN = { app: 'web', 'pod-template-hash': 'r0' };
const running = { state: 'running' };
const ports = [{ port: 80 }];

const fields = (keys) => Object.fromEntries(keys.map((key) => [`f:${key}`, {}]));
const manages = (manager, operation, ...keys) => ({ manager, operation, fieldsV1: { 'f:spec': fields(keys) } });

/** A generated Service after another's write. `applied` is the spec of a client-side apply. */
function changed({
  pinned,
  spec,
  applied,
  by = [{ manager: 'kubectl-client-side-apply' }],
  labels,
  own = ['clusterIP', 'selector'],
}) {
  const service = generated('web', pinned ? PIN : { app: 'web' }, WEB, { pinnedBy: pinned && 'pod-template-hash' });
  const { metadata } = service;
  const ours = manages('meshhealth', 'Update', ...own);
  ours.fieldsV1['f:metadata'] = {
    'f:labels': fields(Object.keys(metadata.labels).filter((key) => !labels?.[key])),
    'f:annotations': fields(Object.keys(metadata.annotations)),
    'f:ownerReferences': { [`k:{"uid":"${WEB.uid}"}`]: {} },
  };
  metadata.managedFields = [ours, ...by];
  Object.assign(metadata.labels, labels);
  if (applied) metadata.annotations[LAST_APPLIED] = JSON.stringify({ spec: applied });
  Object.assign(service.spec, spec);
  return service;
}

async function givenUp(service, objects = [deployment('web', running)]) {
  const problems = await diagnosed([...objects, service]);
  const action = problems.find(({ plan }) => plan?.action?.verb === 'release')?.plan.action;
  if (!action) return 'nothing';
  const { owner, address, selector } = action.leftovers;
  const rest = action.ownerOnly ? [] : ['marks', address && 'None', selector && 'pin'];
  return [owner && 'owner', ...rest].filter(Boolean).join();
}

const halfway = { type: 'ExternalName', externalName: HALFWAY_NAME, clusterIP: undefined, ports };
const applied = { ports, selector: { app: 'web' } };

test.for<[string, string, object]>([
  ['nothing', 'nobody has changed', { by: [] }],
  ['nothing', 'only looks like one', { spec: { ports }, by: [] }],
  ['nothing', 'has only a new label', { labels: { team: 'a' } }],
  ['nothing', "is another install's", { applied, labels: { 'meshhealth.dev/instance': 'b' } }],
  ['owner,marks', "has another manager's label", { labels: { 'app.kubernetes.io/managed-by': 'Helm' } }],
  ['owner,marks,None', 'was applied', { spec: { ports }, applied }],
  ['owner,marks,None', 'was applied server-side', { spec: { ports }, by: [manages('flux', 'Apply', 'ports')] }],
  ['owner,marks', 'was applied as headless', { spec: { ports }, applied: { ports, clusterIP: 'None' } }],
  ['owner,marks', 'was edited', { spec: { ports }, by: [manages('kubectl-edit', 'Update', 'ports')] }],
  ['owner,marks,None,pin', 'was applied while pinned', { pinned: true, spec: { ports }, applied }],
  ['owner,marks', 'was applied with its pin', { pinned: true, applied: { selector: PIN } }],
  ['owner,marks', 'shares its pin', { pinned: true, by: [manages('flux', 'Apply', 'selector')] }],
  ['owner,marks,None', 'the operator left halfway', { spec: halfway, applied, own: ['externalName'] }],
  ['nothing', 'a person left halfway', { spec: halfway, by: [manages('meshhealth-handover', 'Update', 'type')] }],
])('the operator gives up %s of a generated Service that %s', async ([expected, , change]) => {
  expect(await givenUp(changed(change))).toBe(expected);
});

const onHost = { spec: { hostNetwork: true } };
test.for<[string, object[]]>([
  ['a Pod on the host network', [deployment('web', running), pod('host', { labels: { app: 'web' }, ...onHost })]],
  ['the Pods of a template that is', [deployment('web', running, { ...onHost, replicas: 0 })]],
])('only the owner goes while a pin keeps out %s', async ([, objects]) => {
  expect(await givenUp(changed({ pinned: true, spec: { ports }, applied }), objects)).toBe('owner');
});

test('only the owner goes where a cluster IP would make consul-k8s fail to register the Pods', async () => {
  const native = { name: 'helper', restartPolicy: 'Always', ports: [{ name: 'http', containerPort: 80 }] };
  const web = deployment('web', { ...running, spec: { initContainers: [native] } });
  const service = changed({ spec: { ports: [{ port: 80, targetPort: 'http' }] }, applied });
  expect(await givenUp(service, [web])).toBe('owner');
});

test('a team that states service-sync keeps it', async () => {
  const service = changed({ applied });
  const removed = async () => (await diagnosed([service])).at(-1).plan.action.leftovers.annotations;
  expect(await removed()).toContain(`${C}service-sync`);
  service.metadata.annotations[LAST_APPLIED] = JSON.stringify({
    metadata: { annotations: { [`${C}service-sync`]: 'false' } },
  });
  expect(await removed()).toEqual(['meshhealth.dev/owner-uid']);
});
