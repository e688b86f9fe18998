import type { Doubt } from '../doubt.ts';
import type { ParsedObject } from '../parse.ts';

/** How to render one chart with one set of values, or one kustomization. */
export interface Recipe {
  /** For the middle of a sentence. */
  readonly name: string;
  readonly folder: string;
  /** The file that tells it from the others there. */
  readonly file: string;
  readonly tool: 'helm' | 'kubectl';
  readonly args: readonly string[];
  /** What is left out, since it would take the network or a plugin. `patches` if that could also change the rest. */
  readonly omission?: { readonly what: string; readonly patches: boolean };
  readonly doubt?: Doubt;
  /** The chart or kustomization, whatever it is rendered with. */
  readonly whole: string;
  /** Of the objects that name none. */
  readonly namespace?: string;
  /** Its templates, to tell what it may hold if it cannot be rendered. */
  readonly templates?: () => string;
  /** The file that a rendered object came from. */
  readonly sourceOf: (item: ParsedObject) => string;
  /** The manifests to go by if it cannot be rendered. */
  readonly files: readonly string[];
}
