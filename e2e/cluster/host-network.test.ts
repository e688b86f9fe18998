import type { V1Lease } from '@kubernetes/client-node';
import { beforeAll, expect, test } from 'vitest';
import { documented } from '../lab/docs.ts';
import { eventually } from '../lab/eventually.ts';
import { daemonSet, pod, service } from '../lab/kubernetes/workloads.ts';
import type { Cluster } from './cluster.ts';
import { standIn } from './images.ts';
import { rescued, waitForBlocked } from './mesh.ts';
import { CONTROL_ADDRESS, NODE_ADDRESS, ON_NODE } from './network.ts';
import { NODE_NAME } from './node.ts';
import { runnable } from './pods.ts';
import { type Release, withOperator } from './release.ts';

const OPEN = { toKubelet: true, toApiServer: true };
const CUT_OFF = { toKubelet: false, toApiServer: false };
const BACKENDS = ['iptables-nft', 'iptables-legacy', 'ip6tables-nft', 'ip6tables-legacy'];

const onHostNetwork = runnable({ spec: { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' } });
const recovery = documented('docs/runbooks.md', 'MeshHealthNodeAtRisk > Mitigation').join('\n');

let cluster: Cluster;
let release: Release;

beforeAll(async () => {
  ({ cluster, release } = await withOperator());
});

async function setGuard(mode: string): Promise<void> {
  await cluster.shell(`helm upgrade meshhealth config/chart --reuse-values --set admission.guard.mode=${mode}`);
}

/** Whether a new TLS connection gets into the node, and whether one gets out. */
async function reach(): Promise<typeof OPEN> {
  const handshake = async (where: string[], host: string, port: number) => {
    const options = JSON.stringify({ host, port, rejectUnauthorized: false, timeout: 10_000 });
    const script = `tls.connect(${options}, () => process.exit(0)).on('timeout', () => process.exit(1))`;
    return (await cluster.processes.run('handshake', 'env', [...where, process.execPath, '-e', script])).code === 0;
  };
  const [toKubelet, toApiServer] = await Promise.all([
    handshake([], NODE_ADDRESS, 10_250),
    handshake(ON_NODE, CONTROL_ADDRESS, 6443),
  ]);
  return { toKubelet, toApiServer };
}

/** The node's firewall rules in every backend. */
async function rules(): Promise<string[]> {
  const dumps = ['nft --stateless list ruleset', 'iptables-legacy-save', 'ip6tables-legacy-save'];
  return (await cluster.node.console(dumps.join('\n'))).split('\n');
}

const consulRules = async () => (await rules()).filter((rule) => /consul_/i.test(rule));

async function waitForHeartbeat(): Promise<void> {
  const since = Date.now();
  const renewed = async () => {
    const path = `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${NODE_NAME}`;
    return Date.parse(String((await cluster.api.get<V1Lease>(path)).spec?.renewTime)) > since;
  };
  await eventually("the kubelet's heartbeat", renewed, { timeoutMs: 90_000 });
}

test('a Service sets off the hostNetwork outage, which outlasts the Pod and ends with the runbook', async ({
  onTestFinished,
}) => {
  const logging = await cluster.namespace('logging');
  const probe = pod(logging.name, 'probe', onHostNetwork);
  const admit = () => cluster.api.request('POST', '/api/v1/namespaces/logging/pods?dryRun=All', probe);
  await expect(admit()).rejects.toThrow('ValidatingAdmissionPolicy');
  await setGuard('warn');
  onTestFinished(() => setGuard('deny'));
  await eventually('the guard to let the Pod in', admit);

  // With no Service the Pod is harmless, and the operator gives it none.
  await cluster.api.create(daemonSet(logging.name, 'shipper', onHostNetwork));
  await release.waitForFinding('HostNetworkInjected', 'shipper');
  await rescued(cluster, logging, 'witness');
  await waitForBlocked(cluster, logging, 'app=shipper');
  expect(await logging.serviceNames()).toEqual(['witness']);
  const events = documented('docs/runbooks.md', 'MeshHealthErrorFindings > Diagnosis').join('\n');
  expect(await cluster.shell(events.replace('NAMESPACE', logging.name))).toMatch(
    /Warning +HostNetworkInjected +DaemonSet\/shipper /,
  );
  expect(await consulRules()).toEqual([]);
  expect(await reach()).toEqual(OPEN);

  await cluster.api.create(service(logging.name, 'shipper', { clusterIP: 'None', ports: [] }));
  await logging.waitForRunning('app=shipper');
  expect(await reach()).toEqual(CUT_OFF);

  // The kubelet's open connection survives, so Kubernetes shows nothing wrong.
  await waitForHeartbeat();
  const diagnosis = documented('docs/runbooks.md', 'MeshHealthNodeAtRisk > Diagnosis').join('\n');
  const printed = await cluster.shell(diagnosis.replace('NAMESPACE', logging.name));
  expect(printed).toMatch(new RegExp(`^shipper-\\S+ .* Running .* ${NODE_ADDRESS} +${NODE_NAME} `, 'm'));
  expect(printed).toMatch(new RegExp(`^${NODE_NAME} +Ready `, 'm'));

  await cluster.shell('kubectl delete -n logging daemonset/shipper service/shipper');
  await eventually('the Pod to go', async () => (await logging.pods('app=shipper')).length === 0);
  expect(await reach()).toEqual(CUT_OFF);
  const kubelet = await cluster.node.restartKubelet();
  await eventually('a new kubelet to be locked out', () =>
    /Unable to register node.*connection refused/.test(kubelet.stderr()),
  );

  expect(await cluster.node.console(recovery)).toContain('-j CONSUL_PROXY_INBOUND');
  expect(await consulRules()).toEqual([]);
  expect(await reach()).toEqual(OPEN);
  await waitForHeartbeat();
  await rescued(cluster, logging, 'afterwards');
});

test('the runbook clears each iptables backend, and leaves the rules of others', async () => {
  const other = 'OUTPUT -p tcp --dport 9 -j RETURN';
  for (const tool of BACKENDS) {
    const loopback = tool.startsWith('ip6') ? '::1/128' : '127.0.0.1/32';
    await cluster.node.console(`
      ${tool} -t nat -A ${other}
      sed 's|127.0.0.1/32|${loopback}|' '${standIn('redirect.rules')}' | xargs -L1 ${tool} -t nat`);
  }
  expect(await reach()).toEqual(CUT_OFF);

  await cluster.node.console(recovery);
  expect(await consulRules()).toEqual([]);
  expect(await reach()).toEqual(OPEN);
  // This fails on a rule that has gone.
  for (const tool of BACKENDS) await cluster.node.console(`${tool} -t nat -D ${other}`);
});

test("the runbook removes Consul's nftables table, which iptables does not show", async () => {
  await cluster.node.console(`nft --file '${standIn('redirect.nft')}'`);
  expect(await reach()).toEqual(CUT_OFF);
  expect(await cluster.node.console(BACKENDS.map((tool) => `${tool}-save`).join('\n'))).not.toMatch(/consul_/i);

  expect(await cluster.node.console(recovery)).toContain('table inet consul_tproxy');
  expect(await consulRules()).toEqual([]);
  expect(await reach()).toEqual(OPEN);
});
