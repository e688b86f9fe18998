// Parsing a page of Pods whole keeps megabytes alive long enough to grow the heap. Parsed one by one, they die young.
import { parseJson } from '../io/http.ts';
import { isRecord } from '../mesh/collections.ts';

const ITEMS = '"items":[';
/** How the API server starts each further item of a built-in kind. Within a string the quotes would be escaped. */
const NEXT_ITEM = ',{"metadata":{';

export interface PageListener {
  /** The fields before the items. For a built-in kind they include the continue token. */
  readonly onHead: (head: unknown) => void;
  readonly onItem: (item: unknown) => void;
}

/**
 * Resolves with the list's own fields, once the whole of it has proved to be JSON. The search for boundaries only
 * guesses: a piece counts if it parses, and whatever is left, in any other layout, is parsed whole at the end.
 */
export async function readPage(chunks: AsyncIterable<string>, { onHead, onItem }: PageListener): Promise<unknown> {
  let head = '';
  let rest = '';
  let searched = 0;
  for await (const chunk of chunks) {
    rest += chunk;
    if (!head) {
      const end = rest.indexOf(ITEMS) + ITEMS.length;
      const fields = end >= ITEMS.length ? tryParse(`${rest.slice(0, end)}]}`) : undefined;
      if (!fields) continue;
      [head, rest] = [rest.slice(0, end), rest.slice(end)];
      onHead(fields);
    }
    for (let end; (end = rest.indexOf(NEXT_ITEM, searched)) >= 0;) {
      const item = tryParse(rest.slice(0, end));
      [rest, searched] = item ? [rest.slice(end + 1), 0] : [rest, end + 1];
      if (item) onItem(item);
    }
    searched = Math.max(searched, rest.length - NEXT_ITEM.length);
  }
  const page = parseJson(head + rest);
  if (!isRecord(page) || !Array.isArray(page.items)) throw new Error('the list has no items');
  for (const item of page.items) onItem(item);
  return page;
}

function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
