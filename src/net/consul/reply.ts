// Consul gives one status several meanings, which only its words tell apart.
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { isRecord, unique } from '../../util/collections.ts';
import { StatusError } from '../../util/errors.ts';
import { jsonAs, parseJson, readText, retryAfterMs, validate } from '../http.ts';

export interface ConsulReply<T> {
  readonly value: T;
  readonly index: number;
}

type ConsulErrorKind =
  /** The agent's `http_config` turned the request away, whatever the token. */
  | 'blocked'
  /** The token may not carry out a transaction. */
  | 'denied'
  /** ACLs hid part of a list. */
  | 'filtered'
  /** The leader is over its limit on writes, so no other server will do better. */
  | 'leaderBusy'
  /** A transaction's guard failed. */
  | 'lostRace'
  | 'other';

export class ConsulError extends StatusError {
  readonly kind: ConsulErrorKind;

  constructor(kind: ConsulErrorKind, status: number, message: string, waitMs = 0) {
    super(status, message, waitMs);
    this.kind = kind;
  }
}

export function isKind(error: unknown, kind: ConsulErrorKind): error is ConsulError {
  return error instanceof ConsulError && error.kind === kind;
}

export async function decode<T>(
  reply: IncomingMessage,
  path: string,
  schema: z.ZodType<T>,
  alsoOk = 200,
): Promise<ConsulReply<T>> {
  const text = await readText(reply);
  if (reply.statusCode !== 200 && reply.statusCode !== alsoOk) throw errorOf(reply, path, text);
  if (reply.headers['x-consul-results-filtered-by-acls'] === 'true') {
    const message = 'ACLs hid part of a list. Grant the Consul token read on every node, service and session';
    throw new ConsulError('filtered', 403, message);
  }
  return { value: validate(schema, parseJson(text)), index: Number(reply.headers['x-consul-index']) || 0 };
}

function errorOf(reply: IncomingMessage, path: string, text: string): ConsulError {
  const status = reply.statusCode ?? 0;
  if (status === 403 && text === 'Access is restricted') {
    const message = `Consul refuses ${path} from this address. Add it to the servers' http_config.allow_write_http_from`;
    return new ConsulError('blocked', status, message);
  }
  if (status === 403 && text === 'Endpoint is blocked by agent configuration') {
    const message = `Consul blocks ${path}. Take it out of the servers' http_config.block_endpoints`;
    return new ConsulError('blocked', status, message);
  }
  const causes = status === 409 ? jsonAs(rollback, text)?.Errors.map(({ What }) => What) : undefined;
  if (causes) return rollbackError(causes);
  const message = `Consul answered ${status}: ${text.slice(0, 300)}`;
  // Unlike any other 503, this one was certainly not carried out, so it counts as the refusal that it is.
  return status === 503 && text.includes('rate limit exceeded')
    ? new ConsulError('leaderBusy', 429, message, retryAfterMs(reply))
    : new ConsulError('other', status, message, retryAfterMs(reply));
}

const rollback = z.object({ Errors: z.array(z.object({ What: z.string() })).min(1) });

const FAILED_GUARD = /^(failed to delete (node|service) ".*", index is stale|node ".*" doesn't exist)$/;

function rollbackError(causes: readonly string[]): ConsulError {
  // Consul runs on after a failed guard, so any other errors may merely follow from it.
  if (causes.some((cause) => FAILED_GUARD.test(cause))) return new ConsulError('lostRace', 409, 'a guard failed');
  if (causes.some((cause) => /permission denied/i.test(cause)))
    return new ConsulError('denied', 403, 'permission denied');
  const words = unique(causes).join('; ').slice(0, 300);
  return new ConsulError('other', 409, `Consul refused the transaction: ${words}`);
}

/** For a transaction that was denied. Older servers do not say which right it took. */
export function lackingRight(operations: unknown): ConsulError {
  const onNode = Array.isArray(operations) && operations.some((each) => isRecord(each) && 'Node' in each);
  const message = onNode
    ? `the Consul token lacks node_prefix "" { policy = "write" }. The chart's bootstrap Job grants that only once it sees client agents, so run helm upgrade on meshhealth's release. Give a token of your own config/consul/operator.hcl`
    : 'the Consul token lacks service_prefix "" { policy = "write" }. Add config/consul/instances.hcl to it';
  return new ConsulError('denied', 403, message);
}
