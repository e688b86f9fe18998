// For each manifest: what consul-k8s makes of it, and that meshhealth says the same.
import type { KubernetesObject } from '@kubernetes/client-node';
import { beforeAll, describe, expect, test } from 'vitest';
import { eventually, objectPath, pod, type Finding } from '../lab/index.ts';
import { CASES, type Case, manifestsOf, type Outcome, outcomeOn, verdictIn, verdictOn } from './cases.ts';
import { catchUp, RELEASES, useContractLab, team, versionOf, waitForEndpoint } from './lab.ts';

const lab = await useContractLab();

interface Trial {
  name: string;
  expected: Outcome;
  service: KubernetesObject;
  refusal?: string;
}

/** Creates the Pod, and then its Service unless that would take the injector from the other cases. */
async function begin(release: string, each: Case): Promise<Trial> {
  const ns = await team(lab, release);
  const expected = outcomeOn(versionOf(lab, release), each);
  const manifests = manifestsOf(ns.name, each);
  const trial: Trial = { name: ns.name, expected, service: manifests.service };
  try {
    await lab.api.create(manifests.pod);
  } catch (error) {
    return { ...trial, refusal: String(error) };
  }
  const [created] = await ns.waitForPods('addressed', ({ status }) => !!status?.podIP);
  if (expected === 'crashes') return trial;
  await lab.api.create(manifests.service);
  if (each.afterwards) {
    await lab.api.create(each.afterwards(ns.name, created.status.podIP));
  } else if (expected !== 'outside') {
    await waitForEndpoint(lab, created, ns.name);
  }
  return trial;
}

async function outcomeOf({ name, refusal }: Trial): Promise<string> {
  if (refusal) return refusal.includes('denied the request') ? 'refused' : refusal;
  const { metadata, status } = await lab.api.get(objectPath(pod(name, name)));
  if (!metadata.annotations['consul.hashicorp.com/connect-inject-status']) return 'outside';
  if (lab.consulK8s.harm(name).length > 0) return 'crashes';
  if (status.phase === 'Running') return 'starts';
  return (await lab.consulK8s.entries(name)).length === 2 ? 'about to start' : 'stuck';
}

describe.for(RELEASES)('consul-k8s %s', (release) => {
  // The stand-in treats the rest alike in both releases, and test/checks/contract-verdicts.test.ts has them all.
  const cases = release === '2.0.3' ? CASES.filter(({ from2 }) => from2) : CASES;
  const trials = new Map<Case, Trial>();
  let findings: Finding[];

  beforeAll(async () => {
    for (let next = 0; next < cases.length; next += 16) {
      await Promise.all(cases.slice(next, next + 16).map(async (each) => trials.set(each, await begin(release, each))));
    }
    await catchUp(lab, release);
    // With no version given, so that it goes by what the webhook left on each Pod.
    findings = await lab.check('', { CONSUL_HTTP_ADDR: '' });
  }, 300_000);

  test.for(cases)('$title: $outcome', async (each) => {
    const trial = trials.get(each);
    const { name, expected, service } = trial;
    if (expected === 'crashes') await lab.api.create(service);
    await eventually(`the Pod of ${name} to be settled`, async () => {
      expect(await outcomeOf(trial)).toBe(expected);
      return true;
    });
    if (expected === 'crashes') {
      await lab.api.delete(objectPath(service));
      await eventually(
        'its Endpoints to go',
        async () => !(await lab.api.find(`/api/v1/namespaces/${name}/endpoints/${name}`)),
      );
      await lab.consulK8s.resume();
    }
    if (expected === 'refused') return;
    const own = findings.filter(({ subject }) => subject.namespace === name);
    expect(verdictIn(own, each)).toEqual(verdictOn(versionOf(lab, release), each));
  });
});
