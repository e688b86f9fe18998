// The events of one watch request.
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { describeError, hasStatus, StatusError } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import { chunksOf, parseJson, textOf, validate } from '../http.ts';
import { message, requiredInteger, requiredText, text, type ValueOf } from './fields.ts';
import { isProtobuf, readProtobufEvents } from './protobuf.ts';
import { collectionPath, type Resource } from './resource.ts';
import type { Collection } from './revisions.ts';

const eventType = z.enum(['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR']);
const jsonEvent = z.object({ type: eventType, object: z.unknown() });
const failure = message({ message: [3, text], code: [6, requiredInteger] });
const identity = message({
  metadata: [1, message({ name: [1, text], namespace: [3, text], resourceVersion: [6, requiredText] })],
});

export interface WatchEvent {
  readonly type: z.infer<typeof eventType>;
  readonly metadata: ValueOf<typeof identity>['metadata'];
  /** For the resource's `project`. A bookmark has none. */
  readonly object: unknown;
}

/** Throws an ERROR event. With `fields`, the reply may be protobuf. */
export async function readEvents(
  reply: IncomingMessage,
  fields: Resource<Named>['fields'],
  onEvent: (event: WatchEvent) => void,
): Promise<void> {
  const take = (type: WatchEvent['type'], read: (by: typeof fields) => unknown): void => {
    if (type === 'ERROR') {
      const { code, message: words } = failure.parse(read(failure));
      throw new StatusError(code, `Kubernetes ended the watch with ${code}: ${words}`);
    }
    const { metadata } = identity.parse(read(identity));
    if (!metadata.resourceVersion) throw new Error('an event of the watch has no version');
    onEvent({ type, metadata, object: type === 'BOOKMARK' ? undefined : read(fields) });
  };
  if (isProtobuf(reply))
    return readProtobufEvents(chunksOf(reply), (type, body) =>
      take(validate(eventType, type), (by) => by?.decode(body)),
    );

  // Not node:readline, which in newer versions of Node also ends a line at U+2028 in a string.
  let rest = '';
  for await (const chunk of textOf(reply)) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines.filter(Boolean)) {
      const { type, object } = validate(jsonEvent, parseJson(line));
      take(type, () => object);
    }
  }
  if (rest.trim()) throw new Error('the watch broke off in the middle of an event');
}

/**
 * Each form of the objects that the API server's cache still has, oldest first, the last of a deleted one included.
 * The cache has at least the last hundred changes to a kind, and starts empty when the server does.
 */
export async function replay({ client, resource, query }: Collection, onObject: (raw: unknown) => void): Promise<void> {
  for (let resourceVersion: string | undefined = '1'; resourceVersion !== undefined;) {
    try {
      const options = { query: { ...query, watch: 'true', timeoutSeconds: 1, resourceVersion } };
      const reply = await client.open('GET', collectionPath(resource), options);
      return await readEvents(reply, undefined, ({ object }) => onObject(object));
    } catch (error) {
      if (!hasStatus(error, 410)) throw error;
      // Only the refusal says how far back the cache goes.
      const oldest = /too old resource version: \d+ \((\d+)\)/.exec(describeError(error))?.[1];
      resourceVersion = oldest === resourceVersion ? undefined : oldest;
    }
  }
}
