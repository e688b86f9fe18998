// What a version offers, as lines that can be looked for in another version's.

/** The commands that `--help` lists. */
export function commandsInHelp(help: string): string[] {
  return [...help.split('Commands:')[1]!.matchAll(/^ {2}(?!help )([\w-]+)/gm)].map(([, name]) => name!);
}

/** Each flag and argument of a command's `--help`, with its choices and, where that is a value, its default. */
export function optionsInHelp(help: string): string[] {
  const entries = help.replaceAll(/\n {4,}/g, ' ').matchAll(/^ {2}(\S.*?) {2,}(.*)$/gm);
  return [...entries].flatMap(([, term = '', description = '']) => {
    const [, names = '', bracket = ''] = /^([^<[]+?)(?: ([<[]).*)?$/.exec(term) ?? [];
    const takes = `${bracket}${term.includes('...') ? '...' : ''}`;
    const choices = /choices: ((?:"[^"]*"(?:, )?)+)/.exec(description)?.[1]?.match(/"[^"]*"/g) ?? [];
    const fallback = /default: ("[^"]*"|:?\d\w*|true|false)[,)]/.exec(description)?.[1];
    const traits = [takes, ...choices.map((choice) => `takes ${choice}`), ...(fallback ? [`is ${fallback}`] : [])];
    return names.split(', ').flatMap((name) => traits.map((trait) => `${name} ${trait}`.trim()));
  });
}

/** Each metric of a scrape with its type and labels, and the values of the labels that alerts select by. */
export function metricsIn(scrape: string): string[] {
  const types = [...scrape.matchAll(/^# TYPE (.*)$/gm)].map(([, type]) => type!);
  // The runtime's own series come and go.
  const series = scrape.matchAll(/^(?!nodejs_)(\w+)\{(.*)\} /gm);
  const labels = [...series].flatMap(([, name, pairs = '']) =>
    [...pairs.matchAll(/(\w+)="[^"]*"/g)].map(
      ([pair, label = '']) => `${name} ${/^(source|repair|outcome|status)$/.test(label) ? pair : label}`,
    ),
  );
  return [...new Set([...types, ...labels])];
}

/** The path and type of each field in a JSON document. */
export function fieldsIn(value: unknown, path = ''): string[] {
  if (Array.isArray(value)) return [`${path} array`, ...value.flatMap((item) => fieldsIn(item, `${path}[]`))];
  if (typeof value !== 'object' || value === null) return [`${path} ${typeof value}`];
  return Object.entries(value).flatMap(([key, field]) => fieldsIn(field, `${path}.${key}`));
}

/** The lines of `released` that `current` lacks. */
export function lost(released: string[], current: string[]): string[] {
  if (released.length === 0) throw new Error('nothing was read from the release, so nothing could be missed');
  return [...new Set(released)].filter((line) => !current.includes(line));
}
