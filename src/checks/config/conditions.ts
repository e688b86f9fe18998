// What a resource's controller says against it, or has failed to say. `explain` goes by the same tests.
import type { View } from '../../engine/module.ts';
import {
  describeCondition,
  isBad,
  isSameObject,
  type CustomResource,
  type NamespacedName,
  type StatusCondition,
} from '../../model/kubernetes/custom-resource.ts';
import type { CustomResources } from '../../sources/kubernetes/custom-resources/index.ts';
import { groupBy, memoised } from '../../util/collections.ts';
import { quoted } from '../../util/text.ts';

/** A Gateway waits for its Pods, and a route for its backends'. A controller may be starting, or waiting for its lease. */
const GRACE_PERIODS = 2;

/** Of any other kind, conditions are expected once one of its objects has some. */
const ALWAYS_ANSWERED = /^(Peering(Acceptor|Dialer)|Registration)$/;
/** These get a status only while something refers to them. */
const SOMETIMES_ANSWERED = /(Filter|Policy)$/;

export interface Complaint {
  readonly words: string;
  /** Undefined where the controller has said nothing. */
  readonly condition?: StatusCondition;
  /** Of a route: the Gateway that it concerns. */
  readonly parent?: NamespacedName;
  /** The resource names something that does not exist. */
  readonly isOwnFault?: boolean;
}

/** Only those that have stood for a while. The most telling come first. */
export function complaintsOf(
  resource: CustomResource,
  all: CustomResources,
  view: Pick<View, 'reached' | 'settings'>,
): Complaint[] {
  const { conditions, editedAt, terminating } = resource;
  const isDue = (since: number): boolean => view.reached(since + GRACE_PERIODS * view.settings.graceMs);
  if (terminating) return [];
  const bad = conditions
    .filter((each) => isBad(each) && !isPlaceholder(each))
    // Each retry rewrites the time of `Synced`, so the last edit stands in for it.
    .filter(({ type, at = editedAt }) => isDue(type === 'Synced' ? Math.min(at, editedAt) : at))
    .toSorted((a, b) => Number(a.type === 'Programmed') - Number(b.type === 'Programmed'))
    .map((condition) => ({ words: describeCondition(condition), condition, parent: condition.parent }));
  const silences = silencesOf(resource, all);
  return [...(silences.length > 0 && isDue(editedAt) ? silences : []), ...bad];
}

/** The Gateway API's CRDs give each new object these, dated at the epoch. */
function isPlaceholder({ status, at }: StatusCondition): boolean {
  return status === 'Unknown' && !at;
}

const answeredKinds = memoised(
  ({ all }: CustomResources) => new Set(all.flatMap(({ kind, conditions }) => (conditions.length > 0 ? kind : []))),
);
const classesByName = memoised(({ all }: CustomResources) =>
  groupBy(
    all.filter(({ controller }) => controller !== undefined),
    ({ name }) => name,
  ),
);

function silencesOf(resource: CustomResource, all: CustomResources): Complaint[] {
  const { kind, route, gateway, controller, generation } = resource;
  const written = resource.conditions.filter((each) => !isPlaceholder(each));
  const silenceIn = (own: readonly StatusCondition[], where: string): Complaint[] => {
    if (own.length === 0)
      return [{ words: `Consul's controller has written no status for it${where}, so it has no effect` }];
    const seen = Math.max(...own.map((each) => each.generation ?? generation));
    return seen < generation ? [{ words: `Consul's controller has not taken up its last change${where}` }] : [];
  };
  if (route) {
    return route.parents.flatMap((parent): Complaint[] => {
      const name = `Gateway ${parent.namespace}/${parent.name}`;
      if (parent.missing)
        return [{ words: `Its parent, ${name}, does not exist, so it has no effect`, isOwnFault: true }];
      const own = written.filter((each) => isSameObject(parent, each.parent));
      if (own.length === 0 && !/^(HTTP|TCP)Route$/.test(kind))
        return [{ words: `Consul's ${name} takes no ${kind}, only an HTTPRoute or a TCPRoute`, isOwnFault: true }];
      return silenceIn(own, ` on ${name}`).map((each) => ({ ...each, parent }));
    });
  }
  const seesClasses = !all.refused.some((plural) => plural.endsWith('gatewayclasses'));
  if (gateway && seesClasses && !classesByName(all).has(gateway.className))
    return [
      {
        words: `Its GatewayClass ${quoted(gateway.className)} does not exist, so no controller takes it up`,
        isOwnFault: true,
      },
    ];
  const isExpected = gateway ?? controller ?? ALWAYS_ANSWERED.test(kind);
  return isExpected || (answeredKinds(all).has(kind) && !SOMETIMES_ANSWERED.test(kind)) ? silenceIn(written, '') : [];
}
