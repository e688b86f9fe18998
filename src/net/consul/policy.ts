// The rules of the policy that `bootstrap` writes.

/** Each is named after its file in config/consul. */
export const OPTIONAL_POLICIES = ['autopilot', 'tokens'] as const;
export type OptionalPolicy = (typeof OPTIONAL_POLICIES)[number];
const OPTIONAL_RULES: Record<OptionalPolicy, string> = { autopilot: 'operator = "read"', tokens: 'acl = "read"' };

export interface Grants {
  readonly writeNodes: boolean;
  readonly writeServices: boolean;
  readonly optional: readonly OptionalPolicy[];
  /** Consul Enterprise: the namespace whose instances are read. */
  readonly namespace: string | undefined;
  /** Consul Enterprise: replacing a node reaches into all of them. */
  readonly readEveryNamespace: boolean;
}

const MARK = ' # meshhealth';
/** Ours are the three rules for everything, which no release has marked, and each line with the mark. */
const OURS = new RegExp(`^(node|service|session)_prefix "" *\\{[^}]*\\}\\n?|^.*${MARK}$\\n?`, 'gm');

/** Replaces our rules among `current`, and keeps those that a person has added. */
export function rulesFor(grants: Grants, current = ''): string {
  const access = (write: boolean): string => `policy = "${write ? 'write' : 'read'}"`;
  const service = (write: boolean): string[] => [access(write), 'intentions = "read"'];
  // With no namespace around it, a rule is about `default`.
  const everything = {
    node: [access(grants.writeNodes)],
    service: service(grants.writeServices && !grants.namespace),
    session: [access(false)],
  };
  const within = (scope: string, onServices: readonly string[]): string =>
    `${scope} { service_prefix "" { ${onServices.join(', ')} }, session_prefix "" { ${access(false)} } }`;
  const marked = [
    'peering = "read"',
    ...grants.optional.map((name) => OPTIONAL_RULES[name]),
    ...(grants.namespace
      ? [within(`namespace ${JSON.stringify(grants.namespace)}`, service(grants.writeServices))]
      : []),
    ...(grants.readEveryNamespace ? [within('namespace_prefix ""', [access(false)])] : []),
  ];
  return [
    ...Object.entries(everything).map(([name, lines]) => `${name}_prefix "" {\n  ${lines.join('\n  ')}\n}\n`),
    ...marked.map((rule) => `${rule}${MARK}\n`),
    current.replaceAll(OURS, ''),
  ].join('');
}
