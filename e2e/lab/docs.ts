import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { repositoryRoot } from './processes.ts';

export interface CodeBlock {
  /** The nearest heading above it, after the one above that: "Services > Withdrawal". */
  section: string;
  language: string;
  text: string;
}

/** The fenced blocks of a page, such as "docs/safety.md". */
export function codeBlocks(page: string): CodeBlock[] {
  const markdown = readFileSync(join(repositoryRoot, page), 'utf8');
  const headings: string[] = [];
  const blocks: CodeBlock[] = [];
  for (const [, level, title, language, text] of markdown.matchAll(/^(#+) (.*)$|^```(\w*)\n([^]*?)^```$/gm)) {
    if (level) headings.splice(level.length - 1, Infinity, title!);
    else blocks.push({ section: headings.slice(1).join(' > '), language: language!, text: text! });
  }
  return blocks;
}

/** The shell blocks of one section, as printed, so that a test runs what the reader would paste. */
export function documented(page: string, section: string): string[] {
  const blocks = codeBlocks(page).filter((block) => block.section === section && block.language === 'sh');
  if (blocks.length === 0) throw new Error(`${page} has no commands under "${section}"`);
  return blocks.map(({ text }) => text);
}
