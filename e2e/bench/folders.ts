// Whether `check -f` grows no faster than a repository, and refuses what is too large at little cost.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import { deployment, service } from '../lab/index.ts';
import { verdict } from './gauges.ts';
import { compare, costOfCheck } from './scaling.ts';

const stream = (...objects: object[]): string => objects.map((each) => dump(each, { skipInvalid: true })).join('---\n');
const entry = (kind: string, name: string, spec: object): object => ({
  apiVersion: 'consul.hashicorp.com/v1alpha1',
  kind,
  metadata: { name, namespace: 'shop' },
  spec,
});

/** The files of one part of a repository, and how many parts the smaller one has. */
const SHAPES: Record<string, [size: number, files: (name: string) => Record<string, string>]> = {
  'folders with config entries': [
    200,
    (name) => ({
      [`${name}/app.yaml`]: stream(
        deployment('shop', name, { consul: { 'connect-service-upstreams': `${name}-db:5432` } }),
        service('shop', name),
        entry('ServiceDefaults', name, { protocol: 'http' }),
        entry('ServiceRouter', name, { routes: [{ destination: { service: 'app-0' } }] }),
      ),
    }),
  ],
  'labelled namespaces': [
    200,
    (name) => ({
      [`${name}/app.yaml`]: stream(
        {
          apiVersion: 'v1',
          kind: 'Namespace',
          metadata: { name, labels: { 'consul.hashicorp.com/transparent-proxy': 'true' } },
        },
        deployment(name, 'web'),
        service(name, 'web'),
      ),
    }),
  ],
  Applications: [
    20,
    (name) => ({
      'chart/Chart.yaml': dump({ apiVersion: 'v2', name: 'web', version: '1.0.0' }),
      'chart/templates/web.yaml': stream(deployment('', 'web'), service('', 'web')),
      [`apps/${name}.yaml`]: stream({
        apiVersion: 'argoproj.io/v1alpha1',
        kind: 'Application',
        metadata: { name },
        spec: { destination: { namespace: name }, source: { path: 'chart', helm: { values: `name: ${name}` } } },
      }),
    }),
  ],
};

export function folders(): void {
  const root = mkdtempSync(join(tmpdir(), 'meshhealth-bench-'));
  const write = (path: string, text: string): void => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  };
  try {
    for (const [shape, [least, filesOf]] of Object.entries(SHAPES)) {
      const costs = [least, 10 * least].map((size) => {
        const folder = mkdtempSync(join(root, 'repository-'));
        // One error, which shows that the check has run.
        write(join(folder, 'lone.yaml'), stream(deployment('lone', 'lone')));
        for (let index = 0; index < size; index++)
          for (const [name, text] of Object.entries(filesOf(`app-${index}`))) write(join(folder, name), text);
        return costOfCheck(folder);
      });
      compare(shape, costs);
    }
    for (const item of ['{}', '[]']) {
      write(join(root, 'large.yaml'), `- ${item}\n`.repeat(5_000_001));
      const { cpu, mib } = costOfCheck(join(root, 'large.yaml'), 2);
      verdict(`the refusal of five million ${item}`, cpu, 5, ' s');
      verdict('its memory', mib, 512, ' MiB');
    }
  } finally {
    rmSync(root, { recursive: true });
  }
}
