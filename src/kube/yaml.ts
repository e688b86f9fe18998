// YAML as kubectl reads it. js-yaml is several times faster than the `yaml` package, and is in the bundle anyway.
import { CORE_SCHEMA, loadAll, Type, YAMLException, type LoadOptions } from 'js-yaml';
import { isRecord } from '../mesh/collections.ts';

const MAX_DEPTH = 100;
/** How many values aliases and merge keys may add to those that are written out. */
const MAX_EXPANSION = 1_000_000;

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
    let left = MAX_EXPANSION + text.length;
    const measure = (value: unknown, depth: number, document: unknown): void => {
      if (--left < 0) throw new YamlError(this.lineOf(document), 'its aliases expand to more than a million values');
      if (depth > MAX_DEPTH) throw new YamlError(this.lineOf(document), `it nests more than ${MAX_DEPTH} levels deep`);
      if (isRecord(value)) for (const key in value) measure(value[key], depth + 1, document);
    };
    for (const document of this.documents) measure(document, 0, document);
  }

  /** The line on which a mapping starts or, if it is there, on which `needle` first stands within it, outside comments. */
  lineOf(value: unknown, needle?: string): number {
    const [start = 0, end = 0] = this.#spans.get(value) ?? [];
    const body = this.#text.slice(start, end).replaceAll(/(?<=^|\s)#.*/g, (comment) => ' '.repeat(comment.length));
    const found = needle === undefined ? -1 : body.indexOf(needle);
    return this.#lineAt(start + (found >= 0 ? found : Math.max(body.search(/\S/), 0)));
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
        const start = event === 'open' ? undefined : opened.pop();
        if (start === undefined) opened.push(state.position);
        else if (state.kind === 'mapping' && !this.#spans.has(state.result))
          this.#spans.set(state.result, [start, state.position]);
      },
    };
    try {
      return loadAll(this.#text, null, options);
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      const reason = error.reason
        .replace(/^nesting exceeded.*/, `it nests more than ${MAX_DEPTH} levels deep`)
        .replace(/^merge keys exceeded.*/, 'its merge keys expand to more than a million values')
        // An unquoted secret that starts with * or ! is read as an alias or a tag.
        .replace(/^(unidentified alias|unknown tag|undeclared tag handle) .*/s, '$1');
      throw new YamlError(error.mark.line + 1, `invalid YAML: ${reason}`);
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
