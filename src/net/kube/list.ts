import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { chunksOf, parseJson, readText, TooLarge, validate, type Query } from '../http.ts';
import type { Named } from '../../util/store.ts';
import type { KubeClient } from './client.ts';
import { accepting, isProtobuf, readProtobufList, type ListPosition } from './protobuf.ts';
import { collectionPath, type Resource } from './resource.ts';

const PAGE_SIZE = 500;
/** JSON is parsed whole, so a longer list from the cache, which comes in one piece, is asked for again in pages. */
const MAX_UNPAGED_JSON = 8 * 1024 * 1024;

const jsonList = z.object({
  metadata: z.object({ resourceVersion: z.string().min(1), continue: z.string().optional() }),
  items: z.array(z.unknown()),
});

export interface ListOptions {
  readonly namespace?: string;
  readonly query?: Query;
  /** Lets the API server's cache answer, at this version or a later one. '0' is any. Default: a quorum read. */
  readonly notOlderThan?: string;
  readonly signal?: AbortSignal;
  /** Without this, one malformed object fails the list, as it must when a write depends on seeing them all. */
  readonly onMalformed?: (error: unknown, raw: unknown) => void;
  /** With the number of objects so far. */
  readonly onProgress?: (objects: number) => void;
}

/** Resolves with every object or not at all. */
export async function list<T extends Named>(
  client: KubeClient,
  resource: Resource<T>,
  options: ListOptions = {},
): Promise<{ items: T[]; resourceVersion: string }> {
  const { namespace, query, signal, onMalformed, onProgress } = options;
  const items: T[] = [];
  let read = 0;
  const onItem = (raw: unknown): void => {
    if (++read % PAGE_SIZE === 0) onProgress?.(read);
    try {
      const item = resource.project(raw);
      if (item) items.push(item);
    } catch (error) {
      if (!onMalformed) throw error;
      onMalformed(error, raw);
    }
  };
  const { fields } = resource;
  const readPage = async (reply: IncomingMessage, most?: number): Promise<ListPosition> => {
    if (fields && isProtobuf(reply)) return readProtobufList(chunksOf(reply), fields, onItem);
    const page = validate(jsonList, parseJson(await readText(reply, most)));
    for (const raw of page.items) onItem(raw);
    return page.metadata;
  };

  // A cache that has outlived a restore of etcd holds what was lost.
  const version = options.notOlderThan && client.timeline.cacheMayBeStale ? undefined : options.notOlderThan;
  // The server compresses only a long list, which then comes in far fewer pieces.
  const headers = { 'accept-encoding': 'gzip', ...accepting(resource) };
  let position = firstPage(version);
  for (;;) {
    const call = { query: { ...query, ...position }, headers, signal, whileMoving: true };
    const reply = await client.open('GET', collectionPath(resource, namespace), call);
    try {
      const page = await readPage(reply, position.resourceVersion === undefined ? undefined : MAX_UNPAGED_JSON);
      if (!page.continue) return { items, resourceVersion: page.resourceVersion };
      position = { limit: PAGE_SIZE, continue: page.continue };
    } catch (error) {
      reply.destroy();
      if (!(error instanceof TooLarge) || position.resourceVersion === undefined) throw error;
      position = firstPage(undefined);
    }
  }
}

/** The cache ignores a limit at version 0, and at any other a limit would send the request to etcd. */
function firstPage(version: string | undefined): Query {
  if (version === undefined) return { limit: PAGE_SIZE };
  return version === '0'
    ? { limit: PAGE_SIZE, resourceVersion: version }
    : { resourceVersion: version, resourceVersionMatch: 'NotOlderThan' };
}
