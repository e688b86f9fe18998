// YAML as kubectl reads it. js-yaml is several times faster than the `yaml` package.
import { CORE_SCHEMA, loadAll, Type, YAMLException, type LoadOptions } from 'js-yaml';
import { isRecord } from '../util/collections.ts';

const MAX_DEPTH = 100;
/** How many values aliases and merge keys may add to those that are written out. */
const MAX_EXPANSION = 1_000_000;
/** More would exhaust Node's heap. A Pod as kubectl prints it has a few hundred at most. */
const MAX_MAPPINGS = 5_000_000;
/** A long text that an alias repeats counts as one value for each so many characters. */
const CHARACTERS_PER_VALUE = 64;

const TOO_DEEP = `it nests more than ${MAX_DEPTH} levels deep`;

const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/;
const FALSE = /^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/;

// Kubernetes reads YAML 1.1, where `hostNetwork: yes` is true, but leaves dates as text.
const SCHEMA = CORE_SCHEMA.extend({
  implicit: [
    new Type('tag:yaml.org,2002:bool', {
      kind: 'scalar',
      resolve: (text: string) => TRUE.test(text) || FALSE.test(text),
      construct: (text: string) => TRUE.test(text),
    }),
    new Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text: string) => text === '<<' }),
  ],
  explicit: ['binary', 'timestamp'].map((name) => new Type(`tag:yaml.org,2002:${name}`, { kind: 'scalar' })),
});

/** Its message never quotes the text, which may hold secrets. */
export class YamlError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** The documents of a YAML or JSON text, and where each of their values stands. */
export class YamlText {
  readonly documents: readonly unknown[];
  readonly #text: string;
  readonly #spans = new Map<unknown, readonly [start: number, end: number]>();
  #lineStarts: number[] | undefined;

  constructor(text: string) {
    // Like kubectl, accept files that were joined with their byte order marks, and JSON objects one after another.
    const joined = text.replaceAll(/^\ufeff/gm, '');
    this.#text = /^\s*\{/.test(joined) ? joined.replaceAll(/(\}[ \t]*\n+)\{/g, '$1--- {') : joined;
    this.documents = this.#parse();
    this.#requireBounded();
  }

  /** The line of one of a mapping's keys or, if that is not written there, the line on which the mapping starts. */
  lineOf(mapping: unknown, key?: string): number {
    const escaped = key?.replaceAll(/\W/g, '\\$&');
    return this.lineMatching(mapping, escaped ? new RegExp(`(?<![\\w./-])${escaped}["']?[ \\t]*:`) : /\S/);
  }

  /** The first line of a mapping that matches outside comments, or else the line on which it starts. */
  lineMatching(mapping: unknown, pattern: RegExp): number {
    const [start = 0, end = 0] = this.#spans.get(mapping) ?? [];
    const body = this.#text.slice(start, end).replaceAll(/#(?<!\S#).*/g, (comment) => ' '.repeat(comment.length));
    const found = body.search(pattern);
    return this.#lineAt(start + (found >= 0 ? found : Math.max(body.search(/\S/), 0)));
  }

  /** Aliases share their values, so parsing is cheap however far they expand. Walking the result is not. */
  #requireBounded(): void {
    let left = MAX_EXPANSION + this.#text.length;
    const measure = (value: unknown, depth: number, document: unknown): void => {
      left -= 1 + (typeof value === 'string' ? value.length / CHARACTERS_PER_VALUE : 0);
      if (left < 0) throw new YamlError(this.lineOf(document), 'its aliases expand to more than a million values');
      if (depth > MAX_DEPTH) throw new YamlError(this.lineOf(document), TOO_DEEP);
      if (isRecord(value)) for (const item of Object.values(value)) measure(item, depth + 1, document);
    };
    for (const document of this.documents) measure(document, 0, document);
  }

  #parse(): unknown[] {
    const opened: number[] = [];
    const options: LoadOptions & { maxDepth: number; maxTotalMergeKeys: number } = {
      schema: SCHEMA,
      // A repeated key overrides the earlier one, as in kubectl. Charts often repeat labels.
      json: true,
      maxDepth: MAX_DEPTH,
      maxTotalMergeKeys: MAX_EXPANSION,
      listener: (event, state) => {
        if (event === 'open') return void opened.push(state.position);
        const start = opened.pop() ?? 0;
        // An error names the document, which may be a list.
        const wanted = state.kind === 'mapping' || (state.kind === 'sequence' && opened.length === 0);
        if (wanted && !this.#spans.has(state.result)) this.#spans.set(state.result, [start, state.position]);
        if (this.#spans.size > MAX_MAPPINGS) {
          throw new YamlError(state.line + 1, 'it has more than five million mappings. Split it');
        }
      },
    };
    try {
      return loadAll(this.#text, null, options);
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      throw new YamlError(error.mark.line + 1, explain(error.reason));
    }
  }

  #lineAt(position: number): number {
    const starts = (this.#lineStarts ??= Array.from(this.#text.matchAll(/\n/g), ({ index }) => index + 1));
    let [low, high] = [0, starts.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((starts[middle] ?? 0) <= position) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  }
}

function explain(reason: string): string {
  if (reason.startsWith('nesting exceeded')) return TOO_DEEP;
  if (reason.startsWith('merge keys exceeded')) return 'its merge keys expand to more than a million values';
  // An unquoted secret that starts with * or ! is read as an alias or a tag, and the parser would quote it.
  if (reason.startsWith('unidentified alias'))
    return 'invalid YAML: unidentified alias. Quote a value that starts with *';
  if (/\btag\b/.test(reason)) return 'invalid YAML: unknown or misused tag. Quote a value that starts with !';
  return `invalid YAML: ${reason}`;
}
