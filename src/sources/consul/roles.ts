// The ACL roles that terminating gateways log in with. No token is read.
import * as z from 'zod';
import { serviceRulesIn, type ServiceRule } from '../../model/consul/rules.ts';
import { aclsAreOff, mayRead } from '../../net/consul/acl.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { path } from '../../net/http.ts';
import { many } from '../../net/kube/resource.ts';
import { StatusError } from '../../util/errors.ts';
import type { Lookup } from '../source.ts';

export interface GatewayRole {
  readonly name: string;
  readonly policies: readonly string[];
  readonly rules: readonly ServiceRule[];
}

const roles = many(
  z.object({
    Name: z.string(),
    Policies: many(z.object({ ID: z.string(), Name: z.string() })),
    ServiceIdentities: many(z.object({ ServiceName: z.string() })),
    TemplatedPolicies: many(
      z.object({ TemplateName: z.string(), TemplateVariables: z.object({ Name: z.string().optional() }).nullish() }),
    ),
  }),
);

/** Undefined where ACLs are off. */
async function readRoles(client: ConsulClient): Promise<z.infer<typeof roles> | undefined> {
  if (!(await mayRead(client, 'acl'))) throw new StatusError(403, 'Permission denied');
  try {
    return client.setup.has('hasNoAcls') ? undefined : (await client.call('/v1/acl/roles', roles)).value;
  } catch (error) {
    if (aclsAreOff(error)) return undefined;
    throw error;
  }
}

/** The chart names the role after the gateway's ServiceAccount, and adds the datacenter in a secondary one. */
export const GATEWAY_ROLES: Lookup<{ account: string; gateway: string }, GatewayRole | 'no ACLs' | 'no role'> = {
  name: "gateway's role",
  permissions: [{ consul: 'acl', access: 'read' }],
  key: ({ account, gateway }) => `${account} ${gateway}`,
  async read({ account, gateway }, { consul }) {
    const all = await readRoles(consul());
    if (!all) return 'no ACLs';
    const own = all.filter(({ Name }) => Name.startsWith(`${account}-acl-role`));
    const [role, ...more] = own.length > 0 ? own : all.filter(({ Name }) => Name.endsWith(`${gateway}-acl-role`));
    if (!role || more.length > 0) return 'no role';
    const rules: ServiceRule[] = [
      ...role.ServiceIdentities.map(({ ServiceName }) => ServiceName),
      ...role.TemplatedPolicies.flatMap(
        (each) => (each.TemplateName === 'builtin/service' && each.TemplateVariables?.Name) || [],
      ),
    ].map((name) => ({ name, prefix: false, access: 'write' }));
    for (const { ID } of role.Policies) {
      const { value } = await consul().call(path`/v1/acl/policy/${ID}`, z.object({ Rules: z.string() }));
      rules.push(...serviceRulesIn(value.Rules));
    }
    return { name: role.Name, policies: role.Policies.map(({ Name }) => Name), rules };
  },
};
