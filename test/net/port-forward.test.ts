// A real kubelet needs root, so e2e/cluster has that. This stand-in speaks its protocol, v4.channel.k8s.io: a message
// starts with its channel, 0 for data and 1 for errors, and the first on each channel holds the port.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { readText, send } from '../../src/net/http.ts';
import { KubeClient } from '../../src/net/kube/client.ts';
import { forwardPort } from '../../src/net/kube/port-forward.ts';
import { poolFor } from '../../src/net/transport.ts';
import { kubeconfigText, scratchFile } from '../support/server.ts';

const POD = { namespace: 'shop', name: 'web' };

async function apiServer(onUpgrade) {
  const server = createServer().on('upgrade', (request, socket, head) => {
    onTestFinished(() => void socket.destroy());
    onUpgrade(request, socket, head);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const address = `http://127.0.0.1:${server.address().port}/prefix`;
  return new KubeClient({ kubeconfig: scratchFile('config', kubeconfigText(address, { as: 'eve' })) });
}

function kubelet(onConnection) {
  return apiServer((request, raw, head) =>
    new WebSocketServer({ noServer: true }).handleUpgrade(request, raw, head, (socket) => {
      const say = (channel, body) => socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(body)]));
      for (const channel of [0, 1]) say(channel, [0x38, 0x4a]);
      onConnection({ socket, request, say });
    }),
  );
}

test("bytes go both ways, as the context's user, until the Pod closes", async () => {
  const client = await kubelet(({ socket, request, say }) =>
    socket.on('message', (message) => {
      say(0, `${request.headers['impersonate-user']} ${request.url} ${message[0]} ${message.subarray(1)} `);
      // More than the stream's buffer holds.
      for (let piece = 0; piece < 8; piece++) say(0, 'x'.repeat(32_768));
      socket.close();
    }),
  );
  const stream = await forwardPort(client, { ...POD, name: 'a/b' }, 19_000);
  stream.write('ping');
  expect(await text(stream)).toBe(
    `eve /prefix/api/v1/namespaces/shop/pods/a%2Fb/portforward?ports=19000 0 ping ${'x'.repeat(8 * 32_768)}`,
  );
});

test('it carries HTTP, and one connection serves two requests', async () => {
  let connections = 0;
  const client = await kubelet(({ socket, say }) => {
    connections++;
    socket.on('message', () => say(0, 'HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nLIVE'));
  });
  const transport = { agent: poolFor('http:', () => forwardPort(client, POD, 19_000)) };
  const ready = () => send({ method: 'GET', url: new URL('http://web.invalid/ready'), transport, deadlineMs: 5000 });
  expect([await readText(await ready()), await readText(await ready()), connections]).toEqual(['LIVE', 'LIVE', 1]);
});

test('what was written arrives, though the stream is destroyed at once', async () => {
  const received: string[] = [];
  let closed: Promise<unknown> | undefined;
  const client = await kubelet(({ socket }) => {
    closed = once(socket, 'close');
    socket.on('message', (message) => received.push(String(message.subarray(1))));
  });
  const stream = await forwardPort(client, POD, 19_000);
  stream.write('last', () => stream.destroy());
  await closed;
  expect(received).toEqual(['last']);
});

test("a port on which nothing listens fails the stream with the kubelet's words", async () => {
  const client = await kubelet(({ say }) => say(1, 'connection refused'));
  await expect(text(await forwardPort(client, POD, 19_000))).rejects.toThrow('connection refused');
});

test('a refusal keeps its status and its message', async () => {
  const client = await apiServer((_, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n{"message":"not you"}'));
  await expect(forwardPort(client, POD, 19_000)).rejects.toMatchObject({
    status: 403,
    message: 'Kubernetes answered 403: not you',
  });
});

test.for([
  ['never answers', ''],
  ['never ends its refusal', 'HTTP/1.1 403 Forbidden\r\ncontent-length: 99\r\n\r\n{'],
])('a server that %s is left at the deadline', async ([, reply]) => {
  let left: Promise<unknown> | undefined;
  const client = await apiServer((_, socket) => {
    left = once(socket.resume(), 'end');
    socket.write(reply);
  });
  await expect(forwardPort(client, POD, 19_000, 200)).rejects.toThrow(
    'no connection to port 19000 of Pod shop/web in 0.2 s',
  );
  await left;
});
