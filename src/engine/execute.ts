// The path of every write: read live, run the rule again, pass the gate again, charge the budget, write.
import { ConsulError } from '../consul/reply.ts';
import { hasStatus, isRefusal } from '../util/errors.ts';
import type { Action, ActionReason, Problem } from '../model/problem.ts';
import type { Removal } from '../model/meshhealth.ts';
import { formatLabels } from '../model/selector.ts';
import { removalOf, type Ledger } from './ledger.ts';

export interface Repairer<A extends Action> {
  /** Runs the rules on a live read of everything that these actions depend on. */
  recheck(actions: readonly A[]): Promise<Problem<A>[]>;
  /** Carries a precondition that the server checks, and rejects with a lost race when it fails. */
  write(action: A): Promise<Written>;
}

export interface Written {
  readonly event: ActionReason;
  readonly message: string;
  readonly verified: boolean;
  /** Services that must come back before the repair counts as verified. */
  readonly awaiting?: string[];
}

export type Attempted =
  | { readonly written: Written }
  /** The world had moved on, and nothing was changed. */
  | { readonly abandoned: string }
  | { readonly error: unknown };

export interface Supervision<A extends Action> {
  /** The gate, on the situation as it is at the moment of asking. */
  readonly permits: (problem: Problem<A>) => boolean;
  readonly ledger: Ledger;
  /** Resolves once the ledger is stored. */
  readonly persist: () => Promise<void>;
}

/** Equal for two actions that make the same change to the same object. */
export function actionKey(action: Action): string {
  if (action.verb === 'create') {
    return `create ${action.plans.map(({ name, selector }) => `${name} ${formatLabels(selector)}`).join()}`;
  }
  if (action.verb === 'replace') return `replace ${action.node.name} ${action.node.id} ${action.member.id}`;
  if (action.verb === 'remove') return `remove ${JSON.stringify(removalOf(action))}`;
  const target = `${action.service.uid} ${formatLabels(action.service.selector)}`;
  return action.verb === 'select' ? `select ${target} ${formatLabels(action.selector)}` : `delete ${target}`;
}

/** One result per problem, by id. It never rejects. */
export async function execute<A extends Action>(
  due: readonly Problem<A>[],
  repairer: Repairer<A>,
  supervision: Supervision<A>,
): Promise<Map<string, Attempted>> {
  const results = new Map<string, Attempted>();
  const charges = new Map<string, Removal>();
  const { ledger, permits } = supervision;
  try {
    const live = await repairer.recheck(due.flatMap(({ plan }) => plan?.action ?? []));
    const confirmed: { problem: Problem<A>; action: A }[] = [];
    for (const expected of due) {
      const problem = live.find((found) => isSameRepair(found, expected));
      const action = problem?.plan?.action;
      if (!problem || !action || !permits(problem)) {
        results.set(expected.id, { abandoned: 'a live read no longer calls for it' });
        continue;
      }
      confirmed.push({ problem, action });
      const removing = removalOf(action);
      if (!removing) continue;
      const charge: Removal = { ...removing, time: new Date().toISOString(), state: 'attempted' };
      charges.set(problem.id, charge);
      ledger.record(charge);
    }
    // Stored before acting, so that a crash loop cannot refill the budget.
    if (charges.size > 0) await supervision.persist();
    await Promise.all(
      confirmed.map(async ({ problem, action }) => {
        const result = permits(problem) ? await attempt(repairer, action) : { abandoned: 'it was held meanwhile' };
        results.set(problem.id, result);
        const charge = charges.get(problem.id);
        if (charge) ledger.record({ ...charge, ...settlement(result) });
      }),
    );
  } catch (error) {
    for (const { id } of due) if (!results.has(id)) results.set(id, { error });
  }
  return results;
}

function isSameRepair(a: Problem, b: Problem): boolean {
  const [first, second] = [a, b].map(({ plan }) => plan?.action && actionKey(plan.action));
  return a.id === b.id && a.evidence === b.evidence && first === second;
}

async function attempt<A extends Action>(repairer: Repairer<A>, action: A): Promise<Attempted> {
  try {
    return { written: await repairer.write(action) };
  } catch (error) {
    return isLostRace(error) ? { abandoned: 'its target changed between the read and the write' } : { error };
  }
}

/** Consul answers 409 to a transaction that can never work, too. */
function isLostRace(error: unknown): boolean {
  return error instanceof ConsulError ? error.kind === 'lostRace' : hasStatus(error, 404, 409);
}

/** Only a clear no refunds the budget. */
function settlement(result: Attempted): Pick<Removal, 'state' | 'awaiting'> {
  if ('written' in result) return { state: 'done', awaiting: result.written.awaiting };
  const refused = 'abandoned' in result || isRefusal(result.error);
  return { state: refused ? 'refused' : 'attempted' };
}
