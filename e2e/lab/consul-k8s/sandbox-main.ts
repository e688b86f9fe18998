// The first process in a sandbox: starts its relays, then its program, and ends as that does.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { relay } from './relay.ts';

const [routes = '', command = '', ...args] = process.argv.slice(2);
const pairs: [string, string][] = JSON.parse(routes);
await Promise.all(pairs.map(([from, to]) => once(relay(from, to), 'listening')));
spawn(command, args, { stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 1));
