import { describe, expect, test } from 'vitest';
import { step, steps } from '../../src/api/advice.ts';
import { sh } from '../../src/api/command.ts';
import type { Explanation } from '../../src/api/explanation.ts';
import { CALL_STEPS, OWN_STEPS, PROXY_STEPS } from '../../src/api/steps.ts';
import { DEFINITIONS } from '../../src/checks/index.ts';
import { findingsOn, leadOf } from '../../src/explain/findings.ts';
import { kindOf, parseTarget } from '../../src/explain/target.ts';
import { explainText } from '../../src/output/explain.ts';

function finding(reason, on, { message = '', severity = 'error', ...impact } = {}) {
  const [kind, name, namespace] = on.split(' ');
  const { steps = [] } = DEFINITIONS.find((each) => each.reason === reason);
  return { reason, severity, subject: { kind, name, namespace }, message, advice: [], impact: { steps, ...impact } };
}

describe('what is typed', () => {
  test.for([
    ['Deployment', 'deploy deployment deployments Deployment deployment.apps deployments.v1.apps deploy.apps'],
    ['Pod', 'po pod pods pods.v1.'],
    ['StatefulSet', 'sts statefulsets.apps'],
    ['DaemonSet', 'ds'],
    ['ReplicaSet', 'rs'],
    ['Job', 'job jobs.batch'],
    ['CronJob', 'cj cronjobs.v1.batch'],
    ['Service', 'svc'],
    [undefined, 'statefulsets.apps.kruise.io services.serving.knative.dev rollout'],
  ])('names a %s', ([kind, types]) => {
    for (const type of types!.split(' '))
      expect(kindOf(parseTarget(`${type}/web`, undefined).type)?.kind, type).toBe(kind);
  });

  test('is one object', () => {
    expect(parseTarget('deploy', 'web')).toEqual({ type: 'deploy', name: 'web' });
    for (const [first, second] of [['deploy/'], ['a/b/c'], ['deploy/web', 'deploy/db']])
      expect(() => parseTarget(first!, second)).toThrow('TYPE/NAME');
  });
});

describe('findings', () => {
  const concerns = {
    namespace: 'shop',
    objects: [
      { kind: 'Deployment', name: 'web' },
      { kind: 'Service', name: 'front' },
    ],
    names: ['front'],
    nodes: ['node-1-virtual'],
    pods: ['web-1'],
  };

  test('are those of the workload, its Services, its nodes, its configuration and the whole mesh', () => {
    const ours = [
      finding('SidecarFailing', 'Deployment web shop'),
      finding('IgnoreMisplaced', 'Service front shop'),
      finding('StaleNode', 'ConsulNode node-1-virtual'),
      finding('ConfigNotSynced', 'ServiceDefaults front shop', { services: ['front'] }),
      finding('InjectorDown', 'Injector consul', { services: ['*'] }),
      finding('PodNotRegistered', 'Node node-1', { pods: ['web-1'] }),
    ];
    const others = [
      finding('SidecarFailing', 'StatefulSet web shop'),
      finding('GhostInstance', 'Deployment web other'),
      finding('StaleNode', 'ConsulNode node-2'),
      finding('ConfigNotSynced', 'ServiceDefaults back shop', { services: ['back'] }),
      finding('MemberFailed', 'Consul dc1'),
      finding('PodNotRegistered', 'Controller consul-connect-injector', { pods: ['db-1'] }),
    ];
    expect(findingsOn(concerns, [...others, ...ours])).toEqual(ours);
  });

  test('explain a step only if they can have broken it', () => {
    const [expiring, other, denied] = [
      finding('CertificateExpiring', 'Consul dc1', { severity: 'warning' }),
      finding('UpstreamDenied', 'Deployment web shop', { upstreams: ['db-2'] }),
      finding('UpstreamDenied', 'Deployment web shop', { upstreams: ['db'] }),
    ];
    expect(leadOf([expiring, other], { name: 'sidecar ready' }, ['db'])).toBeUndefined();
    expect(leadOf([expiring, other], { name: 'allowed' }, ['db'])).toBeUndefined();
    expect(leadOf([expiring, other, denied], { name: 'allowed' }, ['db'])).toBe(denied);
  });
});

test.for(['injected', 'resolves'])(
  'the longest explanation of a break at %s fits one screen, and keeps its command whole',
  (hop) => {
    const long = 'a very long \u001b[2J\n text '.repeat(60);
    const command = `kubectl patch ${'x'.repeat(150)}`;
    const lead = finding('InitFailing', 'Deployment web shop', { message: long });
    const all = [...OWN_STEPS, ...CALL_STEPS, ...PROXY_STEPS].map((name) => ({
      name,
      result: 'failed',
      detail: long,
      pods: { passing: 499, of: 500 },
    }));
    const explanation: Explanation = {
      subject: { kind: 'Deployment', namespace: 'shop', name: 'w'.repeat(253) },
      call: { target: long, verdict: 'broken', hop, evidence: long },
      steps: all,
      broken: all.find(({ name }) => name === hop),
      findings: [lead, finding('PortUndeclared', 'Deployment web shop')],
      lead,
      log: { pod: 'web', container: 'consul-dataplane', cause: long, line: long },
      advice: steps(
        `First wait. ${'Really. '.repeat(40)}`,
        step(`${'Then patch it '.repeat(40)}so`, sh`kubectl patch ${'x'.repeat(150)}`),
      ),
      caveats: [],
      unseen: [],
      notes: [],
    };
    const lines = explainText(explanation, false).trimEnd().split('\n');
    expect(lines.pop()).toBe(`  ${command}`);
    expect(lines.length + 2).toBeLessThan(24);
    expect(lines.filter((line) => line.length > 100 || /\p{Cc}/u.test(line))).toEqual([]);
    expect(lines.filter((line) => line.startsWith('>'))).toEqual([
      expect.stringMatching(`^> FAILED +${hop} +499/500 Pods`),
    ]);
  },
);
