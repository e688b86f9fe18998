// Envoy's admin port, through a port-forward. Whatever changes Envoy is a POST, so only GETs go there.
import type { Duplex } from 'node:stream';
import type * as z from 'zod';
import { SYSTEM_CLOCK } from '../util/clock.ts';
import { describeError, hasStatus } from '../util/errors.ts';
import { jsonAs, readText, send, TooLarge, urlOf, type Query } from './http.ts';
import type { KubeClient } from './kube/client.ts';
import { forwardPort } from './kube/port-forward.ts';
import { poolFor } from './transport.ts';

/** For all the requests of one visit. */
const VISIT_MS = 4000;
const MOST_MIB = 16;

export type AdminGet = <T>(path: string, query: Query, schema: z.ZodType<T>) => Promise<T>;

export type VisitAdmin = <T>(
  pod: { namespace: string; name: string },
  port: number,
  read: (get: AdminGet) => Promise<T>,
) => Promise<T>;

class NotEnvoy extends Error {}

/** Holds one connection while `read` runs. An error is in our own words, since a reply may hold a token. */
export async function visitAdmin<T>(
  kube: KubeClient,
  pod: { namespace: string; name: string },
  port: number,
  read: (get: AdminGet) => Promise<T>,
): Promise<T> {
  const end = SYSTEM_CLOCK.now() + VISIT_MS;
  const leftMs = (): number => Math.max(end - SYSTEM_CLOCK.now(), 1);
  let refusal: unknown;
  const streams: Promise<Duplex>[] = [];
  const agent = poolFor('http:', () => {
    const stream = forwardPort(kube, pod, port, leftMs());
    streams.push(stream);
    stream.catch((error: unknown) => (refusal = error));
    return stream;
  });
  const get: AdminGet = async (path, query, schema) => {
    const url = urlOf(`http://localhost:${port}`, path, query);
    const reply = await send({ method: 'GET', url, deadlineMs: leftMs(), transport: { agent } });
    const value = jsonAs(schema, await readText(reply, MOST_MIB * 2 ** 20));
    if (reply.statusCode !== 200 || value === undefined) throw new NotEnvoy();
    return value;
  };
  try {
    return await read(get);
  } catch (error) {
    if (hasStatus(refusal, 403)) throw refusal;
    const fault = refusal ? `cannot be forwarded: ${describeError(refusal)}` : faultIn(error);
    const what = leftMs() < 50 ? `gave no answer in ${VISIT_MS / 1000} s` : fault;
    // oxlint-disable-next-line preserve-caught-error -- It may quote the reply.
    throw new Error(`port ${port} of Pod ${pod.name} ${what}`);
  } finally {
    agent.destroy();
    for (const stream of streams) stream.then((each) => each.destroy()).catch(() => {});
  }
}

function faultIn(error: unknown): string {
  if (error instanceof TooLarge) return `answers with more than ${MOST_MIB} MiB`;
  const isGarbled = error instanceof Error && 'code' in error && String(error.code).startsWith('HPE_');
  return error instanceof NotEnvoy || isGarbled ? "is not Envoy's admin port" : 'is closed';
}
