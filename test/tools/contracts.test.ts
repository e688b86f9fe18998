// What the compiler and the linter refuse, and that what is installed grants what the code declares.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { afterAll, describe, expect, test } from 'vitest';
import { chart } from '../../e2e/lab/chart.ts';
import { Processes, repositoryRoot, tool } from '../../e2e/lab/processes.ts';
import { CHECKS } from '../../src/checks/index.ts';
import { liveModules } from '../../src/engine/modules.ts';

const processes = new Processes();
afterAll(() => processes.close());

/** Runs one of our tools on a copy of the source, to which these modules are added. */
function withModules(program: string, args: string[], files: Record<string, string>): string {
  const copy = join(processes.folder, program);
  mkdirSync(copy);
  for (const name of ['src', '.oxlintrc.json', 'tsconfig.json', 'package.json']) {
    cpSync(join(repositoryRoot, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(repositoryRoot, 'node_modules'), join(copy, 'node_modules'));
  for (const [name, text] of Object.entries(files))
    writeFileSync(join(copy, 'src/checks/nodes', `new-${name}.ts`), text);
  return spawnSync(join(copy, 'node_modules/.bin', program), args, { cwd: copy, encoding: 'utf8' }).stdout;
}

const refusedIn = (output: string) =>
  [...new Set([...output.matchAll(/^\S*\/new-(\w+)\.ts/gm)].map(([, name]) => name))].toSorted();

test('a repair without limits does not compile', { timeout: 120_000 }, () => {
  const repairWith = (limits: string) => `import type { Repair } from '../../engine/repair.ts';
    export const repair: Repair<string> = { name: 'nodes', permissions: [], target: String, rereads: [], focus: () => ({}),
      describe: String, approvalCost: '', undo: { impossible: '' }, write: () => Promise.reject(new Error()), ${limits} };`;
  const paced = (rest: string) => repairWith(`limits: () => ({ batch: 1, intervalMs: 0, ${rest} })`);
  const output = withModules('tsc', [], {
    limited: paced("removals: { budget: 1, breaker: 1, identify: (name) => ({ name, fingerprint: '' }) }"),
    unlimited: repairWith(''),
    unbudgeted: paced(''),
    unbroken: paced("removals: { budget: 1, identify: (name) => ({ name, fingerprint: '' }) }"),
  });
  expect(refusedIn(output)).toEqual(['unbroken', 'unbudgeted', 'unlimited']);
});

test('the linter keeps a module from the network and from the engine', () => {
  const importing = (source: string) => `export * from '${source}';`;
  const refused = {
    consul: importing('../../net/consul/client.ts'),
    dynamic: "export const http = import('node:http');",
    engine: importing('../../engine/ledger.ts'),
    fetch: "export const reply = fetch('/');",
    http: importing('../../net/http.ts'),
    kube: importing('../../net/kube/client.ts'),
    library: importing('socks-proxy-agent'),
    net: importing('node:net'),
  };
  const output = withModules('oxlint', ['-f', 'unix', 'src/checks'], {
    ...refused,
    input: importing('../../sources/kubernetes/pods/index.ts'),
  });
  expect(refusedIn(output)).toEqual(Object.keys(refused));
});

/** What the modules declare, with these repairs on. */
function declared(repairs: string[]) {
  return liveModules(CHECKS).flatMap(({ requires, optional = [], lookups, repair }) =>
    [...requires, ...optional, ...lookups, ...(repair && repairs.includes(repair.name) ? [repair] : [])].flatMap(
      ({ permissions }) => permissions,
    ),
  );
}

const grants = (group: string, resources: readonly string[], verbs: readonly string[]) =>
  resources.flatMap((resource) => verbs.map((verb) => `${verb} ${resource}.${group}`));

/** The engine's own: its Lease, its objects, its Events, and the policy that vouches for approvers. */
const OWN = / (events|leases|mesh[\w/]+|validatingadmissionpolicybindings)\./;

describe.for([[['services']], [[]]])('with the repairs %j', ([repairs]) => {
  test.for([[[]], [['shop']]])(
    "the chart's roles for the namespaces %j grant what is declared, and no more",
    async ([namespaces]) => {
      const input = JSON.stringify({ namespaces, repair: { services: repairs.length > 0 } });
      const rendered = loadAll(
        await processes.output('helm', tool('helm'), ['template', 'meshhealth', chart, '--values=-'], { input }),
      );
      const granted = rendered.flatMap((role) =>
        (role?.kind?.endsWith('Role') ? role.rules : [])
          .flatMap(({ apiGroups: [group], resources, verbs }) => grants(group, resources, verbs))
          .map((grant: string) => `${role.kind} ${grant}`),
      );
      const needed = declared(repairs).flatMap((permission) => {
        if ('consul' in permission) return [];
        const kind = permission.clusterWide || namespaces.length === 0 ? 'ClusterRole' : 'Role';
        return grants(permission.group, permission.resources, permission.verbs).map((grant) => `${kind} ${grant}`);
      });
      expect(new Set(granted.filter((grant) => !OWN.test(grant)))).toEqual(
        new Set(needed.filter((grant) => !OWN.test(grant))),
      );
    },
  );
});

test.for([
  [['observer'], []],
  [['operator'], ['services', 'nodes']],
  [['observer', 'instances'], ['instances']],
])('the Consul policies %j grant what the repairs %j declare, and no more', ([policies, repairs]) => {
  const text = [...policies, 'tokens']
    .map((name) => readFileSync(join(repositoryRoot, 'config/consul', `${name}.hcl`), 'utf8'))
    .join('');
  const rules = [...text.matchAll(/^(?:(\w+)_prefix "" \{\s+policy| *(intentions|peering|acl)) += "(\w+)"/gm)].map(
    ([, prefixed, plain, access]) => [prefixed ?? plain, access],
  );
  const needed = declared(repairs).flatMap((each) => ('consul' in each ? [[each.consul, each.access]] : []));
  // Write includes read, and sorts after it.
  const strongest = (pairs: string[][]) => Object.fromEntries(pairs.toSorted((a, b) => a[1].localeCompare(b[1])));
  expect(text.match(/^[^#\n]*=/gm)).toHaveLength(rules.length);
  expect(strongest(rules)).toEqual(strongest(needed));
});
