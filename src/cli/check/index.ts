import { InvalidArgumentError, Option, type Command } from 'commander';
import { checkLive } from '../../engine/check-live.ts';
import { folded, type CheckResult } from '../../api/check-result.ts';
import type { Version } from '../../consul-k8s/releases.ts';
import { readValues } from '../../manifests/consul-values.ts';
import { checkGithub, checkSarif } from '../../output/ci.ts';
import { checkJson, checkManifests, checkManifestsSummary, checkText, wantsColour } from '../../output/check.ts';
import { PROXIES } from '../../sources/envoy/index.ts';
import { UserError } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';
import { withoutBaseline, writeBaseline } from './baseline.ts';
import { checkFiles, type FileOptions } from './files.ts';
import { readCluster } from '../shared/cluster.ts';
import { applyConfigFile, CONFIG_FILE } from './config-file.ts';
import { addCheckingOptions, addExamples, isFailing, parsedOption } from '../shared/options.ts';
import { parseBoolean, parseDuration, parseNames } from '../shared/values.ts';
import { upgradeOfCluster, type UpgradeTarget } from './upgrade/index.ts';
import { parseTarget } from './upgrade/target.ts';

const FORMATS = {
  text: (result: CheckResult): string => checkText(result, wantsColour()),
  json: checkJson,
  sarif: checkSarif,
  github: checkGithub,
};

const ONLY_LIVE = [
  'kubeconfig',
  'context',
  'consulAddress',
  'consulTokenSecret',
  'soleCluster',
  'clusterMarker',
  'proxies',
];
const ONLY_FILES = ['filename', 'exclude', 'acls', 'defaultInject', 'defaultTransparentProxy'];

interface CheckOptions extends FileOptions {
  readonly output: keyof typeof FORMATS;
  readonly filename?: string[];
  readonly baseline?: string;
  readonly updateBaseline?: boolean;
  readonly printServices?: boolean;
  readonly proxies?: boolean;
  readonly upgradeTo?: Version;
  readonly consulValues?: string[];
}

export function addCheckCommand(program: Command): void {
  const assumption = (flags: string, description: string): Option =>
    new Option(flags, description).argParser(parseBoolean).preset('true');
  const command = addCheckingOptions(
    program.command('check').description('check a cluster or manifests once, and write nothing'),
    Object.keys(FORMATS),
  )
    .option(
      '-n, --namespace <list>',
      'live: only these (default: all); files: of objects that name none (default: default)',
      parseNames,
    )
    .option('--proxies', 'also ask one sidecar of each workload, by port-forward')
    .addOption(
      new Option('-f, --filename <path...>', 'check files, folders, or - for standard input').conflicts(ONLY_LIVE),
    )
    .option('--exclude <glob>', 'with -f: leave out what matches; can be repeated', parseGlob)
    .addOption(
      parsedOption('--render-timeout <duration>', 'with -f: the limit for one chart or overlay', parseLimit, '30s'),
    )
    .option('--baseline <file>', 'leave out the findings that this file holds')
    .option('--update-baseline', "write today's findings to that file")
    .option('--config <file>', `defaults for these flags (default: ${CONFIG_FILE}, here or in a folder of -f)`)
    .addOption(new Option('--print-services', 'print only the missing Services, as YAML to commit').conflicts('output'))
    .optionsGroup('Before an upgrade or a rollback:')
    .addOption(
      new Option('--upgrade-to <version>', 'show only what this consul-k8s would newly break')
        .argParser(parseTarget)
        .conflicts('proxies'),
    )
    .option(
      '--consul-values <file>',
      "the values of Consul's chart, also with -f (default: the repository's); can be repeated",
      (file, earlier?: string[]) => [...(earlier ?? []), file],
    )
    .optionsGroup('What files cannot say:')
    .addOption(assumption('--acls [boolean]', 'consul-k8s manages ACLs (default: false)'))
    .addOption(assumption('--default-inject [boolean]', 'Pods are injected unless they opt out (default: false)'))
    .addOption(
      assumption(
        '--default-transparent-proxy [boolean]',
        'traffic is redirected unless a Pod opts out (default: true)',
      ),
    );
  addExamples(command, {
    'check --consul-address auto': 'the cluster of your kubeconfig, and its Consul',
    'check --proxies -n shop': 'also what the sidecars of one namespace say',
    'check --upgrade-to 1.9 --consul-values values.yaml': 'what an upgrade of consul-k8s would break',
    'check -f .': 'a whole repository, with its charts and overlays',
    'check -f . --baseline known.json -o github': 'in CI: annotate, and fail on what is new',
  });
  command.action(() => {
    // A live check reads Consul's values only for a step.
    const onlyFiles = [...ONLY_FILES, ...(command.getOptionValue('upgradeTo') ? [] : ['consulValues'])];
    applyConfigFile(command, (name, onFiles) => !(onFiles ? ONLY_LIVE : onlyFiles).includes(name));
    return check(command.opts<CheckOptions>());
  });
}

function parseGlob(text: string, earlier: readonly string[] = []): string[] {
  if (!/[^/]/.test(text) || text.length > 1000)
    throw new InvalidArgumentError("Give a pattern, such as 'testdata/**'.");
  return [...earlier, text];
}

function parseLimit(text: string): number {
  if (parseDuration(text) === 0) throw new InvalidArgumentError('Give more than zero.');
  return parseDuration(text);
}

async function check(options: CheckOptions): Promise<void> {
  const { baseline, updateBaseline } = options;
  if (updateBaseline && baseline === undefined)
    throw new UserError('--update-baseline needs a file. Add --baseline FILE.');
  const { upgradeTo: to, consulValues, filename } = options;
  if (consulValues && !to && !filename)
    throw new UserError(
      "a live check reads Consul's settings from the cluster. Drop --consul-values, or add -f or --upgrade-to.",
    );
  const given = consulValues && readValues(consulValues);
  const whole = filename
    ? await checkFiles(filename, options, { to, given })
    : await checkCluster(options, to && { to, given });
  if (updateBaseline && baseline !== undefined) writeBaseline(baseline, whole);
  const result = folded(baseline === undefined ? whole : withoutBaseline(baseline, whole));
  for (const problem of result.unseen) console.error(`meshhealth: ${printable(problem)}`);
  process.stdout.write((options.printServices ? checkManifests : FORMATS[options.output])(result));
  if (options.printServices) console.error(checkManifestsSummary(result));
  const failing = isFailing(result.findings, options);
  // A file that could not be read may hold the very Service that seems to be missing. Live findings stand regardless.
  const undecided = result.unseen.length > 0 && (options.filename !== undefined || !failing);
  const isLacking = !failing && options.failOn === 'warning' && Boolean(result.skipped);
  if (isLacking)
    console.error(
      'meshhealth: with --fail-on warning, what was skipped does not pass. Fix it, or leave it out with --exclude.',
    );
  process.exitCode = undecided || isLacking ? 2 : Number(failing);
}

async function checkCluster(options: CheckOptions, target?: UpgradeTarget): Promise<CheckResult> {
  const { acls, defaultInject, defaultTransparentProxy } = options;
  if ([acls, defaultInject, defaultTransparentProxy].some((value) => value !== undefined)) {
    throw new UserError(
      "a live check reads the injector's settings from each Pod. Drop the flags that state them, or add -f.",
    );
  }
  if (options.exclude) throw new UserError('--exclude leaves out files. Add -f, or choose namespaces with -n.');
  const requested = options.proxies ? [PROXIES] : [];
  return readCluster(
    options,
    () => options.namespace,
    (live) => (target ? upgradeOfCluster(live, target) : checkLive({ ...live, requested })),
  );
}
