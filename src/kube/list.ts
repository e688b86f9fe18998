import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { textOf, validate, type Query } from '../util/http.ts';
import type { Named } from '../util/store.ts';
import type { KubeClient } from './client.ts';
import { readPage } from './page.ts';
import { collectionPath, type Resource } from './resource.ts';

const PAGE_SIZE = 500;

const listMetadata = z.object({
  metadata: z.object({ resourceVersion: z.string().min(1), continue: z.string().optional() }),
});

export interface ListOptions {
  readonly namespace?: string;
  readonly query?: Query;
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
  { namespace, query, signal, onMalformed, onProgress }: ListOptions = {},
): Promise<{ items: T[]; resourceVersion: string }> {
  const items: T[] = [];
  let read = 0;
  const onItem = (raw: unknown): void => {
    read++;
    try {
      const item = resource.project(raw);
      if (item) items.push(item);
    } catch (error) {
      if (!onMalformed) throw error;
      onMalformed(error, raw);
    }
  };
  const open = (token: string | undefined): Promise<IncomingMessage> => {
    // The server rejects a resourceVersion beside a continue token.
    const position = token ? { continue: token, resourceVersion: undefined } : {};
    return client.open('GET', collectionPath(resource, namespace), {
      query: { limit: PAGE_SIZE, ...query, ...position },
      signal,
    });
  };

  // The next page is asked for as soon as its token is known, so that the server encodes it while we parse this one.
  let ahead: Promise<IncomingMessage> | undefined;
  const onHead = (head: unknown): void => {
    const token = listMetadata.safeParse(head).data?.metadata.continue;
    ahead = token ? open(token) : undefined;
    ahead?.then((early) => early.on('error', () => {})).catch(() => {});
  };
  try {
    for (let next = open(undefined); ;) {
      const reply = await next;
      ahead = undefined;
      const { metadata } = validate(
        listMetadata,
        await readPage(textOf(reply), { onHead, onItem, prune: resource.prune }),
      );
      onProgress?.(read);
      if (!metadata.continue) return { items, resourceVersion: metadata.resourceVersion };
      next = ahead ?? open(metadata.continue);
    }
  } catch (error) {
    ahead?.then((unwanted) => unwanted.destroy()).catch(() => {});
    throw error;
  }
}
