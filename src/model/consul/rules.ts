// What an ACL policy's rules allow on services.

export interface ServiceRule {
  readonly name: string;
  readonly prefix: boolean;
  readonly access: string;
}

/** Where policies have the same rule, Consul takes the first of these. */
const PRECEDENCE = ['deny', 'write', 'list', 'read'];

/** Rules are HCL or JSON. Both name the kind, and then one service or a block of them, each with its policy. */
export function serviceRulesIn(rules: string): ServiceRule[] {
  const code = rules.replaceAll(/("(?:[^"\\]|\\.)*"?)|\/\*.*?(?:\*\/|$)|(?:#|\/\/)[^\n]*/gs, '$1');
  const tokens = code.match(/"(?:[^"\\]|\\.)*"?|[\w-]+|[{}[\]]/g) ?? [];
  const found: ServiceRule[] = [];
  // The words before each brace or bracket that is open.
  const blocks: string[][] = [];
  let words: string[] = [];
  for (const token of tokens) {
    const [opens, closes] = ['{['.includes(token), '}]'.includes(token)];
    if (opens) blocks.push(words);
    if (closes) blocks.pop();
    words = opens || closes ? [] : [...words.slice(-1), token.replaceAll(/^"|"$/g, '')];
    const [kind, name = ''] = blocks.flat().slice(-2);
    const [key, access] = words;
    if (key === 'policy' && access !== undefined && (kind === 'service' || kind === 'service_prefix'))
      found.push({ name, prefix: kind === 'service_prefix', access });
  }
  return found;
}

/** The rule for the very name decides, or else that of its longest prefix. The star stands for every service. */
export function allowsWrite(rules: readonly ServiceRule[], service: string): boolean {
  const wanted = service === '*' ? '' : service;
  const closeness = ({ name, prefix }: ServiceRule): number => (prefix ? name.length : Infinity);
  const [decisive] = rules
    .filter(({ name, prefix }) => (prefix ? wanted.startsWith(name) : name === service))
    .toSorted((a, b) => closeness(b) - closeness(a) || PRECEDENCE.indexOf(a.access) - PRECEDENCE.indexOf(b.access));
  return decisive?.access === 'write';
}
