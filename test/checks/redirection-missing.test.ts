import { describe, expect, test } from 'vitest';
import { running } from '../support/modules.ts';
import { C, NAMESPACE } from '../support/objects.ts';
import { evaluated, serverWith, sourcesWith } from '../support/rules.ts';
import { INIT, injector, reported, web } from '../support/failing-pods.ts';

const sound = { kind: 'unredirected' };

describe('RedirectionMissing', () => {
  const cni = (status, failure = sound, options = {}) =>
    web(failure, {
      ...options,
      edit(pod) {
        Object.assign(pod.metadata.annotations, {
          [`${C}redirect-traffic-config`]: '{}',
          [`${C}transparent-proxy-status`]: status,
        });
        options.edit?.(pod);
      },
    });
  const creating = { kind: 'blocked', container: INIT, reason: 'PodInitializing' };
  const noSandbox = { edit: (pod) => delete pod.status.podIP };

  test.for([
    ['a Pod that the plugin never met', cni('enabled'), /bypasses the mesh.*nodeName=node-1.*rollout restart/s],
    ['a sandbox that the plugin fails', cni('waiting', creating, noSandbox), /never finished.*describe pod/s],
  ])('tells of %s', async ([, objects, words]) => {
    expect(await reported(objects)).toEqual([expect.stringMatching(words)]);
  });

  const having = (spec, version) => cni('enabled', sound, { version, edit: (pod) => Object.assign(pod.spec, spec) });
  const appArmor = { securityContext: { appArmorProfile: { type: 'RuntimeDefault' } } };

  test.for<[string | undefined, object, string]>([
    ['securityContext.appArmorProfile', appArmor, 'v1.9.11'],
    [
      'volumes.image',
      {
        volumes: [
          { name: 'a', emptyDir: {} },
          { name: 'b', image: { reference: 'b:1' } },
        ],
      },
      'v1.6.0',
    ],
    ['hostUsers', { hostUsers: false }, 'v1.1.0'],
    [undefined, appArmor, 'v2.0.3'],
    [undefined, { hostUsers: false, nodeSelector: { resources: 'many' } }, 'v1.9.11'],
  ])('cannot judge a Pod with a field that the plugin would drop: %s', async ([field, spec, version]) => {
    const objects = having(spec, version);
    const { problems, unchecked } = await evaluated(running, NAMESPACE, sourcesWith(objects), {
      kube: serverWith(objects),
    });
    expect(problems).toHaveLength(field ? 0 : 1);
    expect(unchecked).toEqual(
      field ? [{ reason: 'RedirectionMissing', why: expect.stringContaining(`spec.${field},`) }] : [],
    );
  });

  test.for([
    [undefined, /multus is on.*patch deployment web.*cni.cncf.io\/networks.*consul-cni.*mesh/],
    ['sriov', /multus is on.*by adding the network consul-cni/],
    ['mesh/consul-cni', /^(?!.*multus)/s],
  ])('tells a Pod that asks Multus for %s how to get the plugin', async ([networks, words]) => {
    const annotations = networks && { 'k8s.v1.cni.cncf.io/networks': networks };
    const [text] = await reported(cni('enabled', sound, { annotations }), { installed: injector([1, 9, 11]) });
    expect(text).toMatch(words);
  });

  test.for([
    ['a redirected Pod', cni('complete')],
    ['a Pod whose last mark was lost', cni('waiting')],
    ['redirection by the init container, which leaves the mark as it is', web(sound)],
    ['a Pod that has just started', cni('enabled', sound, { age: 10 })],
    ['a sandbox that is being made', cni('waiting', creating, { ...noSandbox, age: 10 })],
    ['a Pod that waits for a volume', cni('enabled', creating, noSandbox)],
    ["the host's network, for which no plugin is called", cni('enabled', sound, { spec: { hostNetwork: true } })],
  ])('is quiet for %s', async ([, objects]) => {
    expect(await reported(objects)).toEqual([]);
  });
});
