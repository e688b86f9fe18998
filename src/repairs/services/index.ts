// With release-writes.ts, the only code that writes Services. It names each one; nothing here can address more than one.
import { ownKey } from '../../consul-k8s/annotations.ts';
import type { Repair, Writer, Written } from '../../engine/repair.ts';
import { formatLabels, isEmpty, type Labels } from '../../model/kubernetes/selector.ts';
import {
  isOurs,
  serviceManifest,
  unpinnedSelector,
  type Service,
  type ServiceAction,
  type ServicePlan,
} from '../../model/kubernetes/service.ts';
import { isBuiltIn } from '../../model/kubernetes/workload.ts';
import { PODS } from '../../sources/kubernetes/pods/index.ts';
import { SERVICES } from '../../sources/kubernetes/services/index.ts';
import { servicesOf } from '../../sources/kubernetes/services/projection.ts';
import { NAMESPACES, OWNERS } from '../../sources/kubernetes/workloads/index.ts';
import { nulls } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { writeRelease } from './release-writes.ts';

type Action<Verb> = Extract<ServiceAction, { verb: Verb }>;

export const serviceRepair: Repair<ServiceAction> = {
  name: 'services',
  permissions: [{ group: '', resources: ['services'], verbs: ['create', 'patch', 'delete'] }],
  limits: () => ({
    batch: 25,
    intervalMs: 0,
    removals: { exemptBecause: 'it deletes only its own Services, and a withdrawal must never wait for a budget' },
  }),
  target(action) {
    if (action.verb === 'create') {
      return `create ${action.plans.map(({ name, selector }) => `${name} ${formatLabels(selector)}`).join()}`;
    }
    if (action.verb === 'release')
      return `release ${action.service.uid} ${action.ownerOnly} ${JSON.stringify(action.leftovers)}`;
    const service = `${action.service.uid} ${formatLabels(action.service.selector)}`;
    return action.verb === 'select' ? `select ${service} ${formatLabels(action.selector)}` : `delete ${service}`;
  },
  describe(action) {
    if (action.verb === 'create') {
      const names = action.plans.map(({ namespace, name }) => `${namespace}/${name}`);
      return `Create the ${kindOf(action.plans[0])} ${listOf(names, names.length)}, selecting ${formatLabels(action.plans[0]?.selector ?? {})}.`;
    }
    const service = `Service ${action.service.namespace}/${action.service.name}`;
    if (action.verb === 'release') return `Remove ${listOf(givenUp(action), Infinity)} from ${service}.`;
    return action.verb === 'delete'
      ? `Delete ${service}.`
      : `Set the selector of ${service} to ${formatLabels(action.selector)}.`;
  },
  undo: {
    impossible: `deleting a Service deregisters its Pods, and one that withdrew would do harm again. To make it yours, run meshhealth handover. To have none generated, annotate the Pod template with ${ownKey.generateService}: "false"`,
  },
  approvalCost:
    "A generated Service will be created. It stands in for one that was lost, and under a name that could not be checked its Pods may get another service's traffic.",
  rereads: [PODS, SERVICES],
  focus: (actions, namespace) => ({
    namespace,
    selectors: actions.flatMap(selectorsOf),
    cached: actions.every(({ verb }) => verb === 'create'),
  }),
  readAhead(actions, ask) {
    const creates = actions.filter((action) => action.verb === 'create');
    // What takes something away goes by reads that are later than those of the Pods.
    if (creates.length < actions.length) return;
    for (const { owner, plans } of creates) {
      for (const { namespace } of plans.slice(0, 1)) {
        ask(NAMESPACES, namespace);
        if (isBuiltIn(owner)) ask(OWNERS, { ...owner, namespace });
      }
    }
  },
  write(action, writer) {
    if (action.verb === 'create') return create(action, writer);
    if (action.verb === 'release') return writeRelease(action, writer);
    return action.verb === 'select' ? select(action, writer) : remove(action, writer);
  },
};

/** Between them these match every Pod that the action could add or drop. */
function selectorsOf(action: ServiceAction): Labels[] {
  if (action.verb === 'create') return action.plans.slice(0, 1).map(unpinnedSelector);
  if (action.verb === 'release')
    return [action.leftovers.selector ?? action.service.selector].filter((each) => !isEmpty(each));
  const reach = unpinnedSelector(action.service);
  return action.verb === 'select' && action.pinnedBy === undefined ? [reach, action.selector] : [reach];
}

function givenUp({ leftovers: { owner, selector, address, unusedPort }, ownerOnly }: Action<'release'>): string[] {
  const rest = [
    "meshhealth's marks",
    address && 'clusterIP: None',
    selector && 'the generated keys of the selector',
    unusedPort && 'the unused port',
  ];
  return [owner && 'the owner', ...(ownerOnly ? [] : rest)].flatMap((part) => part || []);
}

async function create({ plans, owner }: Action<'create'>, writer: Writer): Promise<Written> {
  const { operatorName } = writer.settings;
  const created: string[] = [];
  let verified = true;
  try {
    for (const plan of plans) {
      const body = serviceManifest(plan, { operatorName, owner });
      const stored = await writer.create(servicesOf(operatorName), plan.namespace, body);
      created.push(plan.name);
      verified &&= isAsSent(stored, plan.selector);
    }
  } catch (error) {
    // What was made goes on record. The rest is the next pass's problem, and its failure is reported then.
    if (created.length === 0) throw error;
  }
  const message = `Created the ${kindOf(plans[0])} ${listOf(created)}, so that its Pods can register in Consul.`;
  return { event: 'ServiceCreated', message, verified };
}

function kindOf(plan: ServicePlan | undefined): string {
  return plan?.clusterIp ? 'ClusterIP Service' : 'headless Service';
}

async function select({ service, selector, pinnedBy }: Action<'select'>, writer: Writer): Promise<Written> {
  const cleared = nulls(Object.keys(service.selector));
  const stored = await writer.patch(servicesOf(writer.settings.operatorName), service, {
    metadata: { annotations: { [ownKey.pinnedBy]: pinnedBy ?? null } },
    spec: { selector: { ...cleared, ...selector } },
  });
  const [verified, labels] = [isAsSent(stored, selector), formatLabels(selector)];
  return pinnedBy === undefined
    ? {
        event: 'ServiceCreated',
        message: `Service ${service.name} selects all of its Pods again (${labels}).`,
        verified,
      }
    : {
        event: 'ServiceWithdrawn',
        message: `Pinned Service ${service.name} to the running Pods (${labels}).`,
        verified,
      };
}

async function remove({ service }: Action<'delete'>, writer: Writer): Promise<Written> {
  const finalizers = await writer.delete(servicesOf(writer.settings.operatorName), service);
  const kept =
    finalizers.length > 0 ? `, but the finalizer ${listOf(finalizers)} keeps it, and it still selects its Pods` : '';
  return {
    event: 'ServiceWithdrawn',
    message: `Deleted the generated Service ${service.name}${kept}.`,
    verified: !kept,
  };
}

/** An admission webhook may have rewritten it. */
function isAsSent(stored: Service | undefined, selector: Labels): boolean {
  return stored !== undefined && isOurs(stored) && formatLabels(stored.selector) === formatLabels(selector);
}
