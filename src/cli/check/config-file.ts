// .meshhealth.yaml: a repository's own defaults for the flags of `check`.
import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import type { Command, Option } from 'commander';
import { YamlError, YamlText } from '../../net/kube/yaml.ts';
import { isRecord } from '../../util/collections.ts';
import { describeError, UserError } from '../../util/errors.ts';
import { readSetting } from '../../util/files.ts';
import { nearest, printable, quoted } from '../../util/text.ts';

export const CONFIG_FILE = '.meshhealth.yaml';

const PATHS = ['filename', 'baseline', 'kubeconfig', 'consul-values'];
const LISTS = ['filename', 'exclude', 'namespace', 'consul-values'];

/** These run a program, send a token or write a file, which a repository that was merely cloned must not choose. */
function takesConsent(flag: string, value: string): boolean {
  return (
    /^(kubeconfig|update-baseline|consul-token-secret)$/.test(flag) || (flag === 'consul-address' && value !== 'auto')
  );
}

/** Sets what the command line has not. `applies` says which options the kind of check at hand reads. */
export function applyConfigFile(command: Command, applies: (name: string, onFiles: boolean) => boolean): void {
  const { config, filename = [] } = command.opts<{ config?: string; filename?: string[] }>();
  const file = config ?? ['.', ...filename].map(configIn).find(Boolean);
  if (file === undefined) return;
  const entries = entriesIn(file, command.options);
  const isGiven = (name: string): boolean => command.getOptionValueSource(name) === 'cli';
  const live = command.options.some(
    (option) => isGiven(option.attributeName()) && !applies(option.attributeName(), true),
  );
  const onFiles = filename.length > 0 || (!live && entries.some(({ option }) => option.name() === 'filename'));
  for (const { option, texts, fail } of entries) {
    const [name, flag] = [option.attributeName(), option.name()];
    if (!applies(name, onFiles) || (isGiven(name) && flag !== 'exclude')) continue;
    let value: unknown = flag === 'exclude' ? command.getOptionValue(name) : undefined;
    for (const text of texts) {
      if (config === undefined && takesConsent(flag, text))
        throw fail(`${flag} counts only in a file that you name. Add --config ${quoted(file)} if you trust it`);
      try {
        value = parsed(option, PATHS.includes(flag) && !isAbsolute(text) ? join(dirname(file), text) : text, value);
      } catch (error) {
        throw fail(`${flag} cannot be ${quoted(text)}. ${describeError(error).replace(/\.$/, '')}`);
      }
    }
    command.setOptionValueWithSource(name, value, 'config');
  }
}

function configIn(folder: string): string | undefined {
  const [file, other] = [CONFIG_FILE, '.meshhealth.yml']
    .map((name) => join(folder, name))
    .filter((path) => existsSync(path));
  if (file && other) throw new UserError(`there are both ${quoted(file)} and ${quoted(other)}. Remove one.`);
  return file;
}

interface ConfigOption {
  readonly option: Option;
  readonly texts: readonly string[];
  readonly fail: (cause: string) => UserError;
}

function entriesIn(file: string, options: readonly Option[]): ConfigOption[] {
  const failAt = (line: number, cause: string): UserError => new UserError(printable(`${file}:${line}: ${cause}.`));
  let yaml: YamlText;
  try {
    yaml = new YamlText(readSetting('--config', file));
  } catch (error) {
    throw error instanceof YamlError ? failAt(error.line, error.message) : error;
  }
  const [settings = {}, ...more] = yaml.documents.filter((document) => document !== null && document !== undefined);
  if (!isRecord(settings) || Array.isArray(settings) || more.length > 0)
    throw failAt(1, 'it is not one mapping of flags. Write lines such as "fail-on: warning"');
  const settable = options.filter((option) => option.name() !== 'config');
  return Object.entries(settings).flatMap(([key, value]) => {
    const fail = (cause: string): UserError => failAt(yaml.lineOf(settings, key), cause);
    const option = settable.find((each) => [each.name(), each.attributeName(), each.long].includes(key));
    if (!option) {
      const meant = nearest(
        key,
        settable.map((each) => each.name()),
      );
      throw fail(`${quoted(key)} is not a flag of check. ${meant ? `Write ${meant}` : 'See --help'}`);
    }
    const values = [value ?? []].flat();
    if (values.some(isRecord) || (values.length > 1 && !LISTS.includes(option.name())))
      throw fail(`${key} takes ${LISTS.includes(option.name()) ? 'a list of plain values' : 'one plain value'}`);
    if (typeof value === 'number' && option.flags.endsWith('<version>'))
      throw fail(`YAML reads ${key} as a number, which loses the zero of 1.10. Put it in quotes`);
    return values.length > 0 ? { option, texts: values.map(String), fail } : [];
  });
}

function parsed(option: Option, text: string, earlier: unknown): unknown {
  if (option.parseArg) return option.parseArg(text, earlier);
  if (option.variadic) return [earlier ?? [], text].flat();
  if (!option.isBoolean()) return text;
  if (text !== 'true' && text !== 'false') throw new Error('Give true or false');
  return text === 'true';
}
