// Kubernetes' protobuf replies: four magic bytes, then an envelope whose field 2 holds the object or the list.
import type { IncomingMessage } from 'node:http';
import protobuf, { type Reader } from 'protobufjs/minimal.js';
import { describeError } from '../../util/errors.ts';
import { message, requiredBytes, requiredText, text } from './fields.ts';
import { DELIMITED, skip } from './wire.ts';
import type { Named } from '../../util/store.ts';
import type { Resource } from './resource.ts';

type ItemDecoder = NonNullable<Resource<Named>['fields']>;

const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** The header that asks for protobuf where the resource can be read from it. */
export function accepting({ fields, metadataOnly }: Pick<Resource<Named>, 'fields' | 'metadataOnly'>): {
  accept?: string;
} {
  const form = metadataOnly ? ';as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' : '';
  return fields ? { accept: `${PROTOBUF}${form}, application/json` } : {};
}

export function isProtobuf({ headers }: IncomingMessage): boolean {
  return headers['content-type']?.startsWith(PROTOBUF) ?? false;
}

const MAGIC = Buffer.from('k8s\0');
const [BODY, ENCODING] = [2, 3];
const [METADATA, ITEM] = [1, 2];
/** A tag, and a length or a number. */
const HEAD_BYTES = 20;
const LENGTH_BYTES = 4;
/** Far more than etcd stores. */
const MAX_FIELD_BYTES = 64 * 1024 * 1024;

const listMetadata = message({ resourceVersion: [2, requiredText], continue: [3, text] });
const anyObject = message({ metadata: [1, message({ name: [1, requiredText], uid: [5, requiredText] })] });
const frame = message({ type: [1, requiredText], object: [2, message({ raw: [1, requiredBytes] })] });
const envelope = message({ body: [BODY, requiredBytes] });
const failure = message({ status: [BODY, message({ message: [3, text] })] });

export interface ListPosition {
  readonly resourceVersion: string;
  readonly continue?: string;
}

/** The message of the Status in an error reply. Throws if it is none. */
export function failureIn(body: Buffer): string {
  return failure.parse(failure.decode(body.subarray(MAGIC.length))).status.message;
}

/** Holds one item at a time. The envelope gives the list's length, so it resolves only if all of that has come. */
export async function readProtobufList(
  chunks: AsyncIterable<Buffer>,
  item: ItemDecoder,
  onItem: (decoded: unknown) => void,
): Promise<ListPosition> {
  const input = new StreamWindow(chunks[Symbol.asyncIterator]());
  await input.fill(MAGIC.length);
  if (!input.take(MAGIC.length).equals(MAGIC)) throw damaged('it does not start as Kubernetes protobuf does');
  let position: ListPosition | undefined;
  while (await input.fill(HEAD_BYTES)) {
    const { number, length } = input.head();
    if (number === BODY && !position) position = await readItems(input, input.offset + length, item, onItem);
    else if (number === BODY || (number === ENCODING && length > 0)) throw damaged('it is not one plain list');
    else await input.body(length);
  }
  if (!position) throw damaged('it has no list');
  return position;
}

/** The events of a watch, each of which comes after its length. An event's object is the body of a reply of its own. */
export async function readProtobufEvents(
  chunks: AsyncIterable<Buffer>,
  onEvent: (type: string, body: Uint8Array) => void,
): Promise<void> {
  const input = new StreamWindow(chunks[Symbol.asyncIterator]());
  try {
    while (await input.fill(LENGTH_BYTES)) {
      const bytes = await input.body(input.take(LENGTH_BYTES).readUInt32BE());
      const { type, object } = frame.parse(intact(() => frame.decode(bytes)));
      onEvent(type, envelope.parse(intact(() => envelope.decode(object.raw.subarray(MAGIC.length)))).body);
    }
  } finally {
    await input.close();
  }
}

async function readItems(
  input: StreamWindow,
  end: number,
  item: ItemDecoder,
  onItem: (decoded: unknown) => void,
): Promise<ListPosition> {
  let position: ListPosition | undefined;
  while (input.offset < end) {
    if (input.size < HEAD_BYTES) await input.fill(HEAD_BYTES);
    const { number, length } = input.head();
    if (input.offset + length > end) throw damaged('an item runs past its list');
    const bytes = input.size < length ? await input.body(length) : input.take(length);
    if (number === ITEM) onItem(intact(() => item.decode(bytes)));
    else if (number === METADATA && !position) position = listMetadata.parse(intact(() => listMetadata.decode(bytes)));
    // To skip an item whose tag is damaged would make the list short.
    else if (number === METADATA || isObject(bytes)) throw damaged('an item has the wrong tag');
  }
  if (!position) throw damaged('it has no version');
  return position;
}

function isObject(bytes: Buffer): boolean {
  try {
    return Boolean(anyObject.decode(bytes));
  } catch {
    return false;
  }
}

function intact<T>(decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    // A parser's own words can quote the object.
    throw damaged(error instanceof SyntaxError ? 'a field is not JSON' : describeError(error));
  }
}

function damaged(cause: string): Error {
  return new Error(`the list is cut short or damaged: ${cause}`);
}

/** The part of a stream that has come and is still to be read, in one buffer that is reused. */
class StreamWindow {
  /** Of the next byte, in the stream. */
  offset = 0;
  readonly #chunks: AsyncIterator<Buffer>;
  #buffer = Buffer.alloc(0);
  #start = 0;
  #end = 0;

  constructor(chunks: AsyncIterator<Buffer>) {
    this.#chunks = chunks;
  }

  get size(): number {
    return this.#end - this.#start;
  }

  /** Waits for so many bytes, or for the end. False if none are left. */
  async fill(wanted: number): Promise<boolean> {
    while (this.size < wanted) {
      const next = await this.#chunks.next();
      if (next.done) break;
      const { size } = this;
      if (this.#end + next.value.length > this.#buffer.length) {
        const needed = 2 * (size + next.value.length);
        const target = needed > this.#buffer.length ? Buffer.alloc(needed) : this.#buffer;
        this.#buffer.copy(target, 0, this.#start, this.#end);
        [this.#buffer, this.#start, this.#end] = [target, 0, size];
      }
      this.#end += next.value.copy(this.#buffer, this.#end);
    }
    return this.size > 0;
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }

  /** Good until the next `fill`. */
  take(length: number): Buffer {
    if (length > this.size) throw damaged('it ends early');
    this.offset += length;
    return this.#buffer.subarray(this.#start, (this.#start += length));
  }

  async body(length: number): Promise<Buffer> {
    if (length > MAX_FIELD_BYTES) throw damaged('a field is larger than 64 MiB');
    await this.fill(length);
    return this.take(length);
  }

  /** Reads a field up to its body. One that is a number has none. */
  head(): { number: number; length: number } {
    const reader: Reader = protobuf.Reader.create(this.#buffer.subarray(this.#start, this.#end));
    return intact(() => {
      const tag = reader.uint32();
      const [number, isDelimited] = [tag >>> 3, (tag & 7) === DELIMITED];
      if (number === 0 || (number <= ITEM && !isDelimited)) throw new Error('a field has no valid tag');
      if (!isDelimited) skip(reader, tag);
      const length = isDelimited ? reader.uint32() : 0;
      this.take(reader.pos);
      return { number, length };
    });
  }
}
