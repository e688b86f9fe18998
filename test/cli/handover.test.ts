import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readServiceFile } from '../../src/cli/handover/file.ts';
import { heldService, planHandover } from '../../src/cli/handover/plan.ts';
import { objectionTo, readNeighbours } from '../../src/cli/handover/pods.ts';
import { renderFinding } from '../../src/api/finding.ts';
import { HALFWAY_NAME } from '../../src/model/kubernetes/service.ts';
import { deployment, generated, NAMESPACE, pod, reference, service } from '../support/objects.ts';
import { brief, diagnosed } from '../support/rules.ts';

const WEB = reference('Deployment', 'web');
const running = { state: 'running' };
const web = deployment('web', running);
const ours = generated('web', { app: 'web' }, WEB);
const changed = (metadata, spec = {}, from = ours) => ({
  ...from,
  metadata: { ...from.metadata, ...metadata },
  spec: { ...from.spec, ...spec },
});
const manages = (manager, field) => ({ manager, fieldsV1: { 'f:spec': { [`f:${field}`]: {} } } });
const managedFields = [manages('meshhealth', 'clusterIP'), manages('kubectl', 'ports')];
const appliedOver = changed({ managedFields }, { ports: [{ port: 80 }] });
const lastApplied = (text) => ({
  annotations: { ...ours.metadata.annotations, 'kubectl.kubernetes.io/last-applied-configuration': text },
});
const halfway = changed({}, { type: 'ExternalName', externalName: HALFWAY_NAME, clusterIP: undefined });
const orphan = changed({ ownerReferences: [] });
const [HEADLESS, SUPERSEDED] = ['ServiceLeftHeadless web, warning', 'ServiceSuperseded web, warning'];

test.for([
  ['generated', ours, []],
  ['applied over', appliedOver, [HEADLESS, SUPERSEDED]],
  ['applied over, with a broken record of it', changed(lastApplied('{'), {}, appliedOver), [HEADLESS, SUPERSEDED]],
  ['applied over, and rid of our marks', changed({ labels: {}, ownerReferences: [] }, {}, appliedOver), [HEADLESS]],
  ['applied as headless', changed(lastApplied('{"spec":{"clusterIP":"None"}}'), {}, appliedOver), [SUPERSEDED]],
  [
    'applied as headless, server-side',
    changed({ managedFields: [...managedFields, manages('helm', 'clusterIP')] }, {}, appliedOver),
    [SUPERSEDED],
  ],
  ["a user's headless one", service('web', { app: 'web' }, { spec: { clusterIP: 'None' } }), []],
  ['without its owner', orphan, ['ServiceOrphaned web, warning']],
  [
    'restored by kubectl',
    changed({ managedFields: [manages('kubectl-create', 'clusterIP')] }, {}, orphan),
    ['ServiceOrphaned web, warning'],
  ],
  [
    "another install's orphan",
    changed({ labels: { ...ours.metadata.labels, 'meshhealth.dev/instance': 'b' } }, {}, orphan),
    [],
  ],
  ['halfway through a handover, where its Pods lack nothing', halfway, ['ServiceLeftHeadless web']],
])('a Service that is %s', async ([, subject, expected]) => {
  const findings = (await diagnosed([web, subject])).filter(({ finding }) => finding);
  expect(findings.map(brief)).toEqual(expected);
});

test('a hostNetwork Pod is told that an orphan will not withdraw, and how to delete it', async () => {
  const [{ finding }] = await diagnosed([pod('web', { redirect: false, spec: { hostNetwork: true } }), orphan]);
  const { message, advice } = renderFinding(finding);
  expect(message).toContain('will not withdraw it');
  expect(message).not.toContain('get no Service');
  expect(advice).toContain('kubectl -n shop delete service web');
});

async function planned(subject, objects, spec?, consulK8sVersion?) {
  const open = async (_, path) => {
    // The only Deployment that is listed is the injector's.
    const items = [subject, ...objects.flat()].filter(
      ({ kind, metadata }) =>
        path.endsWith(`/${kind.toLowerCase()}s`) && (kind !== 'Deployment' || metadata.name === 'injector'),
    );
    const body = Buffer.from(JSON.stringify({ metadata: { resourceVersion: '1' }, items }));
    return Object.assign(Readable.from([body]), { headers: {} });
  };
  const neighbours = await readNeighbours({ open, timeline: {} }, NAMESPACE, { name: 'cluster', consulK8sVersion });
  const file = spec && { metadata: { labels: {}, annotations: {} }, spec: { ports: [{ port: 80 }], ...spec } };
  const plan = planHandover(heldService(subject, 'cluster'), neighbours.mesh.livePods({ app: 'web' }), { file });
  return { ...plan, objection: objectionTo(plan, neighbours) };
}

const pinned = generated('web', { app: 'web', 'pod-template-hash': 'r0' }, WEB, { pinnedBy: 'pod-template-hash' });
const plain = pod('plain', {
  ...running,
  labels: { app: 'web' },
  injected: false,
  consul: { 'connect-inject': 'false' },
});
const teams = [
  deployment('web', { ...running, labels: { app: 'web', team: 'a' } }),
  pod('db', { labels: { team: 'a' } }),
];

test.for([
  ['drop a Pod outside the mesh', ours, [web, plain], { selector: pinned.spec.selector }, /drop the running Pod plain/],
  [
    'finish over a hostNetwork Pod that came meanwhile',
    halfway,
    [web, pod('host', { labels: { app: 'web' }, spec: { hostNetwork: true } })],
    undefined,
    /catch Pod host/,
  ],
  ['have no selector', ours, [web], {}, /select no Pods/],
  ['be an ExternalName', ours, [web], { type: 'ExternalName', selector: { app: 'web' } }, /select no Pods/],
  [
    'lift a pin from a hostNetwork Pod',
    pinned,
    [deployment('web', running, { spec: { hostNetwork: true } })],
    undefined,
    /catch Pod web-r1-0, which uses the host's network/,
  ],
  [
    'give a Pod a second name',
    ours,
    [...teams, service('db', { team: 'a' })],
    { selector: { team: 'a' } },
    /catch Pod db, which has another Consul name/,
  ],
])('a handover may not %s', async ([, subject, objects, spec, why]) => {
  expect((await planned(subject, objects, spec)).objection).toMatch(why);
});

describe('a Pod that 2.0 gave a list of ports', () => {
  const listing = pod('db', { version: 'v2.0.3', labels: { team: 'a' }, consul: { 'connect-service-port': '80,90' } });
  const objection = async (version, more = []) =>
    (await planned(ours, [teams[0], listing, more], { selector: { team: 'a' } }, version)).objection;
  const installed = (version) => {
    const metadata = { name: 'injector', namespace: 'consul', uid: 'uid-injector' };
    const webhooks = [{ name: 'consul-connect-injector.consul.hashicorp.com', clientConfig: {} }];
    const containers = [{ image: `hashicorp/consul-k8s-control-plane:${version}` }];
    return [
      { kind: 'MutatingWebhookConfiguration', metadata, webhooks },
      { kind: 'Deployment', metadata, spec: { template: { spec: { containers } } }, status: {} },
    ];
  };

  test('is not caught after a rollback to 1.9, nor while the running version is unknown', async () => {
    expect(await objection(undefined, installed('1.9.11'))).toMatch(/catch Pod db, which has an invalid/);
    expect(await objection([1, 9, 11])).toMatch(/catch Pod db, which has an invalid/);
    expect(await objection(undefined)).toMatch(/Pod db would crash.*--consul-k8s-version/);
  });

  test('may be caught under 2.0', async () => {
    expect([await objection(undefined, installed('2.0.3')), await objection([2, 0, 3])]).toEqual([
      undefined,
      undefined,
    ]);
  });
});

test.for([
  ['generated', 'meshhealth', ours],
  ['restored', 'velero', orphan],
])('with no manifest, no mark is left on a Service that was %s', async ([, manager, subject]) => {
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:consul.hashicorp.com/service-sync': {} } } };
  const { metadata } = (await planned(changed({ managedFields: [{ manager, fieldsV1 }] }, {}, subject), [web])).to;
  expect(JSON.stringify([metadata.labels, metadata.annotations])).not.toMatch(/meshhealth|service-sync/);
});

test('with no manifest, a pin is lifted, and a multi-port Pod gives each Service its own port', async () => {
  const consul = { 'connect-service': 'admin,web', 'connect-service-port': '9090,8080' };
  const { to, objection } = await planned(pinned, [deployment('web', { ...running, consul })]);
  expect([to.spec, objection]).toEqual([
    { selector: { app: 'web' }, ports: [{ name: 'mesh', port: 8080 }] },
    undefined,
  ]);
});

test('with no manifest, a Service that asked to be headless stays so', async () => {
  const asked = changed(lastApplied('{"spec":{"clusterIP":"None"}}'), {}, appliedOver);
  expect((await planned(asked, [web])).to.spec.clusterIP).toBe('None');
});

const manifest = 'apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {}\n';

test.for([
  ['two of the name', `${manifest}---\n${manifest}`, /web.yaml:6: this is a second/],
  ['another namespace', manifest.replace('web', 'web, namespace: bank'), /no v1 Service named web for namespace shop/],
  ['a misplaced key', `${manifest}ports: []\n`, /web.yaml:1: in this Service.*"ports"/],
  ['a misspelt key', manifest.replace('web', 'web, lables: {}'), /metadata is malformed.*"lables"/],
  ['an unquoted label', manifest.replace('web', 'web, labels: {a: 1}'), /metadata.labels.a is malformed/],
  ['a Helm template', manifest.replace('web', '{{ .Release.Name }}'), /unrendered Helm template/],
] as const)('a file with %s is refused', async ([, text, why]) => {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'web.yaml'), text);
  await expect(readServiceFile(join(folder, 'web.yaml'), 'web', 'shop')).rejects.toThrow(why);
});
