import * as z from 'zod';
import { validate, type Query } from '../io/http.ts';
import type { KubeClient } from './client.ts';
import { collectionPath, type Named, type Resource } from './resource.ts';

/** Small pages keep the peak of memory low: only one page of whole objects is held at a time. */
const PAGE_SIZE = 250;

const page = z.object({
  metadata: z.object({ resourceVersion: z.string().min(1), continue: z.string().optional() }),
  items: z.array(z.unknown()),
});

export interface ListOptions {
  readonly namespace?: string;
  readonly query?: Query;
  readonly signal?: AbortSignal;
  /** Without this, one malformed object fails the list, as it must when a write depends on seeing them all. */
  readonly onMalformed?: (error: unknown, raw: unknown) => void;
  readonly onPage?: (objects: number) => void;
}

/** Resolves with every object or not at all. */
export async function list<T extends Named>(
  client: KubeClient,
  resource: Resource<T>,
  { namespace, query, signal, onMalformed, onPage }: ListOptions = {},
): Promise<{ items: T[]; resourceVersion: string }> {
  const items: T[] = [];
  // The server rejects a resourceVersion beside a continue token.
  const { resourceVersion, ...filters } = query ?? {};
  let position: Query = { resourceVersion };
  for (;;) {
    const options = { query: { limit: PAGE_SIZE, ...filters, ...position }, signal };
    const { metadata, items: rawItems } = validate(
      page,
      await client.get(collectionPath(resource, namespace), options),
    );
    for (const raw of rawItems) {
      try {
        const item = resource.project(raw);
        if (item) items.push(item);
      } catch (error) {
        if (!onMalformed) throw error;
        onMalformed(error, raw);
      }
    }
    onPage?.(rawItems.length);
    if (!metadata.continue) return { items, resourceVersion: metadata.resourceVersion };
    position = { continue: metadata.continue };
  }
}
