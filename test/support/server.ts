import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** A loopback server for replies that a real one will not give on demand. It closes with the test. */
export async function fakeServer(handle) {
  const server = createServer((request, response) => {
    const json = (body, status = 200, headers = {}) => response.writeHead(status, headers).end(JSON.stringify(body));
    handle({ url: new URL(request.url, 'http://fake'), request, response, json });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Writes a file that goes with the test, and returns its path. */
export function scratchFile(name, content) {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

export function kubeconfigText(server, user = { token: 'secret' }) {
  return JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'u', user }],
  });
}
