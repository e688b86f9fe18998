// Follows docs/adding-a-check.md on a copy of the repository.
import { execFile } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { folderWith } from '../support/check.ts';

const page = readFileSync('docs/adding-a-check.md', 'utf8');
const COPIED = 'src scripts config crds docs e2e test/support package.json tsconfig.json';

test(
  'the steps of the page give a check that compiles, passes its cases and is indexed',
  { timeout: 120_000 },
  async () => {
    const saved = [...page.matchAll(/Save this as `(\S+)`.*?```ts\n(.*?)```/gs)].map(([, path, text]) => [path, text]);
    const [[source], [cases]] = saved;
    const copy = folderWith(Object.fromEntries(saved));
    for (const path of COPIED.split(' ')) cpSync(path, join(copy, path), { recursive: true });
    symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
    const read = (path) => readFileSync(join(copy, path), 'utf8');
    const edit = (path, change) => writeFileSync(join(copy, path), change(read(path)));
    const run = (program, ...args) =>
      promisify(execFile)(join(copy, 'node_modules/.bin', program), args, { cwd: copy });

    const from = source.replace('src/checks', '.');
    edit(
      'src/checks/index.ts',
      (text) => `import { defaultAccount } from '${from}';\n${text.replace('\n];', 'defaultAccount];')}`,
    );
    edit('docs/findings.md', (text) => text.replace('## Silencing', `${/```markdown\n(.*?)```/s.exec(page)[1]}\n$&`));

    const [, , { stdout }] = await Promise.all([
      run('tsx', 'scripts/generate.ts'),
      run('tsc'),
      run('vitest', 'run', '--reporter=json', cases),
    ]);
    expect(JSON.parse(stdout)).toMatchObject({ numPassedTests: 2, numFailedTests: 0 });
    expect(read('docs/findings.md')).toMatch(
      /\[DefaultAccount\]\(#defaultaccount\) \| A mesh Pod runs .*WarningFindings/,
    );
    for (const path of ['crds/meshhealths.yaml', 'config/chart/files/alerts.yaml'])
      expect(read(path)).toBe(readFileSync(path, 'utf8'));
  },
);
