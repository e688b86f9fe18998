import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codeBlocks } from '../../e2e/lab/docs.ts';
import { repositoryRoot } from '../../e2e/lab/processes.ts';

/** These start the tests themselves, or need a registry. */
const FOR_MAINTAINERS = ['docs/testing.md', 'docs/real-node.md', 'docs/performance.md'];
/** `npm test`, and the demo, which has a scenario of its own. */
const README_OPENING = 'README.md: ';

const filesIn = (folder) =>
  readdirSync(join(repositoryRoot, folder), { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`);

test('every block of commands in the manual is run by a scenario', () => {
  const scenarios = filesIn('e2e')
    .filter((path) => path.endsWith('.ts'))
    .map((path) => readFileSync(join(repositoryRoot, path), 'utf8'));
  const calls = scenarios.join('').matchAll(/documented\(\s*'(.*?)',\s*(['"])(.*?)\2/g);
  const run = new Set([README_OPENING, ...[...calls].map(([, page, , section]) => `${page}: ${section}`)]);
  const sections = ['README.md', ...filesIn('docs')]
    .filter((page) => page.endsWith('.md') && !FOR_MAINTAINERS.includes(page))
    .flatMap((page) =>
      codeBlocks(page).flatMap(({ language, section }) => (language === 'sh' ? `${page}: ${section}` : [])),
    );
  expect(sections.length).toBeGreaterThan(run.size / 2);
  expect(sections.filter((section) => !run.has(section))).toEqual([]);
});
