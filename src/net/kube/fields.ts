// A source states each field that it reads once: its name in JSON, its number in Kubernetes' generated.proto, and its
// type. The TypeScript type, the JSON validator and the protobuf reader all follow, and give equal values.
import protobuf, { type Reader } from 'protobufjs/minimal.js';
import * as z from 'zod';
import { validate } from '../http.ts';
import { optional, stringMap as jsonMap } from './resource.ts';
import { compileReader, DELIMITED, readString, VARINT, type MessageReader, type WireType } from './wire.ts';

export interface Type<T> extends WireType<T> {
  readonly json: z.ZodType<T>;
}

type FieldTable = Readonly<Record<string, readonly [number: number, type: Type<unknown>]>>;
export type ValueOf<T> = T extends Type<infer V> ? V : never;
type FieldValues<F extends FieldTable> = { readonly [Name in keyof F]: ValueOf<F[Name][1]> };

export interface Message<T> extends Type<T> {
  /** Refuses a null too. */
  readonly present: z.ZodType<T>;
  /** Of an object from a list or a watch, in either form. Throws on a malformed one. */
  parse(raw: unknown): T;
  /** Throws on damage. */
  decode(bytes: Uint8Array): Decoded;
}

/** Already of its message's type, so it need not be validated. */
export class Decoded {
  readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }
}

/** The casts hold because each field is filled by the type that it is stated with. */
export function message<const F extends FieldTable>(fields: F): Message<FieldValues<F>> {
  const slots = Object.entries(fields).map(([name, [number, type]]) => ({ name, number, type }));
  const mandatory = slots.filter(({ type }) => type.required);
  const absent = Object.fromEntries(slots.map(({ name, type }) => [name, type.absent]));
  const present = z.object(Object.fromEntries(slots.map(({ name, type }) => [name, type.json]))) as z.ZodType<
    FieldValues<F>
  >;
  const json = mandatory.length > 0 ? present : optional(present, absent as FieldValues<F>);

  let compiled: MessageReader | undefined;
  const readTo = (reader: Reader, end: number): FieldValues<F> =>
    (compiled ??= compileReader(slots))(reader, end) as FieldValues<F>;
  return {
    json,
    present,
    wire: DELIMITED,
    absent: absent as FieldValues<F>,
    required: mandatory.length > 0,
    read: (reader) => readTo(reader, reader.uint32() + reader.pos),
    parse: (raw) => (raw instanceof Decoded ? (raw.value as FieldValues<F>) : validate(present, raw)),
    decode: (bytes) => new Decoded(readTo(protobuf.Reader.create(bytes), bytes.length)),
  };
}

function scalar<T>(json: z.ZodType<T>, absent: T, wire: number, read: (reader: Reader) => T): Type<T> {
  return { json: optional(json, absent), wire, absent, read };
}

export const text = scalar(z.string(), '', DELIMITED, readString);
export const flag = scalar(z.boolean(), false, VARINT, (reader) => reader.bool());
export const integer = scalar(z.number(), 0, VARINT, (reader) => reader.int32());
export const requiredText: Type<string> = { ...text, json: z.string(), required: true };
/** They are good only as long as the reader's are. */
export const requiredBytes: Type<Uint8Array> = {
  ...scalar<Uint8Array>(z.never(), new Uint8Array(), DELIMITED, (reader) => reader.bytes()),
  required: true,
};
export const requiredInteger: Type<number> = { ...integer, json: z.number(), required: true };

/** A message with a required field is required as it is. */
export function required<T>(type: Message<T>): Type<T> {
  return { ...type, json: type.present, required: true };
}

/** For a field whose being there says something, as a pointer's does in Go. */
export function maybe<T>(type: Type<T>): Type<T | undefined> {
  const json = z.union([z.null().transform(() => undefined), type.json]).optional();
  return { ...type, json, absent: undefined, required: false };
}

/** In JSON, what cannot be read is taken to be absent. */
export function lenient<T>(type: Type<T>): Type<T> {
  return { ...type, json: type.json.catch(type.absent) };
}

export function listOf<T>(type: Type<T>): Type<readonly T[]> {
  const absent: readonly T[] = Object.freeze([]);
  return {
    json: optional(z.array(type.json), absent),
    wire: DELIMITED,
    absent,
    repeated: true,
    read(reader, earlier) {
      const items = earlier === absent ? [] : (earlier as T[]);
      items.push(type.read(reader, type.absent));
      return items;
    },
  };
}

export function mapOf<T>(
  type: Type<T>,
  json = optional(z.record(z.string(), type.json), {}),
): Type<Readonly<Record<string, T>>> {
  const absent = Object.freeze({});
  const entry = message({ key: [1, text], value: [2, type] });
  return {
    json,
    wire: DELIMITED,
    absent,
    repeated: true,
    read(reader, earlier) {
      const map: Record<string, T> = earlier === absent ? {} : earlier;
      const { key, value } = entry.read(reader, entry.absent);
      map[key] = value;
      return map;
    },
  };
}

export const stringMap = mapOf(text, jsonMap);

/** For a type that is a message in protobuf, and something plainer in JSON. */
function unwrapped<M, T>(wire: Message<M>, unwrap: (value: M) => T, json: z.ZodType<T>): Type<T> {
  return {
    json,
    wire: DELIMITED,
    absent: unwrap(wire.absent),
    read: (reader) => unwrap(wire.read(reader, wire.absent)),
  };
}

/** For a struct that Go embeds: JSON has its fields in place, and protobuf has it as field 1. */
export function embedded<T>(type: Type<T>): Type<T> {
  return unwrapped(message({ inner: [1, type] }), ({ inner }) => inner, type.json);
}

const seconds = scalar(z.number(), 0, VARINT, (reader) => protobuf.util.LongBits.from(reader.int64()).toNumber());

/** As milliseconds by the wall clock. One that cannot be read is absent. */
export const time: Type<number | undefined> = unwrapped(
  message({ whole: [1, seconds], nanos: [2, integer] }),
  ({ whole, nanos }) => whole * 1000 + Math.floor(nanos / 1e6) || undefined,
  z
    .unknown()
    .optional()
    .transform((value) => (typeof value === 'string' ? Date.parse(value) : Number(value)) || undefined),
);

export const quantity = embedded({ ...text, json: z.coerce.string() });

export const intOrString: Type<number | string> = unwrapped(
  message({ isText: [1, integer], number: [2, integer], name: [3, text] }),
  ({ isText, number, name }) => (isText ? name : number),
  optional(z.union([z.number(), z.string()]), 0),
);

/** Protobuf carries it as JSON text. */
export const jsonObject: Type<unknown> = unwrapped(
  message({ raw: [1, text] }),
  ({ raw }): unknown => (raw ? JSON.parse(raw) : undefined),
  z.unknown().optional(),
);
