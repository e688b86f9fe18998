// --consul-values: the files that Helm would be given for Consul's chart.
import type { ChartValues } from '../../../consul-k8s/values.ts';
import type { Location } from '../../../manifests/parse.ts';
import { YamlError, YamlText } from '../../../net/kube/yaml.ts';
import { isRecord, valueAt } from '../../../util/collections.ts';
import { UserError } from '../../../util/errors.ts';
import { readSetting } from '../../../util/files.ts';
import { printable } from '../../../util/text.ts';

const SECTIONS =
  /^(global|server|client|connectInject|controller|dns|ui|syncCatalog|externalServers|\w+Gateways?|(full)?nameOverride)$/;

export interface ValuesFiles {
  readonly values: ChartValues;
  /** Where a value is set or, if it is not, where it could be. */
  readonly locate: (path: string) => Location | undefined;
}

interface Layer {
  readonly file: string;
  readonly yaml: YamlText;
  readonly root: unknown;
}

/** As in Helm, a later file wins, and null unsets a value. */
export function readValues(files: readonly string[]): ValuesFiles {
  const layers = files.flatMap(layersIn).toReversed();
  const setting = (keys: readonly string[]): Layer | undefined =>
    layers.find(({ root }) => valueAt(root, keys) !== undefined);
  return {
    values: (path) => valueAt(setting(path.split('.'))?.root, path.split('.')) ?? undefined,
    locate(path) {
      const keys = path.split('.');
      while (keys.length > 0 && !setting(keys)) keys.pop();
      const layer = setting(keys);
      const key = keys.pop();
      return layer && { file: layer.file, line: layer.yaml.lineOf(valueAt(layer.root, keys), key) };
    },
  };
}

function layersIn(file: string): Layer[] {
  const fail = (line: number, cause: string): UserError => new UserError(printable(`${file}:${line}: ${cause}.`));
  let yaml: YamlText;
  try {
    yaml = new YamlText(readSetting('--consul-values', file));
  } catch (error) {
    throw error instanceof YamlError ? fail(error.line, error.message) : error;
  }
  const documents = yaml.documents.map((document) => document ?? {});
  return documents.flatMap((document) => {
    // An umbrella chart keeps them under the name of its dependency, and shares only global with it.
    const own = valueAt(document, ['consul']);
    const roots = isRecord(own) ? [own, { global: valueAt(document, ['global']) }] : [document];
    // `helm get values` starts with a heading, and prints null for none.
    const keys = Object.keys(roots[0] ?? {}).filter((key) => !/ VALUES$/.test(key));
    if (!isRecord(document) || (keys.length > 0 && !keys.some((key) => SECTIONS.test(key))))
      throw fail(1, "these are not values of Consul's chart. Give what `helm get values RELEASE -o yaml` prints");
    return roots.map((root) => ({ file, yaml, root }));
  });
}
