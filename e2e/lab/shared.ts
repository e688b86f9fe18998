// A control plane takes seconds of processor time to start, so each test worker keeps one, and empties it between files.
import { randomUUID } from 'node:crypto';
import { truncateSync } from 'node:fs';
import { afterAll, aroundEach } from 'vitest';
import { claimAddresses } from './addresses.ts';
import { ControlPlane, type Flags } from './kubernetes/control-plane.ts';
import { eventually } from './eventually.ts';
import { Lab, type LabOptions } from './index.ts';
import { objectPath } from './kubernetes/kube-api.ts';
import { type Operator, startedOperators } from './operator.ts';
import { Processes } from './processes.ts';

const ADMISSION = 'admissionregistration.k8s.io/v1';
/** etcd's limit for one transaction. */
const MOST_OPERATIONS = 128;

const UNUSED_APIS = [
  'autoscaling/v1',
  'autoscaling/v2',
  ...['certificates', 'flowcontrol.apiserver', 'node', 'resource'].map((group) => `${group}.k8s.io/v1`),
];

/** Each API adds to the cost of a start, of the garbage collector, and of the schemas that Helm asks for. */
const LEAN_API_SERVER: Flags = {
  'runtime-config': UNUSED_APIS.map((api) => `${api}=false`).join(),
  'disable-admission-plugins':
    'TaintNodesByCondition,RuntimeClass,DefaultStorageClass,PersistentVolumeClaimResize,StorageObjectInUseProtection',
  'feature-gates': 'DynamicResourceAllocation=false,SizeBasedListCostEstimate=false,APIServerIdentity=false',
  'etcd-count-metric-poll-period': 0,
  'etcd-db-metric-poll-interval': 0,
};

/** `revision` and `groups` are those of the API server's own objects. */
let kept: { controlPlane: ControlPlane; revision: number; groups: string } | undefined;
let lastLab: Lab | undefined;

async function etcd({ address }: ControlPlane, verb: 'range' | 'txn', body: object) {
  const response = await fetch(`http://${address}:2379/v3/kv/${verb}`, { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd answered ${response.status}: ${await response.text()}`);
  return response.json();
}

function keysSince(controlPlane: ControlPlane, revision: number) {
  const everything = { key: btoa('/registry/'), range_end: btoa('/registry0'), keys_only: true };
  return etcd(controlPlane, 'range', { ...everything, min_create_revision: revision + 1 });
}

async function groupsOf({ api }: ControlPlane): Promise<string> {
  const { groups } = await api.request<{ groups: { name: string }[] }>('GET', '/apis');
  return groups.map(({ name }) => name).join();
}

async function startControlPlane() {
  // Its processes end with the worker.
  const controlPlane = new ControlPlane(new Processes(), (await claimAddresses()).next(), {
    'kube-apiserver': LEAN_API_SERVER,
  });
  controlPlane.issueCheapCertificate();
  await controlPlane.startServers();
  await eventually("the API server's Service", () =>
    controlPlane.api.find('/api/v1/namespaces/default/services/kubernetes'),
  );
  const { header } = await keysSince(controlPlane, 0);
  return { controlPlane, revision: Number(header.revision), groups: await groupsOf(controlPlane) };
}

/** The API server reloads its policies a moment after they change. Once a new one applies, the deleted ones do not. */
async function waitForPolicies({ api }: ControlPlane): Promise<void> {
  const metadata = { name: `probe-${randomUUID()}` };
  const rule = { apiGroups: [''], apiVersions: ['v1'], resources: ['namespaces'], operations: ['CREATE'] };
  const matchConstraints = { resourceRules: [{ ...rule, resourceNames: [metadata.name] }] };
  const specs = {
    ValidatingAdmissionPolicy: { matchConstraints, validations: [{ expression: 'false' }] },
    ValidatingAdmissionPolicyBinding: { policyName: metadata.name, validationActions: ['Deny'] },
  };
  const objects = Object.entries(specs).map(([kind, spec]) => ({ apiVersion: ADMISSION, kind, metadata, spec }));
  for (const object of objects) await api.create(object);
  const attempt = () => api.request('POST', '/api/v1/namespaces?dryRun=All', { metadata }).then(() => '', String);
  await eventually('the policies to be reloaded', async () => (await attempt()).includes('denied'));
  for (const object of objects) await api.delete(objectPath(object));
}

/** Deletes in etcd, where no finalizer or webhook can hold an object. The API server's watches follow. */
async function empty({ controlPlane, revision, groups }: NonNullable<typeof kept>): Promise<void> {
  const { kvs = [] } = await keysSince(controlPlane, revision);
  const keys: string[] = kvs.map(({ key }) => key);
  for (let from = 0; from < keys.length; from += MOST_OPERATIONS) {
    const success = keys.slice(from, from + MOST_OPERATIONS).map((key) => ({ request_delete_range: { key } }));
    await etcd(controlPlane, 'txn', { success });
  }
  await eventually('the CRDs to go', async () => (await groupsOf(controlPlane)) === groups);
  if (keys.some((key) => atob(key).includes('/validatingadmissionpolicies/'))) await waitForPolicies(controlPlane);
  truncateSync(controlPlane.auditLog);
}

export async function returnLab(): Promise<void> {
  const lab = lastLab;
  lastLab = undefined;
  await Promise.all([lab?.stop(), lab?.controlPlane.killControllers()]);
  lab?.controlPlane.renewApi();
}

/** An empty lab on the worker's control plane, in which etcd and the API server must be left running. */
export async function borrowLab(options: LabOptions = {}): Promise<Lab> {
  // A file that failed while it loaded has run no hook.
  await returnLab();
  if (kept) await empty(kept);
  else kept = await startControlPlane();
  const lab = (lastLab = new Lab(await claimAddresses(), kept.controlPlane));
  await lab.start(options);
  return lab;
}

/** The lab of a test file. The operators of a concurrent test end with that test, and all else with the file. */
export function useLab(options?: LabOptions): Promise<Lab> {
  afterAll(returnLab);
  aroundEach(async (runTest, { task }) => {
    const operators: Operator[] = [];
    await startedOperators.run(operators, runTest);
    if (task.concurrent) await Promise.all(operators.map((operator) => operator.process.dismiss()));
  });
  return borrowLab(options);
}
