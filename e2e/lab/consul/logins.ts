import { randomUUID } from 'node:crypto';
import type { AgentOptions, Consul, ConsulAgent } from './agent.ts';
import type { ControlPlane } from '../kubernetes/control-plane.ts';
import { eventually } from '../eventually.ts';
import { createNamespace } from '../kubernetes/namespace.ts';
import { bindAccount } from '../operator-access.ts';

/** A lone server with default-deny ACLs. The lab's own requests to it carry the management token. */
export async function startAclServer(consul: Consul, options: Partial<AgentOptions> = {}): Promise<ConsulAgent> {
  const token = randomUUID();
  const acl = { enabled: true, default_policy: 'deny', tokens: { master: token, agent: token } };
  const server = await consul.startServer({ ...options, token, config: { ...options.config, acl } });
  await eventually('the ACL system', () => server.get('/v1/acl/policies'));
  return server;
}

/** A Kubernetes auth method that binds nobody yet. */
export async function createAuthMethod(controlPlane: ControlPlane, server: ConsulAgent, name: string): Promise<void> {
  await createNamespace(controlPlane.api, 'consul');
  const rules = [{ apiGroups: ['*'], resources: ['serviceaccounts', 'tokenreviews'], verbs: ['get', 'create'] }];
  const Config = {
    Host: controlPlane.url,
    CACert: controlPlane.servingCertificate().cert,
    ServiceAccountJWT: await bindAccount(controlPlane.api, { namespace: 'consul', name }, rules),
  };
  await server.put('/v1/acl/auth-method', { Name: name, Type: 'kubernetes', Config });
}

/** An auth method as consul-k8s makes for workloads: each account but `default` gets the service identity of its name. */
export async function createLoginMethod(controlPlane: ControlPlane, server: ConsulAgent, name: string): Promise<void> {
  await createAuthMethod(controlPlane, server, name);
  await server.put('/v1/acl/binding-rule', {
    AuthMethod: name,
    BindType: 'service',
    BindName: '${serviceaccount.name}',
    Selector: 'serviceaccount.name!=default',
  });
}
