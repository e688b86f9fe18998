// Which entries have outlived their Pod, and which of those may be removed.
import { describe, expect, test } from 'vitest';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { readInstances } from '../../src/sources/consul/instances/reads.ts';
import { StatusError } from '../../src/util/errors.ts';
import { entry, NODE, virtual } from '../support/instances.ts';
import { ghosts as ghostModule } from '../support/modules.ts';
import { pod } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith } from '../support/rules.ts';
import { fakeServer } from '../support/server.ts';

const pair = [entry(), entry({ id: 'web-web-sidecar-proxy' })];

/** `cached` are the Pods in the informer's store, and `live` is what the API server has or says. */
async function ghosts({
  node = virtual(),
  instances = pair,
  cached = [],
  live = cached[0],
  critical = [],
  watched = true,
} = {}) {
  const values = sourcesWith(cached, { hosts: [NODE], catalog: [{ node, instances, failing: new Set(critical) }] });
  const { problems, blastRadius } = await evaluated(ghostModule, node.name, values, {
    kube: live instanceof Error ? serverWith([], { failing: live }) : serverWith(live ? [live] : []),
    settings: { scope: { excluded: watched ? [] : ['shop'] } },
    focus: {},
  });
  return problems.map((problem) => ({ ...problem, blastRadius }));
}

function brief({ finding, plan, quiet, blastRadius }) {
  const removed = plan?.action?.instances.length;
  return [
    finding.severity,
    plan?.hold,
    removed && `remove ${removed}`,
    quiet && 'quietly',
    blastRadius.affected && 'counted',
  ]
    .filter(Boolean)
    .join(', ');
}

describe('an entry', () => {
  const successor = pod('web', { state: 'running' });
  successor.metadata.uid = 'another';
  const finished = pod('web', { state: 'finished' });
  const critical = pair.map(({ id }) => id);
  const gateway = pod('web', {
    injected: false,
    consul: { 'connect-inject': 'false', 'gateway-kind': 'mesh-gateway' },
  });
  test.for([
    ['of a deleted Pod', {}, 'error, remove 2, counted'],
    ['of a finished Pod', { cached: [finished] }, 'error, remove 2, counted'],
    [
      'of a finished Pod, with one check passing',
      { cached: [finished], critical: ['web-web'] },
      'error, remove 2, counted',
    ],
    ['of a Pod whose name another now has', { cached: [successor] }, 'error, remove 2, counted'],
    ['that is a lone proxy', { instances: pair.slice(1) }, 'error, remove 1, counted'],
    ['whose checks all fail', { critical }, 'warning, remove 2, counted'],
    ['whose proxy still passes', { critical: ['web-web'] }, 'error, remove 2, counted'],
    [
      'on a node that is not proved ours',
      { node: virtual({ address: '192.0.2.8' }) },
      'warning, OwnerUnproven, remove 2, quietly',
    ],
    [
      "with an address that is not our Node's to give",
      { instances: [entry({ address: '198.51.100.1' })] },
      'warning, OwnerUnproven, remove 1, quietly',
    ],
    ['on an agent', { node: virtual({ name: 'n', virtual: false }) }, 'error'],
    ['whose Pod cannot be read', { live: new StatusError(500, 'down') }, 'error, SourceUnknown, counted'],
    ['whose Pod may not be read', { live: new StatusError(403, 'no') }, 'error, PermissionDenied, counted'],
    [
      "whose Pod gets a proxy's 404",
      { live: new StatusError(404, '404 page not found') },
      'error, SourceUnknown, counted',
    ],
  ])('%s is a ghost', async ([, given, expected]) => {
    expect((await ghosts(given)).map(brief)).toEqual([expected]);
  });

  test.for([
    ['of a running Pod', { cached: [pod('web', { state: 'running' })] }],
    ['of a terminating Pod', { cached: [pod('web', { state: 'terminating' })] }],
    ['of a finished Pod, with every check failed', { cached: [finished], critical }],
    ['of a finished Pod that only a direct read finds, with every check failed', { live: finished, critical }],
    ['of a gateway, going by the cache alone', { cached: [gateway], live: null }],
    ['of a Pod that only a direct read finds', { live: pod('web') }],
    ['with no UID, while a Pod has its name', { instances: [entry({ podUid: undefined })], cached: [successor] }],
    [
      "with a live Pod's UID and an overwritten name",
      { instances: [entry({ podUid: 'uid-Pod-real' })], cached: [pod('real')], live: null },
    ],
    ['in a namespace that is not watched', { watched: false }],
  ])('%s is not', async ([, given]) => {
    expect(await ghosts(given)).toEqual([]);
  });

  test('says whether its Pod has finished or is gone', async () => {
    expect((await ghosts({ cached: [finished] }))[0].finding.message).toContain('The Pod has finished');
    expect((await ghosts({ cached: [successor] }))[0].finding.message).toContain('The Pod is gone');
  });

  test('says which Pod has its address now', async () => {
    const [{ finding }] = await ghosts({ cached: [pod('heir', { state: 'running' })], live: null });
    expect(finding.message).toContain('192.0.2.1 now belongs to Pod shop/heir');
  });

  test('names no Pod of another namespace', async () => {
    const [{ finding }] = await ghosts({ cached: [pod('heir', { state: 'running', namespace: 'bank' })], live: null });
    expect(finding.message).toContain('192.0.2.1 now belongs to a Pod of another namespace.');
    expect(JSON.stringify(finding)).not.toMatch(/heir|bank/);
  });

  test("is no ghost in the namespace that a live Pod's annotations name", async () => {
    const consul = { 'service-meta-k8s-namespace': 'shop', 'service-meta-pod-uid': 'made-up' };
    const cached = [pod('web', { state: 'running', namespace: 'bank', consul })];
    expect(await ghosts({ instances: [entry({ podUid: 'made-up' })], cached, live: null })).toEqual([]);
  });
});

test("a server that ignores the filter gives us nobody else's entries", async () => {
  const Meta = { 'managed-by': 'consul-k8s-endpoints-controller', 'k8s-namespace': 'shop', 'pod-name': 'web' };
  const metas = [
    Meta,
    null,
    { ...Meta, 'managed-by': 'vm' },
    { ...Meta, 'pod-name': 'other' },
    { ...Meta, 'k8s-namespace': '' },
  ];
  const Services = metas.map((meta, i) => ({ ID: `web-${i}`, Service: 'web', ModifyIndex: 1, Meta: meta }));
  const consulAddress = await fakeServer(({ json }) =>
    json({ Node: { Node: 'n', ID: '', Address: '', ModifyIndex: 1 }, Services }),
  );
  const { instances } = await readInstances(new ConsulClient(consulSettings({ consulAddress }, {})), 'n');
  expect(instances.map(({ id }) => id)).toEqual(['web-0']);
});
