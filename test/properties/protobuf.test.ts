// The list reader, on replies that are split, extended, cut and damaged at random.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { field, listOf } from '../../e2e/lab/kubernetes/protobuf.ts';
import { podFields } from '../../src/sources/kubernetes/pods/fields.ts';
import { message, listOf as repeated, text } from '../../src/net/kube/fields.ts';
import { readProtobufEvents, readProtobufList } from '../../src/net/kube/protobuf.ts';
import { holds } from './run.ts';

/** A number, four bytes, eight bytes and a string, under numbers that we do not read. */
const UNKNOWN = Buffer.concat([
  Buffer.from([0xf8, 0x06, 0x96, 1, 0xfd, 0x06, 1, 2, 3, 4, 0xf9, 0x06, 1, 2, 3, 4, 5, 6, 7, 8]),
  field(112, 'new'),
]);

function podNamed(name: string, extra = Buffer.alloc(0)) {
  const metadata = field(
    1,
    field(1, name),
    extra,
    field(3, 'shop'),
    field(5, `uid-${name}`),
    field(11, field(1, 'app'), field(2, name), extra),
  );
  return field(2, metadata, extra, field(2, field(2, field(1, 'app'), extra), field(10, 'node')));
}

async function* chunksOf(reply: Buffer, size: number) {
  for (let at = 0; at < reply.length; at += size) yield reply.subarray(at, at + size);
}

async function namesIn(reply: Buffer, chunkSize: number) {
  const names = [];
  await readProtobufList(chunksOf(reply, chunkSize), podFields, (item) =>
    names.push(podFields.parse(item).metadata.name),
  );
  return names;
}

const names = fc.array(fc.oneof(fc.string({ unit: 'grapheme', minLength: 1 }), fc.constant('long'.repeat(100))), {
  maxLength: 5,
});
const chunkSize = fc.integer({ min: 1, max: 700 });

test('a list is the same however it is split, and whatever fields are added', () =>
  holds(fc.tuple(names, chunkSize), { runs: 200, reaching: ['empty', 'several'] }, async ([wanted, size], reach) => {
    reach(wanted.length === 0 ? 'empty' : 'several');
    const extended = listOf([UNKNOWN, ...wanted.flatMap((name) => [podNamed(name, UNKNOWN), UNKNOWN])]);
    expect(await namesIn(Buffer.concat([extended, UNKNOWN]), size)).toEqual(wanted);
  }));

const REPLY = listOf(['a', 'b', 'c'].map((name) => podNamed(name)));

test('a list that is cut anywhere fails', async () => {
  for (let length = 0; length < REPLY.length; length++)
    await expect(namesIn(REPLY.subarray(0, length), 7)).rejects.toThrow('cut short or damaged');
});

/** Damage to a string cannot be seen, so the list may be whole. It is never short. */
async function outcomeOf(reply: Buffer, size: number) {
  const read = await namesIn(reply, size).catch((error) => {
    expect(error.message).toContain('cut short or damaged');
  });
  if (read) expect(read).toHaveLength(3);
  return read ? 'whole' : 'failed';
}

test('no one changed bit makes it short', async () => {
  for (let bit = 0; bit < REPLY.length * 8; bit++) {
    const damaged = Buffer.from(REPLY);
    damaged[bit >> 3] ^= 1 << (bit & 7);
    await outcomeOf(damaged, 64);
  }
});

test('no bytes that are changed, added or dropped make it short', () => {
  const edit = fc.tuple(fc.nat(REPLY.length), fc.nat(3), fc.uint8Array({ maxLength: 3 }));
  return holds(
    fc.tuple(edit, chunkSize),
    { runs: 3000, reaching: ['whole', 'failed'] },
    async ([[at, dropped, added], size], reach) => {
      reach(await outcomeOf(Buffer.concat([REPLY.subarray(0, at), added, REPLY.subarray(at + dropped)]), size));
    },
  );
});

/** These end alike, and so compete for one place among the shared strings. The last two are not UTF-8. */
const ALIKE = [Buffer.from('a-'), Buffer.from('b-'), Buffer.from('é'), Buffer.from([0xe9]), Buffer.from([0xe9, 45])];
const texts = fc.array(
  fc.oneof(
    fc.constantFrom(...ALIKE).map((start) => Buffer.concat([start, Buffer.from('the-same-ending')])),
    fc.uint8Array({ maxLength: 140, size: 'max' }).map((bytes) => Buffer.from(bytes)),
  ),
  { minLength: 2, maxLength: 20 },
);

test('a string is never taken for another that was read before it', () =>
  holds(texts, { runs: 200, reaching: ['again'] }, (all, reach) => {
    const wanted = all.map((bytes) => bytes.toString());
    if (new Set(wanted).size < wanted.length) reach('again');
    const words = message({ all: [1, repeated(text)] });
    expect(words.parse(words.decode(Buffer.concat(all.map((bytes) => field(1, bytes))))).all).toEqual(wanted);
  }));

function frameOf(type: string, body: string) {
  const event = Buffer.concat([field(1, type), field(2, field(1, 'k8s\0', field(1, field(1, 'v1')), field(2, body)))]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}

test('a watch gives its whole events however it is split, and fails if it ends inside one', async () => {
  const frames = [frameOf('ADDED', 'one'), frameOf('DELETED', 'two')];
  const reply = Buffer.concat(frames);
  for (let length = 0; length <= reply.length; length++) {
    const seen = [];
    const take = (type, body) => seen.push(`${type} ${Buffer.from(body).toString()}`);
    const ended = await readProtobufEvents(chunksOf(reply.subarray(0, length), 1 + (length % 9)), take).then(
      () => true,
      () => false,
    );
    expect(ended).toBe([0, frames[0].length, reply.length].includes(length));
    expect(seen).toEqual(
      ['ADDED one', 'DELETED two'].slice(0, Number(length >= frames[0].length) + Number(length === reply.length)),
    );
  }
});

test('nor is text in Latin-1 taken for the same text in UTF-8', () => {
  const word = message({ text: [1, text] });
  const read = (bytes: Buffer) => word.parse(word.decode(field(1, bytes))).text;
  // Among so many words, a few hash alike in both encodings.
  const words = Array.from({ length: 128 * 128 }, (_, index) =>
    String.fromCharCode(128 + (index >> 7), 128 + (index % 128), 0xe9),
  );
  const mistaken = words.filter((each) => read(Buffer.from(each)) === read(Buffer.from(each, 'latin1')));
  expect(mistaken).toEqual([]);
});
