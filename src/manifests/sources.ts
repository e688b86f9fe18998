// Leads from a rendered object back to the template or the file that a person would edit.
import { valueAt } from '../util/collections.ts';
import type { RawObject } from './extract.ts';
import { STANDARD_INPUT } from './files.ts';
import type { ParsedObject } from './parse.ts';

const SOURCE = /^# Source: (\S.*)$/;

/** Gives each object of `helm template` output the template that its `# Source:` line names. */
export function withSources(objects: readonly ParsedObject[], text: string): readonly ParsedObject[] {
  if (!text.includes('# Source: ')) return objects;
  let current: { name: string; line: number } | undefined;
  const byLine = text.split('\n').map((line, index) => {
    const name = SOURCE.exec(line)?.[1];
    if (name || line.startsWith('---')) current = name ? { name, line: index + 1 } : undefined;
    return current;
  });
  return objects.map((item) => ({
    ...item,
    locate(mapping, key) {
      const { file, line } = item.locate(mapping, key);
      const source = byLine[line - 1];
      if (!source) return { file, line };
      // Nobody can open standard input at a line.
      const place = file === STANDARD_INPUT ? { file: source.name, line: line - source.line } : { file, line };
      return { ...place, source: source.name };
    },
  }));
}

/** Locates an object in the file that it was rendered from. That need not be valid YAML, so it goes by the text. */
export function relocated(item: ParsedObject, file: () => string, read: (file: string) => string): ParsedObject {
  return { ...item, locate: (_, key) => ({ file: file(), line: lineIn(read(file()), item.object, key) }) };
}

function lineIn(text: string, { kind, fields }: RawObject, key: string | undefined): number {
  const name = String(valueAt(fields, ['metadata', 'name']));
  const documents: { start: number; lines: string[] }[] = [];
  for (const [index, line] of text.split('\n').entries()) {
    if (index === 0 || line.startsWith('---')) documents.push({ start: index, lines: [] });
    documents.at(-1)?.lines.push(line);
  }
  const valueOf = (lines: readonly string[], field: RegExp): string =>
    lines.flatMap((line) => field.exec(line)?.[1] ?? [])[0] ?? '';
  const ofKind = documents.filter(({ lines }) => valueOf(lines, /^kind:\s*["']?(\w+)/) === kind);
  // An overlay may have added a prefix or a suffix, and a template has a directive in the name.
  const fit = ({ lines }: (typeof documents)[number]): number => {
    const written = valueOf(lines, /^\s+name:(.*)/).replaceAll(/\{\{.{0,500}\}\}|["'\s]/g, '');
    return name.includes(written) ? written.length : -1;
  };
  const [{ start, lines } = { start: 0, lines: [] }] = ofKind.toSorted((a, b) => fit(b) - fit(a));
  const hasKey = (line: string): boolean => line.replace(/^[\s"'-]*/, '').split(/["']?\s{0,9}:/)[0] === key;
  const at = [lines.findLastIndex(hasKey), lines.findIndex((line) => /^(apiVersion|kind):/.test(line))];
  return start + 1 + (at.find((index) => index >= 0) ?? 0);
}
