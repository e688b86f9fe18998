// The refusals of `--consul-address auto`. To connect it needs a kubelet: see e2e/cluster/with-tls.test.ts.
import { expect, test } from 'vitest';
import { eventually, objectPath, pod } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { useLab } from '../lab/shared.ts';

const lab = await useLab();

test('auto names each obstacle in one line', async () => {
  const check = (address: string, more = '') => lab.outcomeOf(`check --consul-address ${address} ${more}`);
  const line = (words: string) => new RegExp(`^meshhealth: .*${words}.*\\nexit 2\\n$`);
  // With no server it goes on, since Kubernetes may say why there is none.
  const afterCheck = (words: string) => new RegExp(`the check is incomplete.*\\nmeshhealth: .*${words}.*\\nexit 2\\n$`);
  const addServer = async (namespace: string, labels: Record<string, string>) => {
    await lab.namespace(namespace);
    const each = pod(namespace, `${namespace}-server-0`, { consul: { 'connect-inject': 'false' } });
    each.metadata!.labels = { component: 'server', release: 'mesh', ...labels };
    await lab.api.patch(`${objectPath(await lab.api.create(each))}/status`, { status: { phase: 'Running' } });
  };
  await addServer('other', { app: 'prometheus' });
  expect(await check('auto')).toMatch(afterCheck('found no consul-k8s servers in this cluster'));
  await addServer('one', { app: 'consul' });
  await addServer('two', { app: 'renamed', chart: 'consul-helm' });
  expect(await check('auto')).toMatch(line('auto:one/mesh and auto:two/mesh'));
  expect(await check('auto:one/absent')).toMatch(afterCheck('of the release absent in the namespace one'));
  expect(await check('auto:one', '--consul-token-secret one/absent')).toMatch(line('Secret one/absent: there is none'));

  const limited = await grantAccess(lab.controlPlane, 'limited');
  const blind = await grantAccess(lab.controlPlane, 'blind', ['list pods']);
  await eventually('the role', async () =>
    line('pods/portforward').test(await check('auto:one', `--kubeconfig ${limited.kubeconfig}`)),
  );
  expect(await check('auto:one', `--kubeconfig ${limited.kubeconfig} --consul-token-secret one/a`)).toMatch(
    line('Ask for get on that Secret'),
  );
  expect(await check('auto', `--kubeconfig ${blind.kubeconfig}`)).toMatch(line('may not list Pods.*auto:NAMESPACE'));
});
