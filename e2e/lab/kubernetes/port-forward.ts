// Stands in for the kubelet's port-forward, as pkg/cri/streaming/portforward/websocket.go of k8s.io/kubelet serves it.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Lab } from '../index.ts';

const KUBELET_PORT = 10_250;
/** The first byte of each message. */
const [DATA, ERROR] = [0, 1];

/** One connection, with all that went either way. */
export interface Forwarded {
  /** As NAMESPACE/NAME. */
  pod: string;
  port: number;
  sent: Buffer[];
  received: Buffer[];
}

export class PortForwards {
  readonly connections: Forwarded[] = [];
  readonly #lab: Lab;
  readonly #server;
  readonly #sockets;
  readonly #loopbacks = new Map<string, string>();

  constructor(lab: Lab) {
    this.#lab = lab;
    this.#server = createServer(lab.controlPlane.servingCertificate(), (_, reply) => reply.writeHead(404).end());
    this.#sockets = new WebSocketServer({ server: this.#server, handleProtocols: () => 'v4.channel.k8s.io' });
    this.#sockets.on('connection', (socket, { url = '' }) => {
      const [, pod = '', port] = /^\/portForward\/(.*)\?port=(\d+)$/.exec(url) ?? [];
      this.#forward(socket, { pod, port: Number(port), sent: [], received: [] });
    });
  }

  /** Gives every Node the one kind of address that the lab's API server dials. */
  async start(): Promise<void> {
    const { addresses, api, kubelet } = this.#lab;
    const own = { type: 'ExternalDNS', address: addresses.next() };
    await once(this.#server.listen(KUBELET_PORT, own.address), 'listening');
    for (const [name, address] of kubelet.nodes)
      await api.patch(`/api/v1/nodes/${name}/status`, {
        status: { addresses: [{ type: 'InternalIP', address }, own] },
      });
  }

  /** The address that stands for a Pod's localhost. */
  loopbackOf(pod: string): string {
    if (!this.#loopbacks.has(pod)) this.#loopbacks.set(pod, this.#lab.addresses.next());
    return this.#loopbacks.get(pod)!;
  }

  stop(): void {
    for (const socket of this.#sockets.clients) socket.terminate();
    this.#server.close();
  }

  #forward(socket: WebSocket, connection: Forwarded): void {
    const { pod, port, sent, received } = connection;
    this.connections.push(connection);
    const send = (channel: number, data: Buffer, done?: () => void) =>
      socket.send(Buffer.concat([Buffer.of(channel), data]), done);
    // Each channel opens with the port's number, low byte first.
    for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 255, port >> 8));

    const inPod = connect(port, this.loopbackOf(pod));
    inPod.on('data', (chunk) => {
      received.push(chunk);
      inPod.pause();
      send(DATA, chunk, () => inPod.resume());
    });
    inPod.on('error', (error: NodeJS.ErrnoException) => {
      const cause = error.code === 'ECONNREFUSED' ? 'connect: connection refused' : error.message;
      send(ERROR, Buffer.from(`error forwarding port ${port} to pod ${pod}, uid : ${cause}`));
    });
    inPod.on('close', () => socket.close());
    socket.on('message', (message: Buffer) => {
      if (message[0] !== DATA) return;
      sent.push(message.subarray(1));
      inPod.write(message.subarray(1));
    });
    socket.on('error', () => inPod.destroy()).on('close', () => inPod.destroy());
  }
}
