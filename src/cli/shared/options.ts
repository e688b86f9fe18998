// The options that more than one command takes.
import { Option, type Command } from 'commander';
import { SEVERITIES, type Severity } from '../../api/finding.ts';
import type { Version } from '../../consul-k8s/releases.ts';
import type { ClusterClaim } from '../../model/settings.ts';
import { parseDuration, parseLooseRelease, parseMarker, parseName, parseNamespaced } from './values.ts';

export interface ConnectionOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly name: string;
}

export function addConnectionOptions(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "the kubeconfig (default: KUBECONFIG, ~/.kube/config, then the Pod's own cluster)")
    .option('--context <name>', "the kubeconfig's context")
    .option(
      '--name <name>',
      "the MeshHealth object, and the instance label of this install's Services",
      parseName,
      'cluster',
    );
}

/** An option whose default is written as a user would write it, and parsed the same way. */
export function parsedOption<T>(
  flags: string,
  description: string,
  parse: (text: string) => T,
  fallback: string,
): Option {
  return new Option(flags, description).argParser((text) => parse(text)).default(parse(fallback), fallback);
}

export function consulAddressOption(): Option {
  return new Option(
    '--consul-address <list>',
    "Consul's servers, or auto[:NAMESPACE[/RELEASE]] to find them (default: CONSUL_HTTP_ADDR; unset: Kubernetes rules only)",
  );
}

export function graceOption(): Option {
  return parsedOption(
    '--grace <duration>',
    'how long a start, a restart or an election may take',
    parseDuration,
    '60s',
  );
}

export interface ClaimOptions {
  readonly soleCluster?: boolean;
  readonly clusterMarker?: ClusterClaim['marker'];
}

export function addClaimOptions(command: Command): Command {
  return command
    .option('--sole-cluster', 'no other cluster registers Pods in this Consul datacenter')
    .option('--cluster-marker <key=value>', "the node metadata that marks this cluster's virtual nodes", parseMarker);
}

export function toClaim({ soleCluster = false, clusterMarker }: ClaimOptions): ClusterClaim {
  return { soleCluster, marker: clusterMarker };
}

/** Of the commands that make one pass and print its findings. */
export interface CheckingOptions extends ConnectionOptions, ClaimOptions {
  readonly consulAddress?: string;
  readonly consulTokenSecret?: { readonly namespace: string; readonly name: string };
  readonly grace: number;
  readonly consulK8sVersion?: Version;
  readonly output: string;
  readonly failOn: Severity;
}

export function addCheckingOptions(command: Command, formats = ['text', 'json']): Command {
  addClaimOptions(addConnectionOptions(command))
    .addOption(consulAddressOption())
    .option(
      '--consul-token-secret <namespace/name>',
      "take Consul's token from this Secret's key token",
      parseNamespaced,
    )
    .addOption(graceOption())
    .option(
      '--consul-k8s-version <version>',
      "the consul-k8s that runs (default: the injector's; in files, a recent 1.x)",
      parseLooseRelease,
    );
  return addOutputOptions(command, formats);
}

export function addOutputOptions(command: Command, formats = ['text', 'json']): Command {
  return command
    .addOption(new Option('-o, --output <format>', 'the format').choices(formats).default('text'))
    .addOption(
      new Option('--fail-on <severity>', 'the least severity that exits 1').choices(SEVERITIES).default('error'),
    );
}

export function isFailing(
  findings: readonly { severity: Severity }[],
  { failOn }: Pick<CheckingOptions, 'failOn'>,
): boolean {
  return findings.some(({ severity }) => severity === 'error' || failOn === 'warning');
}

/** Each is what follows the program's name, and what that is for. */
export function addExamples(command: Command, examples: Readonly<Record<string, string>>): Command {
  const name = (command.parent ?? command).name();
  const lines = Object.entries(examples).map(([words, purpose]) => `  # ${purpose}\n  ${name} ${words}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n\n')}`);
}
