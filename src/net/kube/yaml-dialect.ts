// Where kubectl's YAML, which is Go's reading of YAML 1.1, differs from js-yaml's.
import { CORE_SCHEMA, Type } from 'js-yaml';

const TRUE = 'y Y yes Yes YES on On ON true True TRUE'.split(' ');
const FALSE = 'n N no No NO off Off OFF false False FALSE'.split(' ');
const BOOLEANS: ReadonlySet<string> = new Set([...TRUE, ...FALSE]);
const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;

/** Underscores count for nothing, and a leading zero means octal. */
function numberIn(text: string | null): number | undefined {
  // Every key and value comes by here, and signs, the point and digits all sort before the colon.
  if (!text || text.charAt(0) >= ':' || !/^[-+.\d]/.test(text)) return undefined;
  const plain = text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits) return Number(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1 : 1);
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

const named = (name: string): string => `tag:yaml.org,2002:${name}`;

export const SCHEMA = CORE_SCHEMA.extend({
  implicit: [
    new Type(named('bool'), {
      kind: 'scalar',
      resolve: (text: string | null) => text !== null && text.length <= 5 && BOOLEANS.has(text),
      construct: (text: string) => TRUE.includes(text),
    }),
    ...['int', 'float'].map(
      (name) =>
        new Type(named(name), {
          kind: 'scalar',
          resolve: (text: string) => numberIn(text) !== undefined,
          construct: numberIn,
        }),
    ),
    new Type(named('merge'), { kind: 'scalar', resolve: (text: string) => text === '<<' }),
  ],
  // Any other tag is passed over, and a date stays text.
  explicit: (['scalar', 'sequence', 'mapping'] as const).map(
    (kind) => new Type('', { kind, multi: true, construct: (value: unknown) => value ?? '' }),
  ),
});

/** Takes files that were joined with their byte order marks, `---#`, and JSON objects one after another. No line moves. */
export function asStream(text: string): string {
  const joined = text.replaceAll(/^\ufeff/gm, '').replaceAll(/^---#/gm, '--- #');
  if (!/^\s*\{\s*"/.test(joined) || !/\}\s*\{/.test(joined)) return joined;
  const listed = joined.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"?|\}(?=\s*\{)/g, (token) => (token === '}' ? '},' : token));
  return listed === joined ? joined : `[${listed}]`;
}

/** Go takes \' in double quotes. This puts an escape that js-yaml takes in its place, and changes no scalar's extent. */
export function markQuotes(text: string): string {
  return text.replaceAll(/\\[^]/g, (escape) => (escape === "\\'" ? "\\0\ue000'" : escape));
}

/** Outside double quotes the mark was not read as an escape, and the backslash was text. */
export function unmarkQuotes(scalar: string): string {
  return scalar.replaceAll('\0\ue000', '').replaceAll('\\0\ue000', '\\');
}
