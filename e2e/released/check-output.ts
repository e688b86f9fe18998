import { expect } from 'vitest';
import type { Finding } from '../lab/operator.ts';
import { fieldsIn, lost } from './names.ts';

type Checked = Finding & { node?: string; file?: string; line?: number };

/** Of two outputs of `check -o json`, the second has every field and finding of the first. Prose may differ. */
export function expectSameFindings(released: string, current: string): void {
  const [was, now] = [released, current].map((output) => JSON.parse(output));
  const identities = (findings: Checked[]) =>
    findings.map(({ reason, severity, subject, node, held, file, line }) =>
      [reason, severity, subject.kind, subject.namespace, subject.name, node, held, file, line].join(' '),
    );
  expect(lost(fieldsIn(was), fieldsIn(now))).toEqual([]);
  expect(lost(identities(was.findings), identities(now.findings))).toEqual([]);
}
