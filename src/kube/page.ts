// Parsing a page of Pods whole keeps megabytes alive long enough to grow the heap. Parsed one by one, they die young.
import { parseJson } from '../util/http.ts';
import { isRecord } from '../util/collections.ts';

const ITEMS = '"items":[';
/** How the API server starts each further item of a built-in kind. Within a string the quotes would be escaped. */
const NEXT_ITEM = ',{"metadata":{';

const MAX_HEAD_LENGTH = 8192;

export interface PageListener {
  /** The fields before the items. For a built-in kind they include the continue token. */
  readonly onHead: (head: unknown) => void;
  readonly onItem: (item: unknown) => void;
  readonly prune?: (json: string) => string;
}

/**
 * Resolves with the list's own fields, once the whole of it has proved to be JSON. The search for boundaries only
 * guesses: a piece counts if it parses, and whatever is left, in any other layout, is parsed whole at the end.
 */
export async function readPage(
  chunks: AsyncIterable<string>,
  { onHead, onItem, prune }: PageListener,
): Promise<unknown> {
  let head: string | undefined;
  // Text that has been searched is set aside, since searching a growing string copies all of it each time.
  let searched = '';
  let rest = '';
  for await (const chunk of chunks) {
    rest += chunk;
    if (head === undefined) {
      const end = rest.indexOf(ITEMS) + ITEMS.length;
      const fields = end >= ITEMS.length ? tryParse(`${rest.slice(0, end)}]}`) : undefined;
      if (!fields && rest.length < MAX_HEAD_LENGTH) continue;
      [head, rest] = fields ? [rest.slice(0, end), rest.slice(end)] : ['', rest];
      if (fields) onHead(fields);
    }
    for (let end; head && (end = rest.indexOf(NEXT_ITEM)) >= 0; rest = rest.slice(end + 1)) {
      const piece = searched + rest.slice(0, end);
      const item = tryParse(prune?.(piece) ?? piece);
      searched = item ? '' : `${piece},`;
      if (item) onItem(item);
    }
    const undecided = Math.max(rest.length - NEXT_ITEM.length, 0);
    [searched, rest] = [searched + rest.slice(0, undecided), rest.slice(undecided)];
  }
  const page = parseJson((head ?? '') + searched + rest);
  if (!isRecord(page) || !Array.isArray(page.items)) throw new Error('the list has no items');
  for (const item of page.items) onItem(item);
  return page;
}

/** These are the costliest part of a Pod to parse. The API server puts them last in the metadata. */
export function withoutManagedFields(json: string): string {
  const start = json.indexOf(',"managedFields":[');
  const end = json.indexOf(']},"spec":{', start);
  return start >= 0 && end >= 0 ? json.slice(0, start) + json.slice(end + 1) : json;
}

function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
