import { StatusError } from '../../src/util/errors.ts';
import { Owners } from '../../src/inputs/owners.ts';
import { podsOf } from '../../src/inputs/pods.ts';
import { servicesOf } from '../../src/inputs/services.ts';
import { renderFinding } from '../../src/model/finding.ts';
import { formatLabels } from '../../src/model/selector.ts';
import { Namespace } from '../../src/model/namespace.ts';
import { nameHolderAmong, surveyNamespace } from '../../src/modules/services/evaluate.ts';
import { NAMESPACE } from './objects.ts';

const SERVICES = servicesOf('cluster');

export function index(objects, name = NAMESPACE, version) {
  const kept = (kind, resource) =>
    objects
      .filter((raw) => raw.kind === kind && raw.metadata.namespace === name)
      .flatMap((raw) => resource.project(raw) ?? []);
  return new Namespace(name, kept('Pod', podsOf(version)), kept('Service', SERVICES));
}

/** Runs the rules on one namespace of these objects. `failing` is a status with which look-ups of workloads fail. */
export function diagnosed(nested, { recentlyDeleted = [], foreign = [], failing, namespace = {}, version } = {}) {
  const objects = nested.flat();
  const get = async (path) => {
    if (path === `/api/v1/namespaces/${NAMESPACE}`) return { metadata: namespace };
    if (failing) throw new StatusError(failing, 'refused');
    const found = objects.find(({ kind, metadata }) =>
      path.endsWith(`/${metadata.namespace}/${kind.toLowerCase().replace(/s?$/, 's')}/${metadata.name}`),
    );
    if (!found) throw new StatusError(404, 'not found');
    return found;
  };
  const all = [...new Set(objects.map(({ metadata }) => metadata.namespace))].map((name) =>
    index(objects, name, version),
  );
  return surveyNamespace(index(objects, NAMESPACE, version), new Owners({ get }), {
    recentlyDeleted: recentlyDeleted.map(SERVICES.project),
    foreign: () => foreign,
    nameHolder: nameHolderAmong(() => all),
  });
}

/** The same, with each finding as it is shown. */
export async function survey(objects, options) {
  return (await diagnosed(objects, options)).map(rendered);
}

export function rendered(problem) {
  return { ...problem, finding: problem.finding && renderFinding(problem.finding) };
}

/** One problem in a line: its reason and subject, then its hold and its action. */
export function brief({ finding, plan }) {
  const { action, hold, urgent } = plan ?? {};
  const steps = {
    create: () =>
      action.plans.map(({ name, selector }) => `create ${name} ${formatLabels(selector)}`).join(' + ') +
      ` for ${action.owner.kind}`,
    select: () => `${action.pinnedBy ? 'pin' : 'select'} ${action.service.name} ${formatLabels(action.selector)}`,
    delete: () => `delete ${action.service.name}`,
  };
  const head = finding ? `${finding.reason} ${finding.subject.name}` : 'cleanup';
  const warning = finding?.severity === 'warning' && 'warning';
  return [head, warning, hold && `held ${hold}`, action && steps[action.verb](), action && urgent && 'at once']
    .filter(Boolean)
    .join(', ');
}

export async function briefs(objects, options) {
  return (await survey(objects, options)).map(brief);
}
