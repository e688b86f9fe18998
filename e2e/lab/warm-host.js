// Runs the built program again and again in one process, one run at a time: see warm.ts.
import { randomUUID } from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { Server, Socket } from 'node:net';
import { PerformanceObserver } from 'node:perf_hooks';
import { Readable } from 'node:stream';
import timers from 'node:timers/promises';
import tls from 'node:tls';
import { pathToFileURL } from 'node:url';

// Left to itself, Node 20 agrees on P-384 with a Go server, which doubles the cost of each handshake.
tls.DEFAULT_ECDH_CURVE = 'X25519:P-256:P-384';

/** What an exit would have ended. */
const leftovers = [];

function endWithRun(owner, method, end) {
  const original = owner[method];
  owner[method] = function (...args) {
    const result = original.apply(this, args);
    leftovers.push(() => end(this, result));
    return result;
  };
}

endWithRun(globalThis, 'setTimeout', (_, timer) => clearTimeout(timer));
endWithRun(Socket.prototype, 'connect', (socket) => socket.destroy());
endWithRun(Server.prototype, 'listen', (server) => server.close().closeAllConnections?.());
endWithRun(PerformanceObserver.prototype, 'observe', (observer) => observer.disconnect());

// Node's own makes a timer that cannot be reached.
timers.setTimeout = (ms, value, { signal } = {}) =>
  new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(clearTimeout(timer) ?? signal.reason);
    const timer = setTimeout(() => resolve(signal?.removeEventListener('abort', abort) ?? value), ms);
    signal?.addEventListener('abort', abort, { once: true });
  });
syncBuiltinESMExports();

async function cleanUp() {
  for (const end of leftovers.splice(0)) end();
  for (const signal of ['SIGTERM', 'SIGINT']) process.removeAllListeners(signal);
  process.stdout.removeAllListeners('error');
  for (let turn = 0; turn < 3; turn++) await timers.setImmediate();
  return leftovers.length === 0 && process.getActiveResourcesInfo().length === 0;
}

const exit = process.exit.bind(process);

async function run({ bundle, args, cwd, env, input }) {
  // So a program that has nothing left to wait for ends, as it would in a process of its own.
  process.channel.unref();
  process.argv = [process.execPath, bundle, ...args];
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  Object.defineProperty(process, 'stdin', { value: Readable.from([Buffer.from(input)]), configurable: true });
  process.exitCode = 0;
  const exited = new Promise((resolve) => {
    // An exit with a code comes in the midst of work.
    process.exit = (code) => (code === undefined ? resolve(process.exitCode) : exit(code));
  });
  // The query makes Node run this file anew. The chunks that it imports stay loaded.
  await import(`${pathToFileURL(bundle).href}?${randomUUID()}`);
  const code = await exited;
  // Work that goes on would disturb the next run.
  if (!(await cleanUp())) exit(code);
  process.channel.ref();
  process.send(code);
}

process.on('message', (request) => void run(request));
