// Consul filters what a token may not read out of a list and still answers 200, so a list alone proves no absence.
import * as z from 'zod';
import { hasStatus, StatusError } from '../io/errors.ts';
import type { ConsulClient } from './client.ts';

type AclResource = 'node' | 'service' | 'session';

const decisions = z.array(z.object({ Allow: z.boolean() })).length(1);

/** Throws unless the token is proved to read the named resource. The empty name stands for all of them. */
export async function requireRead(client: ConsulClient, resource: AclResource, name = ''): Promise<void> {
  if (await canRead(client, resource, name)) return;
  throw new StatusError(403, `the Consul token lacks ${resource}_prefix "" { policy = "read" }`);
}

async function canRead(client: ConsulClient, resource: AclResource, name: string): Promise<boolean> {
  const body = [{ Resource: resource, Segment: name, Access: 'read' }];
  try {
    const { value } = await client.call('/v1/internal/acl/authorize', decisions, { method: 'POST', body });
    return value.every(({ Allow }) => Allow);
  } catch (error) {
    if (aclsAreOff(error)) return true;
    if (!hasStatus(error, 404, 405)) throw error;
  }
  // That endpoint is internal and may go. Without it, only a Consul with no ACLs is proved to hide nothing.
  const refusal = await client.call('/v1/acl/token/self', z.unknown()).catch((error: unknown) => error);
  if (aclsAreOff(refusal)) return true;
  throw new Error('Consul does not say what the token may read: /v1/internal/acl/authorize is not served');
}

/** A proxy in front of Consul may answer 401 too. */
function aclsAreOff(error: unknown): boolean {
  return error instanceof StatusError && error.status === 401 && error.message.includes('ACL support disabled');
}
