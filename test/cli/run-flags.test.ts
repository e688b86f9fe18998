import { join } from 'node:path';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { addRunCommand } from '../../src/cli/run.ts';
import { folderWith } from '../support/check.ts';

test.for([
  ['--repair', 'everything', '--repair'],
  ['--service-settle', 'soon', '--service-settle'],
  ['--log-level', 'loud', '--log-level'],
  ['--name', 'n'.repeat(64), '--name'],
  ['--namespaces', '', '--namespaces'],
  ['--metrics-bind-address', '127.0.0.1:metrics', '127.0.0.1:metrics'],
])('run refuses %s %s in one line', async ([flag, value, named]) => {
  const program = new Command().exitOverride().configureOutput({ outputError() {} });
  addRunCommand(program);
  // A value that got through must not start an operator on the developer's cluster.
  const args = ['run', '--kubeconfig', join(folderWith({}), 'absent'), flag, value];
  const refusal = await program.parseAsync(args, { from: 'user' }).catch(String);
  expect(refusal.split('\n')).toEqual([expect.stringContaining(named)]);
});
