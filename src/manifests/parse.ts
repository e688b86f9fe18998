import { YamlError, YamlText } from '../kube/yaml.ts';
import { objectsIn, type RawObject } from './extract.ts';
import type { ManifestFile } from './files.ts';
import { directiveBehind, directiveIn, UNRENDERED } from './unrendered.ts';

export interface Location {
  readonly file: string;
  readonly line: number;
}

export interface ParsedObject {
  readonly object: RawObject;
  /** Where one of its mappings starts, or where a key of that mapping stands. */
  readonly locate: (mapping: unknown, key?: string) => Location;
}

/** The objects in one file, or why it cannot be read. */
export function parseManifestFile(source: ManifestFile): ParsedObject[] | { problem: string } {
  const { file } = source;
  if ('problem' in source) return { problem: `${file}: ${source.problem}` };
  const { text, incidental } = source;
  if (incidental && !looksLikeManifest(text)) return [];
  try {
    const yaml = new YamlText(text);
    const objects = objectsIn(yaml.documents);
    const directive = text.includes('{{') ? directiveIn(yaml, objects) : undefined;
    if (directive) return { problem: `${file}:${directive}: ${UNRENDERED}` };
    const locate: ParsedObject['locate'] = (mapping, key) => ({ file, line: yaml.lineOf(mapping, key) });
    return objects.map((object) => ({ object, locate }));
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    const directive = directiveBehind(text, error.line);
    return { problem: directive ? `${file}:${directive}: ${UNRENDERED}` : `${file}:${error.line}: ${error.message}` };
  }
}

/** Two of the three keys are enough, so that a manifest that lacks one is reported and not passed over. */
function looksLikeManifest(text: string): boolean {
  return (
    [/\bapiVersion["']?\s*:/, /\bkind["']?\s*:/, /\bmetadata["']?\s*:/].filter((key) => key.test(text)).length >= 2
  );
}
