import type { CheckResult } from '../../api/check-result.ts';
import type { Flags } from '../../consul-k8s/injector.ts';
import { UNREAD_VALUES } from '../../manifests/consul-values.ts';
import { exclusion } from '../../manifests/survey.ts';
import { Repository } from '../../manifests/units.ts';
import { UserError } from '../../util/errors.ts';
import { listOf, quoted } from '../../util/text.ts';
import { settingsOf } from '../shared/cluster.ts';
import type { CheckingOptions } from '../shared/options.ts';
import { Progress } from '../shared/progress.ts';
import { checkWithValues } from './settings.ts';
import { upgradeOfFiles, type UpgradeTarget } from './upgrade/index.ts';

export interface FileOptions extends CheckingOptions {
  readonly exclude?: string[];
  readonly renderTimeout: number;
  readonly namespace?: string[];
  readonly acls?: boolean;
  readonly defaultInject?: boolean;
  readonly defaultTransparentProxy?: boolean;
}

export async function checkFiles(
  paths: readonly string[],
  options: FileOptions,
  { to, given }: Partial<UpgradeTarget>,
): Promise<CheckResult> {
  const [namespace, ...more] = options.namespace ?? [];
  if (more.length > 0) throw new UserError('with -f, -n is the namespace of objects that name none. Give only one.');
  const progress = new Progress(process.stderr);
  const repository = await Repository.read(paths, {
    namespace,
    excluded: exclusion(options.exclude ?? [], paths),
    timeoutMs: options.renderTimeout,
    onProgress: (step) => progress.show(step),
  }).finally(() => progress.end());
  const { units, skips, problems, consulValues } = repository;
  if (units.length + skips.length + problems.length + consulValues.length === 0) {
    const where = listOf(paths.map((path) => (path === '-' ? 'standard input' : quoted(path))));
    const fix = options.exclude ? 'Check --exclude' : 'Give YAML or JSON with apiVersion and kind';
    throw new UserError(`found no Kubernetes objects in ${where}. ${fix}.`);
  }
  const stated = { settings: settingsOf(options, undefined), namespace, flags: injectorFlags(options) };
  const releases = given ? [given] : consulValues;
  const isUnread = releases.length === 0 && repository.hasUnreadValues;
  if (!to) return checkWithValues(repository, isUnread ? [UNREAD_VALUES] : releases, stated);
  const [only, ...others] = releases;
  if (others.length > 0) {
    const names = listOf(
      releases.map(({ name }) => name),
      3,
    );
    throw new UserError(`Consul's values are in ${names}. Choose those of the step with --consul-values.`);
  }
  const settings = { ...stated.settings, consulK8sVersion: options.consulK8sVersion ?? only?.version };
  const result = upgradeOfFiles(repository, { to, given: only }, { ...stated, settings });
  return only ? { ...result, notes: [`Consul's settings are from ${only.name}.`, ...result.notes] } : result;
}

/** What our own flags say, in the injector's words. */
function injectorFlags({ acls, defaultInject, defaultTransparentProxy }: FileOptions): Flags {
  return {
    ...(acls !== undefined && { 'acl-auth-method': acls ? ['consul-k8s-auth-method'] : [] }),
    ...(defaultInject !== undefined && { 'default-inject': [String(defaultInject)] }),
    ...(defaultTransparentProxy !== undefined && {
      'default-enable-transparent-proxy': [String(defaultTransparentProxy)],
    }),
  };
}
