import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { Release } from '../lab/chart.ts';
import { documented } from '../lab/docs.ts';
import { commandsIn, eventually, pod, service } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { app, deploy, front, HTTP, IGNORE, listening, marked, targeting } from '../setups/setup.ts';
import { handover, killBeforeWrite, watchPods } from '../setups/takeover.ts';

const to = (targetPort: number) => ({ ports: [{ port: 80, targetPort }] });

const lab = await useLab({ consulK8s: true, standIn: true, crd: false });
const release = new Release(lab, 'meshhealth');
await release.install({
  consul: { addresses: [] },
  settle: { services: '1s' },
  admission: { guard: { mode: 'off' } },
});
const operator = await release.startOperator();

/** Two running Pods on a generated Service, all named after their namespace, and a folder to work in. */
async function stage(name: string, spec = listening(HTTP)) {
  const ns = await deploy(lab, name, { objects: () => [app(name, { replicas: 2, spec })] });
  await ns.waitForRunning('', 2);
  const folder = join(lab.processes.folder, name);
  const save = (file: string, content: object) => {
    const path = join(folder, file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, dump(content));
    return path;
  };
  save('chart/Chart.yaml', { apiVersion: 'v2', name, version: '1.0.0' });
  const read = () => ns.waitForService(name);
  const [generated, expectNoneLeft] = await Promise.all([read(), watchPods(lab, name)]);
  return {
    ns,
    name,
    save,
    read,
    generated,
    args: [name, '-n', name, '--yes'],
    /** With the documents' names replaced. Returns all that is printed. */
    shell: (script: string) =>
      lab.shell(`set -e; exec 2>&1; cd ${folder}\n${script.replaceAll(/\b(web|shop)\b(?!\.)/g, name)}`),
    expectTheirs: async (port: number, operatorWrites: string[] = []) => {
      const { metadata, spec: now } = await read();
      expect(metadata.uid).toBe(generated.metadata.uid);
      expect(now?.clusterIP).toMatch(/^\d/);
      expect(now?.ports).toHaveLength(1);
      expect(JSON.stringify([metadata, now])).not.toMatch(/meshhealth|ownerReferences|service-sync/);
      await expectNoneLeft(port);
      // Pods that declare no port, or another, are told so once a Service sends them traffic.
      const declared = spec.containers?.[0]?.ports?.[0]?.containerPort;
      const left = declared === undefined ? ['PortUndeclared'] : declared === port ? [] : ['PortMismatch'];
      await eventually('no other finding', async () => {
        const own = (await operator.findings()).filter(({ subject }) => subject.namespace === name);
        expect(own.map(({ reason }) => reason)).toEqual(left);
        return true;
      });
      expect(operator.serviceWrites(name)).toEqual([`create ${name}`, ...operatorWrites]);
    },
  };
}

describe.concurrent('a takeover keeps every Pod', () => {
  test('with a manifest, as documented', async () => {
    const { name, save, shell, expectTheirs } = await stage('documented');
    save('web.yaml', front(name, '', to(8080)));
    await shell(documented('docs/handover.md', 'With a manifest')[0]!);
    save('web.yaml', front(name, '', to(8081)));
    await shell('kubectl apply --server-side -f web.yaml');
    await expectTheirs(8081);
  });

  test('with Helm, as documented, and a later upgrade can change it', async () => {
    const { name, save, shell, expectTheirs } = await stage('helmed');
    await shell('helm install web ./chart -n shop');
    save('chart/templates/service.yaml', front(name, '', to(8080)));
    await expect(shell('helm upgrade web ./chart -n shop')).rejects.toThrow('invalid ownership metadata');
    await shell(documented('docs/handover.md', 'With Helm')[0]!);
    save('chart/templates/service.yaml', front(name, '', to(8081)));
    await shell('helm upgrade web ./chart -n shop');
    await expectTheirs(8081);
  });

  test.for([
    ['client', 'kubectl apply -f chart/templates', listening(HTTP), 8080],
    ['server', 'kubectl apply --server-side -f chart/templates', listening(), 9],
    ['helm', 'helm upgrade web ./chart -n shop', listening(), 9],
  ] as const)('with no manifest, and a %s apply then replaces the port', async ([how, apply, spec, port]) => {
    const { name, args, save, read, shell, expectTheirs } = await stage(`bare-${how}`, spec);
    if (how === 'helm') await shell('helm install web ./chart -n shop');
    const options = how === 'helm' ? ['--helm-release', name] : [];
    expect(await handover(lab, [...args, ...options])).toMatchObject({ code: 0, stderr: '' });
    expect((await read()).spec?.ports).toMatchObject([{ port }]);
    save('chart/templates/service.yaml', front(name, '', to(8081)));
    await shell(apply);
    await expectTheirs(8081);
  });

  test.for([2, 3])('as a LoadBalancer, killed before write %i and run again', async (nth) => {
    const { ns, name, args, save, read, shell, expectTheirs } = await stage(`killed-${nth}`);
    const file = save('web.yaml', front(name, '', { type: 'LoadBalancer', ...to(8080) }));
    await expect(shell('kubectl apply -f web.yaml')).rejects.toThrow('LoadBalancer');
    await killBeforeWrite(lab, nth, [...args, '-f', file]);
    if (nth === 2) {
      const finding = await operator.waitForFinding({ namespace: name, reason: 'ServiceLeftHeadless' });
      expect(finding.severity).toBe('error');
      expect(await operator.findings({ namespace: name })).toEqual([finding]);
      expect(await ns.serviceNames()).toEqual([name]);
      await shell(`${commandsIn(finding.advice)[0]} -f web.yaml --yes`);
    } else {
      expect(await handover(lab, [...args, '-f', file])).toMatchObject({ code: 0 });
    }
    await shell('kubectl apply -f web.yaml');
    expect((await read()).spec?.type).toBe('LoadBalancer');
    await expectTheirs(8080);
  });

  test('after an edit that left it headless', async () => {
    const { name, shell, expectTheirs } = await stage('edited');
    await shell(`kubectl -n shop patch service web -p '${JSON.stringify({ spec: to(8080) })}'`);
    const { advice } = await operator.waitForFinding({ namespace: name, reason: 'ServiceLeftHeadless' });
    await shell(`echo y | ${commandsIn(advice)[0]}`);
    await expectTheirs(8080, [`patch ${name}`, `patch ${name}`]);
  });

  test('and with no manifest leaves no mark', async () => {
    const { args, expectTheirs } = await stage('unmarked');
    expect(await handover(lab, args)).toMatchObject({ code: 0, stderr: '' });
    await expectTheirs(8080);
  });

  test('of an orphan, which is reported, as is a hostNetwork Pod that comes under it', async () => {
    const { ns, name, shell, expectTheirs, save } = await stage('orphaned');
    await shell(`kubectl -n shop patch service web -p '{"metadata":{"ownerReferences":null}}'`);
    const { advice } = await operator.waitForFinding({ namespace: name, reason: 'ServiceOrphaned' });
    lab.kubelet.holdBack(({ metadata }) => metadata.namespace === name && metadata.name === 'host');
    await lab.api.create(pod(name, 'host', { labels: { app: name }, spec: { hostNetwork: true } }));
    const { message } = await operator.waitForFinding({ namespace: name, reason: 'HostNetworkInjected' });
    expect(message).toMatch(/about to redirect.*has lost its owner, so meshhealth will not withdraw it/);

    await lab.kubectl('delete', 'pod', 'host', '-n', ns.name, '--force');
    await shell(`echo y | ${commandsIn(advice)[0]}`);
    save('web.yaml', front(name, '', to(8080)));
    await shell('kubectl apply -f web.yaml');
    await expectTheirs(8080);
  });
});

describe.concurrent('nothing changes', () => {
  test('on wrong input, a dry run or a no', async () => {
    const { ns, name, args, save, read, generated } = await stage('wrong');
    const theirs = await lab.api.create(service(name, 'theirs', { selector: { app: 'other' }, clusterIP: 'None' }));
    const saved = join(lab.processes.folder, 'saved.yaml');
    writeFileSync(saved, await lab.kubectl('get', 'service', name, '-n', name, '-o', 'yaml', '--show-managed-fields'));
    const file = (label: string, manifest: object) => [...args, '-f', save(`${label}.yaml`, manifest)];
    const cases: [string[], RegExp][] = [
      [['theirs', '-n', name, '--yes'], /was not generated by meshhealth/],
      [['absent', '-n', name, '--yes'], /there is no Service wrong\/absent/],
      [[...args, '--name', 'second'], /install "cluster"\. Pass that as --name/],
      [file('other', front(name, '', { selector: { app: 'other' } })), /would drop the running Pod wrong-/],
      [file('named', front(name, '', targeting('grpc'))), /no port that a targetPort names/],
      [file('ignored', marked(front(name), { labels: { [IGNORE]: 'true' } })), /Take out the label/],
      [file('invalid', front(name, '', { ports: [{ port: 70_000 }] })), /answered 422.*70000.*Nothing was changed/],
      [file('typo', front(name, '', Object.fromEntries([['tpye', 'NodePort']]))), /unknown field.*Nothing was/],
      [file('renamed', front(name, '-api')), /has no v1 Service named wrong/],
    ];
    for (const [words, why] of cases) {
      const { code, stderr } = await handover(lab, words);
      expect({ code, lines: stderr.trim().split('\n') }).toEqual({ code: 2, lines: [expect.stringMatching(why)] });
    }
    const rehearsed = await handover(lab, [...args, '-f', saved, '--dry-run']);
    expect(rehearsed).toMatchObject({ code: 0, stdout: expect.stringContaining('ClusterIP, headless') });
    expect(await handover(lab, [name, '-n', name], 'n\n')).toMatchObject({ code: 1 });
    expect(await read()).toEqual(generated);
    expect(await ns.services()).toContainEqual(theirs);
  });

  test('if only the real write is refused: the Service is put back, and is still generated', async () => {
    const { name, args, save, read, generated, shell, expectTheirs } = await stage('put-back');
    const { spec } = await lab.api.get<ReturnType<typeof service>>('/api/v1/namespaces/default/services/kubernetes');
    const file = save('web.yaml', front(name, '', { clusterIP: spec?.clusterIP }));
    const { code, stderr } = await handover(lab, [...args, '-f', file]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/already allocated.*put back as it was/)]);
    const { metadata, spec: restored } = await read();
    expect(restored).toEqual(generated.spec);
    expect(metadata.ownerReferences).toEqual(generated.metadata.ownerReferences);
    expect(metadata.managedFields?.map(({ manager }) => manager)).toEqual(['meshhealth']);

    // With no more than the edit role, whose parts no controller joins in the lab.
    await shell('kubectl -n shop create serviceaccount dev');
    for (const role of ['system:aggregate-to-view', 'system:aggregate-to-edit']) {
      await shell(`kubectl -n shop create rolebinding ${role} --clusterrole ${role} --serviceaccount shop:dev`);
    }
    const token = (await shell('kubectl -n shop create token dev')).trim();
    const asDev = ['--kubeconfig', lab.controlPlane.writeKubeconfig('dev', token)];
    save('web.yaml', front(name, '', to(8080)));
    expect(await handover(lab, [...args, '-f', file, ...asDev])).toMatchObject({ code: 0, stderr: '' });
    await expectTheirs(8080);
  });
});
