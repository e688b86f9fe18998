// Whether a node or an entry in Consul is this cluster's.
import { expect, test } from 'vitest';
import { ownershipIn } from '../../src/model/mesh/ownership.ts';
import { Store } from '../../src/util/store.ts';
import { entry, inside, NODE, outside, virtual } from '../support/instances.ts';

const among = (hosts) => (name) => hosts.filter((host) => host.name === name);
const marker = { key: 'cluster', value: 'east' };

/** `pods` are the addresses of our Pods on the Node. */
function ownershipWith({ nodes = [NODE], pods = [], claim = {}, catalog = [], sightings }) {
  const running = pods.map((address, i) => ({ name: `p${i}`, uid: `p${i}`, nodeName: 'n', address, annotations: {} }));
  return ownershipIn({
    hosts: among(nodes),
    pods: new Store(running),
    instances: { nodes: new Store(catalog.map((each) => ({ name: each.node.name, ...each }))), sightings },
    settings: { claim, scope: { excluded: ['unwatched'] } },
  });
}

test.for([
  ['ours', 'its name and address match a Node', virtual(), {}],
  ['ours', 'its address is spelt another way', virtual({ address: '::ffff:192.0.2.9' }), {}],
  ['unproven', 'only its name matches', virtual({ address: '192.0.2.8' }), {}],
  ['unproven', 'only its address matches', virtual({ name: 'm-virtual' }), {}],
  ['unproven', 'it lacks the suffix', virtual({ name: 'n' }), {}],
  ['ours', 'there is one cluster', virtual({ name: 'm-virtual' }), { soleCluster: true }],
  ['ours', 'it has the marker', virtual({ name: 'm-virtual', meta: { cluster: 'east' } }), { marker }],
  ['ours', 'it matches a Node and is older than the marker', virtual(), { marker }],
  ['foreign', 'it has neither the marker nor a Node', virtual({ name: 'm-virtual' }), { marker }],
  [
    'foreign',
    "it matches a Node but has another cluster's marker",
    virtual({ meta: { cluster: 'west' } }),
    { marker, soleCluster: true },
  ],
])('a node is %s when %s', ([expected, , node, claim]) => {
  expect(ownershipWith({ claim })(node)).toBe(expected);
});

const dualStack = { ...NODE, podRanges: [...NODE.podRanges, '2001:db8:1::/64'] };

test.for([
  [true, "it is outside the Node's range", outside, { pods: [inside] }],
  [true, 'it is outside, and no Pod shows how the network works', outside, {}],
  [true, 'it is outside, as only a few of our Pods are', outside, { pods: [outside, inside, inside] }],
  [true, 'it is outside, and the node has our marker', outside, { claim: { marker } }],
  [true, 'it is outside the range of its own family', '2001:db8:2::1', { nodes: [dualStack] }],
  [false, 'it is inside', inside, {}],
  [false, 'it is inside, spelt another way', `::ffff:${inside}`, {}],
  [
    false,
    'it is in the range of a Node that we saw deleted',
    outside,
    { nodes: [NODE, { ...NODE, podRanges: ['198.51.100.0/24'] }] },
  ],
  [false, "it is the Node's own", '192.0.2.9', {}],
  [false, 'most of our Pods are outside too', outside, { pods: [outside, outside, inside] }],
  [false, 'the Node has no range', outside, { nodes: [{ ...NODE, podRanges: undefined }] }],
  [false, 'the Node has no range of its family', '2001:db8:2::1', {}],
  [false, 'it is a host name', 'web.example', {}],
  [false, 'there is one cluster', outside, { claim: { soleCluster: true } }],
])('an address is outside the podCIDRs, %s, when %s', ([expected, , address, given]) => {
  expect(ownershipWith(given)(virtual(), entry({ address }))).toBe(expected ? 'unproven' : 'ours');
});

const noRanges = [{ ...NODE, podRanges: undefined }];
const abroad = (changes) => [
  { node: virtual({ name: 'm-virtual' }), instances: [entry({ podUid: 'far', ...changes })] },
];
const withStray = [{ node: virtual(), instances: [entry({ podUid: 'far', address: outside })] }];
const seen = (hadPod, isShared) => ({
  hadPod: (_, { podUid }) => hadPod && podUid !== 'far',
  isShared: () => isShared,
});
const marked = virtual({ meta: { cluster: 'east' } });

test.for([
  [
    'unproven',
    'only the name of its Node speaks for it, beside another cluster',
    { nodes: noRanges, catalog: abroad() },
  ],
  ['unproven', "the Node's ranges are ignored, beside another cluster", { pods: [outside], catalog: abroad() }],
  ['unproven', "a neighbour is outside the Node's ranges", { catalog: withStray }],
  ['unproven', 'another cluster was seen to write to its node', { sightings: seen(false, true) }],
  ['unproven', 'its node is shared, and has our marker', { sightings: seen(false, true), claim: { marker } }, marked],
  ['ours', "it is in the Node's range, beside another cluster", { catalog: abroad() }],
  ['ours', 'its node has our marker', { nodes: noRanges, catalog: abroad(), claim: { marker } }, marked],
  ['ours', 'the rest may be our unwatched Pods', { nodes: noRanges, catalog: abroad({ namespace: 'unwatched' }) }],
  ['ours', 'we saw its Pod, though its node is shared', { catalog: withStray, sightings: seen(true, true) }],
  ['ours', 'we saw its Pod, though another wrote its node first', { nodes: [], sightings: seen(true, false) }],
  ['ours', 'there is one cluster', { catalog: withStray, sightings: seen(false, true), claim: { soleCluster: true } }],
])('an entry with no Pod is %s when %s', ([expected, , given, node = virtual()]) => {
  expect(ownershipWith(given)(node, entry())).toBe(expected);
});
