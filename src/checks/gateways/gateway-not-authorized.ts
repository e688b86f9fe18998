import { step } from '../../api/advice.ts';
import { inTurn, sh } from '../../api/command.ts';
import { clusterCheck, definitionOf, type CheckView, type Observation } from '../../engine/check.ts';
import { on } from '../../engine/module.ts';
import { objectCheck } from '../../engine/object-check.ts';
import { ACL_CONDITION } from '../../model/consul/config-entry.ts';
import { allowsWrite } from '../../model/consul/rules.ts';
import { describeCondition } from '../../model/kubernetes/custom-resource.ts';
import { isPlainName } from '../../model/mesh/upstreams.ts';
import { CATALOG } from '../../sources/consul/catalog.ts';
import { CONFIG_ENTRIES } from '../../sources/consul/config-entries.ts';
import { GATEWAY_ROLES, type GatewayRole } from '../../sources/consul/roles.ts';
import { ACL_NOT_GRANTED } from '../../sources/consul/tokens.ts';
import { COMPONENTS } from '../../sources/kubernetes/components/index.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { twiceInGrace } from '../../sources/polled.ts';
import { isSome, unique, type Some } from '../../util/collections.ts';
import { listOf, quoted, sentence } from '../../util/text.ts';
import { controllerLog } from '../config/resources.ts';
import { OUTAGES } from '../control-plane/outages.ts';
import { configResources } from '../kinds/config-resources.ts';
import { gatewayEntries, type GatewayEntry } from './links.ts';
import { ON_GATEWAY_PODS, podsOfGateway } from './pods.ts';

export const gatewayNotAuthorized = clusterCheck({
  reason: 'GatewayNotAuthorized',
  summary: 'A terminating gateway may not act for a service that is linked to it.',
  severity: 'error',
  steps: ['reachable', 'proxies in sync', 'traffic'],
  causedBy: OUTAGES,
  needs: [PODS, CATALOG],
  optional: [CONFIG_RESOURCES, COMPONENTS],
  triggers: [ON_GATEWAY_PODS, on(CATALOG, () => []), on(COMPONENTS, () => [])],
  lookups: [GATEWAY_ROLES, CONFIG_ENTRIES],

  find(view) {
    const refused = view
      .lastKnown(CONFIG_RESOURCES)
      ?.all.filter(({ failures }) => failures.some(({ type }) => type === ACL_CONDITION));
    return gatewayEntries('terminating-gateway', view)
      .filter(({ links, subject }) => links.length > 0 && !refused?.some(({ uid }) => uid === subject.uid))
      .flatMap((entry) => {
        const role = roleOf(entry, view);
        const services = unique(entry.links.map(({ service }) => service));
        const lacking = services.filter(
          (each) => role && (each === '*' || isPlainName(each)) && !allowsWrite(role.rules, each),
        );
        return role && isSome(lacking) ? observe(entry, role, lacking, view) : [];
      });
  },
});

/** From 1.5.3 the controller writes the policies itself, and says if it cannot. That takes no right in Consul to see. */
export const gatewayPoliciesNotWritten = objectCheck({
  ...definitionOf(gatewayNotAuthorized),
  on: configResources,
  find: ({ failures, deletedAt }) => deletedAt === undefined && failures.find(({ type }) => type === ACL_CONDITION),
  describe: ({ objects: [{ entry, links }], found: [condition] }, view) => ({
    message: [
      "consul-k8s could not give the gateway's role its policies, so it may not act for the services that it links.",
      sentence(describeCondition(condition)),
    ],
    advice: [
      "The resource needs the name of a terminating gateway in Consul's chart, whose role it changes.",
      controllerLog(view),
    ],
    services: [entry, ...links.map(({ service }) => service)],
    forMs: view.settings.graceMs,
  }),
});

function roleOf({ kind, name }: GatewayEntry, view: CheckView): GatewayRole | undefined {
  view.again(twiceInGrace(view.settings));
  // Its Pods may be in a namespace that is not watched. The chart gives its Deployment the name of its ServiceAccount.
  const account =
    podsOfGateway({ kind, name }, view)[0]?.serviceAccount ??
    view.lastKnown(COMPONENTS)?.all.find((each) => each.role === kind && each.name.endsWith(`-${name}`))?.name;
  const role = view.ask(GATEWAY_ROLES, { account: account ?? name, gateway: name });
  if (!role.known) return view.skip(role.denied ? ACL_NOT_GRANTED : `Consul's roles cannot be read: ${role.why}`);
  if (role.value === 'no role' && account !== undefined)
    return view.skip(`The terminating gateway ${quoted(name)} has no role of the name that Consul's chart gives it.`);
  return typeof role.value === 'object' ? role.value : undefined;
}

function observe(
  { name, subject }: GatewayEntry,
  role: GatewayRole,
  lacking: Some<string>,
  view: CheckView,
): Observation<never> {
  const rules = lacking.map(
    (each) => `${each === '*' ? 'service_prefix ""' : `service "${each}"`} { policy = "write" }`,
  );
  // An upgrade overwrites the chart's own policy, so the rule goes in one of its own.
  const policy = `${name}-${lacking[0] === '*' ? 'all' : lacking[0]}-write`.replaceAll('.', '-');
  return {
    subject,
    message: [
      `The terminating gateway ${quoted(name)} lacks service:write on ${listOf(lacking.map(quoted))}, so it gets no certificate to act for that, and those calls fail.`,
      `Its role ${role.name} has ${role.policies.length > 0 ? `the policy ${listOf(role.policies)}` : 'no policy'}, and needs the rule ${listOf(rules, 3)}.`,
    ],
    advice: [
      step(
        'Add the rule in a policy of its own, and attach that to the role',
        inTurn([
          sh`consul acl policy create -name ${policy} -rules ${rules.join(' ')}`,
          sh`consul acl role update -id "$(${sh`consul acl role read -name ${role.name}`} | awk '/^ID:/ {print $2}')" -policy-name ${policy}`,
        ]),
      ),
      view.installation().supports('terminatingGatewayPolicies') &&
        'From consul-k8s 1.5.3 its controller writes these policies for a TerminatingGateway resource, and detaches any other. Link the service there.',
    ],
    about: [subject.uid ?? name],
    services: [name, ...lacking],
    forMs: view.settings.graceMs,
  };
}
