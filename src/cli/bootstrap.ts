import * as z from 'zod';
import { Option, type Command } from 'commander';
import { renderCommand, sh } from '../api/command.ts';
import type { RepairName } from '../api/problem.ts';
import { MEMBER_STATUSES } from '../model/consul/catalog.ts';
import { aclsAreOff, everyNode } from '../net/consul/acl.ts';
import { bootstrap, type AclChange } from '../net/consul/bootstrap.ts';
import { ConsulClient } from '../net/consul/client.ts';
import { everyNamespace } from '../net/consul/namespaces.ts';
import { OPTIONAL_POLICIES, type Grants, type OptionalPolicy } from '../net/consul/policy.ts';
import { consulSettings } from '../net/consul/settings.ts';
import { ALL_REPAIRS } from '../repairs/index.ts';
import { describeError, hasStatus, UserError } from '../util/errors.ts';
import { addExamples, parsedOption } from './shared/options.ts';
import { parseName, parseNamespaced, parseRepairs, someOf } from './shared/values.ts';

const parsePolicies = someOf(OPTIONAL_POLICIES);

interface BootstrapOptions {
  readonly consulAddress?: string;
  readonly consulFullname: string;
  readonly consulAuthMethod: string;
  readonly serviceAccount: { readonly namespace: string; readonly name: string };
  readonly repair: readonly RepairName[];
  readonly policies: readonly OptionalPolicy[];
  readonly expectClients?: boolean;
}

export function addBootstrapCommand(program: Command): void {
  const required = (flags: string, description: string): Option => new Option(flags, description).makeOptionMandatory();
  const added = program
    .command('bootstrap')
    .description("make the operator's policy, role and login in Consul, as the chart's Job does")
    .option('--consul-address <list>', "Consul's servers (default: CONSUL_HTTP_ADDR)")
    .addOption(
      required('--consul-fullname <name>', "what the names of consul-k8s's objects start with").argParser(parseName),
    )
    .addOption(required('--consul-auth-method <name>', 'the auth method to make, for meshhealth alone'))
    .addOption(required('--service-account <namespace/name>', 'who may log in through it').argParser(parseNamespaced))
    .addOption(parsedOption('--repair <list>', 'the repairs to grant', parseRepairs, 'services,nodes'))
    .option('--expect-clients', 'grant the nodes repair its write although Consul has no client agent yet')
    .addOption(
      parsedOption('--policies <list>', `further rights: ${OPTIONAL_POLICIES.join(', ')}`, parsePolicies, 'none'),
    );
  addExamples(added, {
    'bootstrap --consul-fullname consul --consul-auth-method meshhealth --service-account consul/meshhealth':
      'with a token that has acl = "write" in CONSUL_HTTP_TOKEN',
  }).action(run);
}

async function run(options: BootstrapOptions): Promise<void> {
  const { consulAddress, consulFullname: fullname, consulAuthMethod: name, serviceAccount } = options;
  const settings = consulSettings({ consulAddress }, process.env);
  if (!settings) throw new UserError('no Consul address is set. Give --consul-address.');
  const client = new ConsulClient(settings, () => {});
  const removals: string[] = [];
  try {
    const { grants, note } = await grantsFor(client, options);
    await bootstrap(client, { name, fullname, serviceAccount, grants }, (made) => {
      console.log(`${made.kind} ${made.name} ${made.change}`);
      // A binding rule and its tokens go with their auth method.
      if (made.kind !== 'binding-rule') removals.unshift(`  ${removalOf(made, client)}`);
    });
    if (note) console.log(note);
  } catch (error) {
    if (error instanceof UserError) throw error;
    if (aclsAreOff(error))
      throw new UserError('Consul has ACLs off, so the operator needs no login. Leave the bootstrap out.');
    const fix = hasStatus(error, 403) ? 'The token needs acl = "write"' : 'It is safe to run this again';
    throw new UserError(`cannot set up the login: ${describeError(error)}. ${fix}.`);
  }
  console.log(`Uninstalling leaves these in Consul. To remove them:\n${removals.join('\n')}`);
}

/** What the repairs that are on declare, as far as this installation gives them anything to do. */
async function grantsFor(client: ConsulClient, options: BootstrapOptions): Promise<{ grants: Grants; note?: string }> {
  const declared = ALL_REPAIRS.flatMap(({ name, permissions }) => (options.repair.includes(name) ? permissions : []));
  const writes = (resource: string): boolean =>
    declared.some((each) => 'consul' in each && each.consul === resource && each.access === 'write');
  const clients = writes('node') ? (options.expectClients ? 'some' : await clientAgents(client)) : undefined;
  const writeNodes = clients === 'some' || clients === 'unreadable';
  const grants = {
    writeNodes,
    writeServices: writes('service'),
    optional: options.policies,
    namespace: client.namespace === 'default' ? undefined : client.namespace,
    readEveryNamespace: writeNodes && 'ns' in (await everyNamespace(client, 'any')),
  };
  return { grants, note: clients && NOTES[clients] };
}

const NOTES = {
  some: undefined,
  none: 'Consul has no client agent, so the policy has no write on nodes. Run this again when it gets one.',
  unreadable:
    'This token cannot tell whether Consul has client agents, so the policy has write on nodes. To grant that only where it is needed, give the token node_prefix "" { policy = "read" }.',
};

const members = z.array(z.object({ Status: z.number(), Tags: z.object({ role: z.string().optional() }).nullish() }));

/** Only a client agent's node is ever replaced. One that has failed may return with a new ID. */
async function clientAgents(client: ConsulClient): Promise<keyof typeof NOTES> {
  try {
    const read = client.call('/v1/agent/members', members.nullable(), { query: { segment: '_all' } });
    const { value } = await everyNode(client, read);
    const some = value?.some(({ Status, Tags }) => Tags?.role !== 'consul' && MEMBER_STATUSES[Status] !== 'left');
    return some ? 'some' : 'none';
  } catch (error) {
    if (hasStatus(error, 403)) return 'unreadable';
    throw error;
  }
}

function removalOf({ kind, name }: AclChange, { namespace, partition }: ConsulClient): string {
  const tenancy = sh`${namespace ? sh`-namespace default ` : sh``}${partition ? sh`-partition ${partition} ` : sh``}`;
  return renderCommand(sh`consul acl ${kind} delete ${tenancy}-name ${name}`) ?? '';
}
