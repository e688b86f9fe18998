// YAML as kubectl reads it. js-yaml is several times faster than the `yaml` package.
import { loadAll, YAMLException, type LoadOptions } from 'js-yaml';
import { isRecord } from '../../util/collections.ts';
import { asStream, markQuotes, SCHEMA, unmarkQuotes } from './yaml-dialect.ts';

const MAX_DEPTH = 100;
/** How many values aliases and merge keys may add to those that are written out. */
const MAX_EXPANSION = 1_000_000;
/** More would exhaust Node's heap. A Pod as kubectl prints it has a few hundred at most. */
const MAX_COLLECTIONS = 5_000_000;
/** A long text that an alias repeats counts as one value for each so many characters. */
const CHARACTERS_PER_VALUE = 64;

const NO_BREAK = '\u00a0';
const HAS_NO_BREAK =
  'it has a no-break space, U+00A0, as text copied from a web page can. Replace it with a plain space';
const NOT_UTF8 = 'it is UTF-32, UTF-16 with no byte order mark, or not text. Save it as UTF-8';
const TOO_DEEP = `it nests more than ${MAX_DEPTH} levels deep`;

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
  #text: string;
  readonly #spans = new Map<unknown, readonly [start: number, end: number]>();
  #lineStarts: number[] | undefined;

  constructor(text: string) {
    this.#text = asStream(text);
    this.#requireFewCollections();
    this.documents = this.#parse();
    // Without aliases, no value is reached twice.
    if (this.#text.includes('*')) this.#requireBounded();
    if (this.#text.includes(NO_BREAK)) this.#requireRealIndents();
  }

  /** The first mapping to end that has this key. */
  mappingWith(key: string): unknown {
    for (const mapping of this.#spans.keys()) if (isRecord(mapping) && Object.hasOwn(mapping, key)) return mapping;
    return undefined;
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

  /** By the text alone, since parsing that far would take a gigabyte. */
  #requireFewCollections(): void {
    if (this.#text.length < 2 * MAX_COLLECTIONS) return;
    const starts = /[[{]|: {0,9}(&\S{1,99})?\r?$|(?<!\S)(-|---|\?)(?=\s)/gm;
    for (let seen = 1; starts.test(this.#text); seen++) {
      if (seen > MAX_COLLECTIONS) throw new YamlError(1, 'it has more than five million mappings and lists. Split it');
    }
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

  /** YAML takes a no-break space for the start of a key. */
  #requireRealIndents(): void {
    for (const mapping of this.#spans.keys()) {
      if (isRecord(mapping) && Object.keys(mapping).some((key) => key.startsWith(NO_BREAK)))
        throw new YamlError(this.lineMatching(mapping, /\u00a0/), HAS_NO_BREAK);
    }
  }

  #parse(marked = false): unknown[] {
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
        if (marked && typeof state.result === 'string') state.result = unmarkQuotes(state.result);
        // An error names the document, which may be a list.
        const wanted = state.kind === 'mapping' || (state.kind === 'sequence' && opened.length === 0);
        if (wanted && !this.#spans.has(state.result)) this.#spans.set(state.result, [start, state.position]);
      },
    };
    try {
      return loadAll(this.#text, null, options);
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      if (marked || error.reason !== 'unknown escape sequence') throw this.#refusal(error);
      this.#text = markQuotes(this.#text);
      this.#spans.clear();
      return this.#parse(true);
    }
  }

  /** A character that does not show is the likeliest cause, wherever the parser then stumbles. */
  #refusal({ reason, mark }: YAMLException): YamlError {
    if (this.#text.includes('\0')) return new YamlError(1, NOT_UTF8);
    const escape = this.#text.indexOf('\u001b');
    const colours = "it has an escape character, as in a terminal's colour codes. Save it without colours";
    if (escape >= 0) return new YamlError(this.#lineAt(escape), colours);
    const noBreak = this.#text.search(/(?<=^ {0,200}|[:-])\u00a0/m);
    if (noBreak >= 0 && this.#lineAt(noBreak) <= mark.line + 1)
      return new YamlError(this.#lineAt(noBreak), HAS_NO_BREAK);
    return new YamlError(mark.line + 1, explain(reason));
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

/** Undefined for a text that is not YAML. */
export function documentsIn(text: string): readonly unknown[] | undefined {
  try {
    return new YamlText(text).documents;
  } catch (error) {
    if (error instanceof YamlError) return undefined;
    throw error;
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
