// Reads protobuf's wire format. A list of Pods passes a million fields through here, so both parts are built for speed.
import { compileFunction } from 'node:vm';
import type { Reader } from 'protobufjs/minimal.js';

export const [VARINT, DELIMITED] = [0, 2];

export interface WireType<T> {
  readonly wire: number;
  /** The value of a field that is not there. Go writes zero values in protobuf, and leaves them out of JSON. */
  readonly absent: T;
  readonly required?: boolean;
  readonly repeated?: boolean;
  /** `earlier` is what a repeated field has so far. */
  read(reader: Reader, earlier: T): T;
}

interface Field {
  readonly name: string;
  readonly number: number;
  readonly type: WireType<unknown>;
}

export type MessageReader = (reader: Reader, end: number) => unknown;

/**
 * Gives each message a function of its own, as protobufjs does, since V8 cannot optimise one that serves them all.
 * The code is made of our own field tables alone, and never of what a server sends.
 */
export function compileReader(fields: readonly Field[]): MessageReader {
  const each = (line: (field: Field, index: number) => string): string => fields.map(line).join('\n');
  const fail = (problem: string): string => `throw new Error(${JSON.stringify(problem)});`;
  const code = `
    ${each((_, i) => `const type${i} = types[${i}];`)}
    return (reader, end) => {
      ${each((_, i) => `let value${i} = type${i}.absent, seen${i} = false;`)}
      while (reader.pos < end) {
        const tag = reader.uint32();
        switch (tag >>> 3) {
          ${each(
            ({ name, number, type: { wire, repeated = false } }, i) => `
              case ${number}:
                if ((tag & 7) !== ${wire} || (seen${i} && ${!repeated})) ${fail(`${name} is misshapen`)}
                seen${i} = true;
                value${i} = type${i}.read(reader, value${i});
                break;`,
          )}
          default: skip(reader, tag);
        }
      }
      if (reader.pos !== end) ${fail('a field runs past its message')}
      ${each(({ name, type }, i) => (type.required ? `if (!seen${i}) ${fail(`${name} is missing`)}` : ''))}
      return { ${each(({ name }, i) => `${JSON.stringify(name)}: value${i},`)} };
    };`;
  const link = compileFunction(code, ['types', 'skip']) as (...parts: unknown[]) => MessageReader;
  return link(
    fields.map(({ type }) => type),
    skip,
  );
}

/** Kubernetes has no field 0 and no groups, so either is damage. */
export function skip(reader: Reader, tag: number): void {
  if (tag >>> 3 === 0 || (tag & 7) === 3) throw new Error('a field has no valid tag');
  reader.skipType(tag & 7);
}

/** Its length fits in one byte. */
const LONGEST_SHARED = 127;
/** Only the end of a string is hashed, where names and keys differ. */
const HASHED_BYTES = 10;
const recent = Array.from({ length: 4096 }, () => '');

/** Most short strings come again and again, so the last with the same hash is used again if it is equal. */
export function readString(reader: Reader): string {
  const { buf: bytes, pos } = reader;
  const length = bytes[pos] ?? 0;
  const end = pos + 1 + length;
  if (length > LONGEST_SHARED || end > reader.len) return reader.string();
  let hash = length;
  for (let at = Math.max(pos + 1, end - HASHED_BYTES); at < end; at++) hash = (hash * 31 + (bytes[at] ?? 0)) | 0;
  const slot = hash & (recent.length - 1);
  const known = recent[slot] ?? '';
  let same = known.length === length;
  for (let at = 0; same && at < length; at++) same = known.charCodeAt(at) === bytes[pos + 1 + at];
  if (same) {
    reader.pos = end;
    return known;
  }
  const text = reader.string();
  // The comparison takes a byte for a character.
  if (text.length === length) recent[slot] = text;
  return text;
}
