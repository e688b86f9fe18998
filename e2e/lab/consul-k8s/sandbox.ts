// The injector listens on every address at fixed ports, and reads its credentials from a Pod's path. So it runs in
// user, mount and network namespaces of its own, which need no root, and Unix sockets carry its connections.
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Child, Processes } from '../processes.ts';
import { relay } from './relay.ts';

export interface Openings {
  /** By the HOST:PORT that the program dials, the one that it reaches. */
  out: Record<string, string>;
  /** Each HOST:PORT on which it is reached. */
  in: string[];
  /** The files of its ServiceAccount. */
  account: Record<string, string>;
}

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

const ENTER = `
ip link set lo up
for address in $ADDRESSES; do ip address replace "$address/32" dev lo; done
mount -t tmpfs none /var/run
mkdir -p ${ACCOUNT}
cp "$FOLDER"/account/* ${ACCOUNT}
exec "$@"
`;

export class Sandbox {
  readonly #processes: Processes;
  readonly #folder: string;
  readonly #addresses: string;
  /** The relays to start inside, as pairs of where each listens and what it dials. */
  readonly #inner: string[][] = [];
  readonly #outer: Server[] = [];

  constructor(processes: Processes, openings: Openings) {
    this.#processes = processes;
    this.#folder = mkdtempSync(join(processes.folder, 'sandbox-'));
    mkdirSync(join(this.#folder, 'account'));
    for (const [name, text] of Object.entries(openings.account))
      writeFileSync(join(this.#folder, 'account', name), text);
    const socket = () => join(this.#folder, `${this.#inner.length}.sock`);
    for (const [dialled, reached] of Object.entries(openings.out)) {
      this.#outer.push(relay(socket(), reached).unref());
      this.#inner.push([dialled, socket()]);
    }
    for (const address of openings.in) {
      this.#outer.push(relay(address, socket()).unref());
      this.#inner.push([socket(), address]);
    }
    this.#addresses = [...Object.keys(openings.out), ...openings.in].map((each) => each.split(':')[0]).join(' ');
  }

  start(name: string, command: string, args: string[], env: Record<string, string>): Child {
    const main = fileURLToPath(new URL('sandbox-main.ts', import.meta.url));
    const inside = [process.execPath, '--import', import.meta.resolve('tsx'), main, JSON.stringify(this.#inner)];
    // The PID namespace ends the program along with the process that we hold.
    const namespaces = ['--map-root-user', '--mount', '--net', '--pid', '--kill-child'];
    return this.#processes.start(
      name,
      'unshare',
      [...namespaces, 'sh', '-ec', ENTER, 'sh', ...inside, command, ...args],
      {
        env: { ...env, ADDRESSES: this.#addresses, FOLDER: this.#folder, PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
      },
    );
  }

  close(): void {
    for (const server of this.#outer) server.close();
  }
}
