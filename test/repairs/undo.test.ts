import { expect, test } from 'vitest';
import { losses, removedNothing } from '../../src/api/undo.ts';
import { instanceUndo } from '../../src/repairs/instances/undo.ts';

const entry = (Address, Meta = { 'pod-uid': 'gone' }, Status = 'passing') => ({
  Node: 'n-virtual',
  Address: '192.0.2.1',
  NodeMeta: { 'synthetic-node': 'true' },
  Service: { ID: 'web', Address, Meta: { 'pod-name': 'web-0', 'k8s-namespace': 'shop', ...Meta } },
  Checks: [{ ServiceID: 'web', Status }],
});
const pod = (name, uid, ...addresses) => ({ namespace: 'shop', name, uid, addresses });
const AT = '198.18.0.1';

test.for([
  ['no Pod has it', entry(AT), [pod('other', 'u', '198.18.0.2')], undefined],
  ['its own Pod has it', entry(AT), [pod('other', 'u', AT), pod('web-0', 'gone', AT)], undefined],
  ['its own Pod has it, and the entry has no UID', entry(AT, {}), [pod('web-0', 'u', AT)], undefined],
  ['another Pod has it', entry(AT, {}), [pod('other', 'u', AT)], 'other'],
  ['a later Pod of its name has it', entry(AT), [pod('web-0', 'later', AT)], 'web-0'],
  ['another Pod has it in another spelling', entry('2001:DB8:0::1'), [pod('other', 'u', AT, '2001:db8::1')], 'other'],
  ["it is the node's, which a Pod has", entry(''), [pod('other', 'u', '192.0.2.1')], 'other'],
])("an entry's address, when %s", async ([, removed, pods, heir]) => {
  const checked = instanceUndo.check([removed], { read: async () => pods });
  if (heir) await expect(checked).rejects.toThrow(`belongs to Pod shop/${heir as string},`);
  else await expect(checked).resolves.toBeUndefined();
});

test('the plan of an undo has the health that each entry gets', () => {
  expect(instanceUndo.describe([entry(AT, {}, 'critical')])).toEqual([
    'Register web on node n-virtual, at 198.18.0.1, as critical.',
  ]);
});

test.for([
  ['lacks nothing', { leftOut: [] }, /^$/],
  ['lacks a value', { leftOut: ['Service.Tags[1] of web'] }, /not put back: Service.Tags\[1\] of web/],
  ['had no room for an entry', { leftOut: [], omitted: 1 }, /not put back: 1 of the entries/],
  ['is from a release that kept no list', {}, /does not list what it left out.*envoy_\*_json/],
])('what is said of a record that %s', ([, record, words]) => expect(losses(record).join(' ')).toMatch(words));

test('a removal that was abandoned has no undo, and one whose reply was lost has', () => {
  const record = { removed: ['{}'] };
  expect(['abandoned', 'failed'].map((outcome) => removedNothing({ record, status: { outcome } }))).toEqual([
    true,
    false,
  ]);
});
