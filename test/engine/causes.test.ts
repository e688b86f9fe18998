import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { isPage } from '../../src/api/alerts.ts';
import { DEFINITIONS } from '../../src/checks/index.ts';
import { withoutSymptoms } from '../../src/engine/causes.ts';
import { problemOf } from '../../src/engine/problems.ts';
import { Rig, SETTLE_MS } from '../support/engine.ts';
import { deployment } from '../support/objects.ts';
import { diagnosed } from '../support/rules.ts';

const definition = (reason) => DEFINITIONS.find((each) => each.reason === reason);
function problem(reason, subject, { causedBy = [], ...rest } = {}) {
  const object = subject.namespace && { apiVersion: 'v1', uid: JSON.stringify(subject) };
  const said = { severity: 'error', message: '', advice: [], causedBy: causedBy.map(definition), ...rest };
  return problemOf(definition(reason), { subject: { ...subject, ...object }, ...said }, { reached: () => false });
}
const web = { kind: 'Deployment', namespace: 'shop', name: 'web' };
const node = { kind: 'Node', name: 'n' };
const causedBy = ['ConsulNoLeader', 'ServiceMissing', 'PodNotRegistered', 'HostNetworkInjected'];
const about = ['a', 'b'];
const symptom = problem('InitFailing', web, { causedBy, about });

test.for([
  ['is hidden by', 'a cause of the whole mesh', [problem('ConsulNoLeader', { kind: 'Consul', name: 'dc1' })]],
  ['is hidden by', 'a cause on its Pods', [problem('ServiceMissing', web, { about })]],
  ['is hidden by', "a Node's cause that covers its Pods", [problem('PodNotRegistered', node, { about })]],
  [
    'is hidden by',
    'two causes that cover a Pod each',
    [problem('ServiceMissing', web, { about: ['a'] }), problem('PodNotRegistered', web, { about: ['b'] })],
  ],
  ['stands beside', 'a cause on one of its two Pods', [problem('ServiceMissing', web, { about: ['a'] })]],
  ['stands beside', "a Node's cause on other Pods", [problem('PodNotRegistered', node, { about: ['c'] })]],
  ['stands beside', 'a warning', [problem('HostNetworkInjected', web, { about, severity: 'warning' })]],
  ['stands beside', "another workload's cause", [problem('ServiceMissing', { ...web, name: 'api' })]],
  ['stands beside', "a namesake's cause", [problem('ServiceMissing', { ...web, namespace: 'bank' })]],
  ['stands beside', 'a finding that does not explain it', [problem('PortUndeclared', web, { about })]],
  [
    'stands beside',
    'a cause that is silenced',
    [problem('ServiceMissing', { ...web, silenced: [{ reasons: ['ServiceMissing'] }] }, { about })],
  ],
])('a symptom %s %s', ([fate, , others]) => {
  const all = [symptom, others].flat();
  expect(withoutSymptoms(all)).toEqual(fate === 'stands beside' ? all : others);
});

test('a symptom that pages stands beside a cause that does not', () => {
  const both = [problem('PodNotRegistered', web, { causedBy: ['SidecarOutdated'] }), problem('SidecarOutdated', web)];
  expect(withoutSymptoms(both)).toEqual(both);
  expect(withoutSymptoms([both[0], problem('SidecarOutdated', web, { serviceLost: true })])).toHaveLength(1);
});

test('a finding that stands in for a lost Service pages as that would', async () => {
  const lost = (state) => diagnosed([deployment('web', { state, consul: { 'enable-metrics': 'yes' } })]);
  expect(await lost('running')).toMatchObject([{ finding: { reason: 'InvalidAnnotation' }, serviceLost: true }]);
  expect((await lost('new'))[0].serviceLost).toBe(false);
});

test("the reasons that are taken to page are those of the chart's pages", () => {
  const rules = load(readFileSync('config/chart/files/alerts.yaml', 'utf8')).groups.flatMap((group) => group.rules);
  const paging = rules
    .filter(({ labels }) => labels.severity.includes('critical'))
    .flatMap(({ expr }) => /reason=~?"([^"]+)"/.exec(expr.split('unless')[0])?.[1].split('|') ?? []);
  const pages = DEFINITIONS.filter(({ alerts }) => isPage(alerts?.error)).map(({ reason }) => reason);
  expect(new Set(pages)).toEqual(new Set(paging));
});

test('the operator drops a symptom once its cause has settled, and tells it again when the cause ends', async () => {
  const rig = new Rig().start();
  rig.setSpec({ suspend: true });
  rig.put('symptom', { reason: 'InitFailing', causedBy: ['ConsulNoLeader'] });
  await rig.clock.advance(SETTLE_MS);
  rig.put('cause', { reason: 'ConsulNoLeader' });
  await rig.clock.advance(SETTLE_MS - 1);
  expect(Object.keys(rig.holds)).toEqual(['symptom', 'cause']);
  await rig.clock.advance(1);
  expect(Object.keys(rig.holds)).toEqual(['cause']);
  rig.delete('cause');
  await rig.clock.advance(1);
  expect(Object.keys(rig.holds)).toEqual(['symptom']);
});
