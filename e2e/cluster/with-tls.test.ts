// From a kubeconfig to an answer, and to an install, beside a Consul in Pods whose names are not the defaults.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { documented } from '../lab/docs.ts';
import { eventually } from '../lab/eventually.ts';
import { sharedCluster, type Cluster } from './cluster.ts';
import { installConsul } from './consul-pods.ts';
import { Release } from './release.ts';

const NAMES = { namespace: 'platform', release: 'mesh', fullname: 'mesh-consul', secured: true };
const VARIABLES = `NAMESPACE=${NAMES.namespace} FULLNAME=${NAMES.fullname}`;
const SECRET = '--consul-token-secret platform/mesh-consul-bootstrap-acl-token';

let cluster: Cluster;
let consul: Awaited<ReturnType<typeof installConsul>>;
beforeAll(async () => {
  cluster = await sharedCluster();
  await cluster.namespace('quiet');
  consul = await installConsul(cluster, NAMES);
});

const outcomeOf = (command: string) =>
  cluster.shell(`set +e\nunset CONSUL_HTTP_ADDR\n${VARIABLES}\nexec 2>&1\n${command}\necho "exit $?"`);
const check = (more: string) => outcomeOf(`kubectl meshhealth check -n quiet --consul-address ${more}`);

test('check and explain reach the servers with a kubeconfig and a token, and leave nothing behind', async () => {
  const listeners = () => readFileSync('/proc/net/tcp', 'utf8').match(/ 0A /g)?.length;
  const before = listeners();
  expect(await check('auto')).toMatch(/^meshhealth: .*has ACLs on, and no token is set.*\nexit 2\n$/);
  const outputs = [
    await check(`auto ${SECRET}`),
    await outcomeOf(`CONSUL_HTTP_TOKEN=${consul.token} kubectl meshhealth check -n quiet --consul-address auto`),
  ];
  for (const output of outputs) expect(output).toMatch(/No findings in .* 3 catalog nodes.*\nexit 0\n$/s);
  const [block] = documented('docs/check.md', 'A live cluster > Reaching Consul');
  outputs.push(
    await outcomeOf(block),
    await outcomeOf(`kubectl meshhealth explain sts/mesh-consul-server -n platform --consul-address auto ${SECRET}`),
  );
  expect(outputs[2]).toMatch(/3 catalog nodes/);
  expect(outputs[3]).toMatch(/every step passes.*ready +3\/3 Pods.*exit 0\n$/s);
  expect(outputs.join()).not.toContain(consul.token);
  expect(listeners()).toBe(before);

  const foreign = `CONSUL_CACERT=${cluster.processes.folder}/certs/apiserver.crt`;
  expect(await outcomeOf(`${foreign} kubectl meshhealth check -n quiet --consul-address auto ${SECRET}`)).toMatch(
    /certificate.*exit 2\n$/s,
  );
});

test('of two installations one is chosen, and it may be without TLS', async () => {
  await installConsul(cluster, { namespace: 'sandbox', release: 'trial', fullname: 'trial', secured: false });
  expect(await check('auto')).toMatch(/^meshhealth: .*auto:platform\/mesh and auto:sandbox\/trial.*\nexit 2\n$/);
  expect(await check('auto:sandbox')).toMatch(/No findings in .* 1 catalog node.*\nexit 0\n$/s);
  await cluster.shell('kubectl -n sandbox delete statefulset trial-server');
});

test("one install is ready and passes its test, twice, and consul-k8s's own objects stay as they were", async () => {
  const release = new Release(cluster);
  await release.remove();
  const lists = ['auth-method list -meta', 'binding-rule list -meta', 'role list -meta', 'policy list -meta'];
  const acls = () => Promise.all(lists.map((words) => consul.cli(`acl ${words}`)));
  const before = [await acls(), await consul.cli('acl token list -meta')];

  const [build] = documented('README.md', 'Install')[0].split('\n');
  const [install] = documented('docs/install.md', 'Install the chart > With TLS and ACLs');
  expect(install.match(/--set/g)).toHaveLength(2);
  const printed = await cluster.shell(`${build}\n${VARIABLES}\n${install}`);
  expect(printed).toMatch(/Uninstalling leaves.*meshhealth-platform-mesh-consul.*Phase: +Succeeded/s);
  await release.waitForCondition('Ready');
  expect((await release.status()).sources).toContainEqual(expect.objectContaining({ name: 'members', up: true }));
  expect(await cluster.shell('kubectl -n platform get deployment meshhealth -o yaml')).not.toContain('bootstrap');

  const made = await acls();
  await cluster.shell('helm upgrade meshhealth config/chart -n platform --reset-then-reuse-values');
  const log = await cluster.shell('kubectl -n platform logs job/meshhealth-bootstrap');
  expect(log.match(/ unchanged$/gm)).toHaveLength(4);
  expect(log).not.toContain(consul.token);
  expect(await acls()).toEqual(made);

  await cluster.shell('helm uninstall meshhealth -n platform --wait');
  await eventually(
    'the Pods to go',
    async () => !(await cluster.shell('kubectl -n platform get pods')).includes('Terminating'),
  );
  for (const [, words] of log.matchAll(/^ +consul (.*)$/gm)) await consul.cli(words);
  expect([await acls(), await consul.cli('acl token list -meta')]).toEqual(before);
});
