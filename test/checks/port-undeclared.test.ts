import { describe, expect, test } from 'vitest';
import { findings, found, stream, WEB, WEB_SERVICE } from '../support/check.ts';
import { moduleFor } from '../support/modules.ts';
import { C, deployment, NAMESPACE, service } from '../support/objects.ts';
import { evaluated, rendered, serverWith, sourcesWith } from '../support/rules.ts';

const ports = moduleFor('PortUndeclared');

const front = (spec?, metadata?) => service('web', { app: 'web' }, { spec, metadata });
const web = (options = {}) => deployment('web', { state: 'running', ...options });

async function reported(nested) {
  const objects = nested.flat();
  const { problems } = await evaluated(ports, NAMESPACE, sourcesWith(objects), { kube: serverWith(objects) });
  return problems.flatMap((problem) => rendered(problem).finding ?? []).map((each) => `${each.message} ${each.advice}`);
}

describe('PortUndeclared', () => {
  const second = { containers: [{ name: 'logs' }, { name: 'app', ports: [{ name: 'http', containerPort: 8080 }] }] };

  test.for([
    ['no port at all', [web(), front()], /port 80 .*connect-service-port":"80"/],
    ['a target port', [web(), front({ ports: [{ port: 80, targetPort: 3000 }] })], /connect-service-port":"3000"/],
    [
      'a port of the second container',
      [web({ spec: second }), front({ ports: [{ port: 80, targetPort: 'http' }] })],
      /connect-service-port":"8080"/,
    ],
  ])('tells of %s', async ([, objects, words]) => {
    expect(await reported(objects)).toEqual([expect.stringMatching(words)]);
  });

  test.for([
    ['a registered port', [web({ consul: { 'connect-service-port': '80' } }), front()]],
    ['a Pod that only calls out', [web(), front({ clusterIP: 'None', ports: [] })]],
    ["a Service for the sidecar's metrics", [web(), front({ ports: [{ port: 20_200 }] })]],
    ['UDP', [web(), front({ ports: [{ port: 53, protocol: 'UDP' }] })]],
    ['an ignored Service', [web(), front({}, { labels: { [`${C}service-ignore`]: 'true' } })]],
    ["2.0, which takes the Endpoints' port", [web({ version: 'v2.0.3' }), front()]],
    ['a Pod with no sidecar', [web({ injected: false }), front()]],
    ['a gateway', [web({ consul: { 'gateway-kind': 'mesh-gateway' } }), front()]],
    ['a silenced Pod', [web({ annotations: { 'meshhealth.dev/ignore': 'PortUndeclared' } }), front()]],
  ])('is quiet for %s', async ([, objects]) => {
    expect(await reported(objects)).toEqual([]);
  });

  test('is found in files, until the container declares its port', async () => {
    const sending = `${WEB_SERVICE}  ports:\n    - port: 80\n`;
    expect(await findings(stream(WEB, sending))).toMatchObject([{ reason: 'PortUndeclared', line: 16 }]);
    expect(await found(stream(WEB, sending), '--consul-k8s-version', '2.0.3')).toEqual([]);
    expect(await found(stream(`${WEB}          ports:\n            - containerPort: 80\n`, sending))).toEqual([]);
  });
});
