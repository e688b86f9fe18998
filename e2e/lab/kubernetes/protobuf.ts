// Kubernetes' protobuf lists, taken apart and put together, for the replies that a real server will not give.
import protobuf from 'protobufjs/minimal.js';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const MAGIC = Buffer.from('k8s\0');

export function head(number: number, length: number): Buffer {
  return Buffer.from(
    protobuf.Writer.create()
      .uint32((number << 3) | 2)
      .uint32(length)
      .finish(),
  );
}

export function field(number: number, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([head(number, body.length), body]);
}

/** All that comes before the items, which take so many bytes with their heads. */
export function listStart(itemBytes: number, resourceVersion = '1'): Buffer {
  const metadata = field(1, field(2, resourceVersion));
  return Buffer.concat([MAGIC, field(1, field(1, 'v1')), head(2, metadata.length + itemBytes), metadata]);
}

export function listOf(fields: readonly Buffer[], resourceVersion?: string): Buffer {
  const body = Buffer.concat(fields);
  return Buffer.concat([listStart(body.length, resourceVersion), body]);
}

function bodiesOf(bytes: Uint8Array, number: number): Buffer[] {
  const [reader, found] = [protobuf.Reader.create(bytes), [] as Buffer[]];
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag >>> 3 === number) found.push(Buffer.from(reader.bytes()));
    else reader.skipType(tag & 7);
  }
  return found;
}

export function itemsIn(reply: Buffer): Buffer[] {
  return bodiesOf(bodiesOf(reply.subarray(MAGIC.length), 2)[0], 2);
}
