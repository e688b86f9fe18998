import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { dump } from 'js-yaml';
import { documented } from '../lab/docs.ts';
import { deployment, pod, service } from '../lab/index.ts';
import { useLab } from '../lab/shared.ts';
import { startSite } from '../lab/consul/site.ts';

function write(name: string, content: object): void {
  const path = join(lab.processes.folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, dump(content));
}

/** What a command prints, and then its exit code. */
const outcomeOf = (command: string, variables?: Record<string, string>) =>
  lab.shell(`exec 2>&1\n${command}\necho "exit $?"`, variables);

const lab = await useLab({ consul: true });
const site = await startSite(lab, 'shop');
await lab.api.create(pod('shop', 'live'));
await site.register(site.ghost('gone'));
write('deploy/web.yaml', deployment('shop', 'web'));
write('chart/Chart.yaml', { apiVersion: 'v2', name: 'shop', version: '1.0.0' });
write(
  'chart/templates/api.yaml',
  deployment('shop', 'api', { spec: { serviceAccountName: 'other' }, consul: { 'connect-service': 'api' } }),
);
write('chart/templates/service.yaml', service('shop', 'api', { selector: { app: 'api' } }));

test('each opening command of docs/check.md reads the input that it names', async () => {
  const commands = documented('docs/check.md', '').flatMap((block) => block.trim().split('\n'));
  const variables = { CONSUL: lab.consulServer.url, CONSUL_HTTP_ADDR: '' };
  const outcomes = await Promise.all(commands.map((command) => outcomeOf(command, variables)));
  expect(outcomes).toEqual([
    expect.stringMatching(/ServiceMissing.*shop\/live.*catalog was not checked.*exit 1\n$/s),
    expect.stringMatching(/GhostInstance.*shop\/gone.*exit 1\n$/s),
    expect.stringMatching(/ServiceMissing.*deploy\/web\.yaml:\d.*exit 1\n$/s),
    expect.stringMatching(/ServiceAccountMismatch.*shop\/api.*exit 1\n$/s),
  ]);
});

test('the Services that docs/check.md prints are accepted by the API server, and end the finding', async () => {
  for (const block of documented('docs/check.md', 'Output > Printing the missing Services')) {
    expect(await outcomeOf(block)).toMatch(/1 error.*exit 1\n$/s);
  }
  expect(readFileSync(join(lab.processes.folder, 'services.yaml'), 'utf8')).toContain('clusterIP: None');
  expect(await lab.shell('kubectl apply -f services.yaml')).toBe('service/web created\n');
  expect(await lab.shell('meshhealth check -f deploy/ -f services.yaml')).toContain('No findings');
});
