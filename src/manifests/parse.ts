import { YamlError, YamlText } from '../net/kube/yaml.ts';
import type { Doubt } from './doubt.ts';
import { objectsIn, type RawObject } from './extract.ts';
import type { ManifestFile } from './files.ts';
import { PLACEHOLDER, standInFor } from './placeholders.ts';
import { directiveBehind, directiveIn, UNRENDERED } from './unrendered.ts';

export interface Location {
  readonly file: string;
  readonly line: number;
  /** The template that rendered output names for it. */
  readonly source?: string;
}

export interface ParsedObject {
  readonly object: RawObject;
  /** Where one of its mappings starts, or where a key of that mapping stands. */
  readonly locate: (mapping: unknown, key?: string) => Location;
  readonly doubts: readonly Doubt[];
  /** Its file was found in a folder, and is input for some program. So a mistake in it may be gone when it is applied. */
  readonly templated?: boolean;
}

export interface Parsed {
  readonly objects: readonly ParsedObject[];
  /** Why the file cannot be read, with its name and line. */
  readonly problem?: string;
  readonly templated?: boolean;
}

/** Of Go, Jinja, ERB, Terraform, ytt and the shell. */
const TEMPLATING = /\{\{|\{%|<%|%\{|#@|\$\{/;
const NOTHING: Parsed = { objects: [] };

/** `incidental` is a file that was found in a folder. */
export function parseManifestFile(source: ManifestFile, incidental = false): Parsed {
  const { file } = source;
  if ('problem' in source) return { ...NOTHING, problem: `${file}: ${source.problem}` };
  const { text } = source;
  if (incidental && !hasKeys(text, ANYWHERE)) return NOTHING;
  const templated = incidental && TEMPLATING.test(text);
  const refusal = (line: number, cause: string): Parsed =>
    // A playbook or a pipeline may hold manifests, deep inside.
    incidental && !isMeantAsManifest(text) && !text.includes('\0')
      ? NOTHING
      : { ...NOTHING, problem: `${file}:${line}: ${cause}`, templated };
  try {
    const yaml = new YamlText(text);
    const found = objectsIn(yaml.documents);
    const directive = text.includes('{{') ? directiveIn(yaml, found) : undefined;
    if (directive) return refusal(directive, UNRENDERED);
    const locate: ParsedObject['locate'] = (mapping, key) => ({ file, line: yaml.lineOf(mapping, key) });
    const hasPlaceholders = PLACEHOLDER.test(text);
    const objects = found.map((object) => ({
      object,
      locate,
      templated,
      doubts: hasPlaceholders ? standInFor(object) : [],
    }));
    return { objects };
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    const directive = directiveBehind(text, error.line);
    return directive ? refusal(directive, UNRENDERED) : refusal(error.line, error.message);
  }
}

/** A cloud's templates have these keys too, with a date for a version. */
function isMeantAsManifest(text: string): boolean {
  const isJson = /^\s*[[{]\s*["{]/.test(text);
  return isJson ? !/"apiVersion"\s*:\s*"\d{4}-/.test(text) : hasKeys(text, OUTERMOST);
}

const KEYS = ['apiVersion', 'kind', 'metadata'];
const ANYWHERE = KEYS.map((key) => new RegExp(`${key}["']?\\s*:`));
const OUTERMOST = KEYS.map((key) => new RegExp(`^["']?${key}["' ]*:`, 'm'));

/** Two of the three are enough, so that a manifest that lacks one is reported and not passed over. */
function hasKeys(text: string, keys: readonly RegExp[]): boolean {
  // The parser refuses a manifest with NULs between its letters, or with colour codes between a key and its colon.
  const letters = text.replaceAll('\0', '');
  return keys.filter((key) => key.test(letters)).length >= 2 || (text.includes('\x1b[') && text.includes('apiVersion'));
}
