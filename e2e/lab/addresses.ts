import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

const LOCK_PORT = 14_400;

/** A loopback /24 that no other lab uses, so that every server can keep its usual port. */
export interface Addresses {
  /** Such as "127.31.7". */
  readonly prefix: string;
  /** An address that has not been handed out before. */
  next(): string;
  release(): void;
}

/** The claim is a listening socket: the kernel grants it to one process, and frees it when that process dies. */
export async function claimAddresses(): Promise<Addresses> {
  for (;;) {
    const prefix = `127.${randomInt(1, 255)}.${randomInt(0, 256)}`;
    const lock = createServer((connection) => connection.destroy()).unref();
    try {
      await once(lock.listen(LOCK_PORT, `${prefix}.1`), 'listening');
    } catch (error) {
      if (error instanceof Error && 'code' in error && error.code === 'EADDRINUSE') continue;
      throw error;
    }
    let host = 1;
    return {
      prefix,
      next() {
        if (host === 254) throw new Error(`${prefix}.0/24 has no address left`);
        return `${prefix}.${++host}`;
      },
      release: () => void lock.close(),
    };
  }
}
