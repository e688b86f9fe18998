import * as z from 'zod';
import { slowPollMs, type LoginToken } from '../../model/consul/servers.ts';
import { aclsAreOff, mayRead } from '../../net/consul/acl.ts';
import type { ConsulClient } from '../../net/consul/client.ts';
import { jsonAs } from '../../net/http.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { Absent, hasStatus } from '../../util/errors.ts';
import { polled } from '../polled.ts';
import type { Source } from '../source.ts';

export const ACL_NOT_GRANTED =
  'The Consul token lacks acl = "read", which is off by default. Add the policy tokens.hcl to it.';
/** A list that has leaked for months is long. */
const DEADLINE_MS = 30_000;

export interface TokenList {
  readonly tokens: readonly LoginToken[];
  /** By the wall clock. */
  readonly readAt: number;
}

/** The tokens that name the Pod that logged in for them, and that will not expire. */
export const TOKENS: Source<TokenList, undefined> = {
  name: 'tokens',
  title: "Consul's tokens",
  permissions: [{ consul: 'acl', access: 'read' }],
  optional: true,
  watch: ({ consul, settings }, changed) =>
    polled<TokenList>(
      { name: 'tokens', everyMs: slowPollMs(settings), initial: { tokens: [], readAt: 0 } },
      (signal) => readTokens(consul(), signal),
      changed,
    ),
  read: ({ consul }) => readTokens(consul()),
};

async function readTokens(client: ConsulClient, signal?: AbortSignal): Promise<TokenList> {
  const readAt = SYSTEM_CLOCK.wall();
  if (!(await mayRead(client, 'acl'))) throw new Absent(ACL_NOT_GRANTED);
  if (client.setup.has('hasNoAcls')) return { tokens: [], readAt };
  try {
    const call = { query: { stale: '' }, deadlineMs: DEADLINE_MS, signal };
    const { value } = await client.call('/v1/acl/tokens', z.array(z.unknown()).nullable(), call);
    return { tokens: value?.flatMap((raw) => loginToken(raw) ?? []) ?? [], readAt };
  } catch (error) {
    if (aclsAreOff(error)) return { tokens: [], readAt };
    throw hasStatus(error, 403) ? new Absent(ACL_NOT_GRANTED) : error;
  }
}

/** Newer servers list the SecretID too. It is not named here, so it is dropped. */
const listed = z.object({
  AccessorID: z.guid(),
  AuthMethod: z.string().min(1),
  Description: z.string(),
  CreateTime: z.string().transform(Date.parse).pipe(z.number()),
  // A global token may be from another datacenter's auth method of the same name.
  Local: z.literal(true),
  ExpirationTime: z.null().optional(),
});

const loginMeta = z.object({
  // Some sidecars log in with no Pod name, or with a variable that was never expanded. Such a token may be in use.
  pod: z.string().regex(/^[a-z\d-]+\/[a-z\d][a-z\d.-]*$/),
  'pod-uid': z.guid().optional().catch(undefined),
});

export function loginToken(raw: unknown): LoginToken | undefined {
  const token = listed.safeParse(raw).data;
  const meta = token && metaIn(token.Description);
  if (!token || !meta) return undefined;
  const [namespace = '', pod = ''] = meta.pod.split('/');
  const { AccessorID: accessor, AuthMethod: method, CreateTime: createdAt } = token;
  return { accessor, method, createdAt, namespace, pod, podUid: meta['pod-uid'] };
}

/** Consul writes a login's metadata at the end of the description, as JSON. */
function metaIn(description: string): z.infer<typeof loginMeta> | undefined {
  return jsonAs(loginMeta, description.slice(description.indexOf('{')));
}
