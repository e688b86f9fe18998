// 150,000 Pods would take an hour to create, so Pods and Services are replayed. All else goes to a real API server.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, request as forward } from 'node:https';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesObject } from '@kubernetes/client-node';
import { eventually, serviceAccount, startLab, type Lab } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { bundle } from '../lab/operator.ts';
import { field, itemsIn, listStart, PROTOBUF } from '../lab/kubernetes/protobuf.ts';
import { fleetPod, fleetService, namespaceOf, REPLICAS, uidOf, workloadOf } from './fleet.ts';
import { letSettle, note, peakMiB, seconds, verdict } from './gauges.ts';

const PODS = 150_000;
/** From here on, every name has the same length for as many Pods as we need. */
const FIRST = 500_000;

/** Copies of an object that a real server has stored, each under names of its own, as one protobuf list. */
async function replayer(lab: Lab, plural: string, original: KubernetesObject, step: number): Promise<() => Readable> {
  const { metadata } = await lab.api.create(original);
  const path = `/api/v1/namespaces/${namespaceOf(FIRST)}/${plural}`;
  const [stored] = itemsIn(await buffer(await lab.api.open('GET', path, undefined, undefined, PROTOBUF)));
  const wordsOf = (index: number, uid = uidOf(plural + index)) => {
    const [app, owner] = [workloadOf(index), uidOf(workloadOf(index))];
    return [uid, owner, `${app}-${owner.slice(0, 8)}-${index}`, owner.slice(0, 8), namespaceOf(index), app];
  };
  const words = wordsOf(FIRST, metadata.uid);
  const item = field(2, stored);
  const pieces = item.toString('latin1').split(new RegExp(`(${words.join('|')})`));
  function* parts() {
    yield listStart((item.length * PODS) / step);
    for (let index = FIRST; index < FIRST + PODS; index += step) {
      const own = wordsOf(index);
      yield Buffer.from(
        pieces.map((piece, at) => (at % 2 === 1 ? own[words.indexOf(piece)] : piece)).join(''),
        'latin1',
      );
    }
  }
  return () => Readable.from(parts());
}

export async function synthetic(): Promise<void> {
  const lab = await startLab();
  try {
    await lab.controlPlane.killControllers();
    await lab.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespaceOf(FIRST) } });
    await lab.api.create(serviceAccount(namespaceOf(FIRST), 'default'));
    const pods = await replayer(lab, 'pods', fleetPod(FIRST), 1);
    const services = await replayer(lab, 'services', fleetService(FIRST), REPLICAS);
    const { controlPlane } = lab;
    const certificate = controlPlane.servingCertificate();
    let podWatch: ServerResponse | undefined;
    // A relist that is quick enough is not logged, so only the watch that follows shows that a list has been taken in.
    let [listsSent, listsTaken] = [0, 0];
    const server = createServer(certificate, (request: IncomingMessage, response: ServerResponse) => {
      const url = new URL(request.url ?? '', controlPlane.url);
      const isPods = url.pathname === '/api/v1/pods';
      // No replayed Pod is one of Consul's own, which are listed by their labels.
      if ((!isPods && url.pathname !== '/api/v1/services') || url.searchParams.has('labelSelector')) {
        const { method, headers } = request;
        const onward = forward(url, { method, headers, ca: certificate.cert }, (reply) => {
          response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
          reply.on('error', () => response.destroy()).pipe(response);
        });
        request.pipe(onward.on('error', () => response.destroy()));
      } else if (url.searchParams.has('watch')) {
        response.flushHeaders();
        setTimeout(() => response.end(), Number(url.searchParams.get('timeoutSeconds')) * 1000).unref();
        if (isPods) [podWatch, listsTaken] = [response, listsSent];
      } else if (url.searchParams.get('limit') === '1') {
        response.end('{"metadata":{"resourceVersion":"1"},"items":[]}');
      } else {
        if (isPods) listsSent++;
        (isPods ? pods : services)().pipe(response.setHeader('content-type', PROTOBUF));
      }
    });
    await once(server.listen(6444, controlPlane.address), 'listening');
    try {
      await measure(lab, `https://${controlPlane.address}:6444`, {
        expireWatch: () => podWatch?.end('{"type":"ERROR","object":{"code":410}}\n'),
        listsTaken: () => listsTaken,
      });
    } finally {
      server.close().closeAllConnections();
    }
  } finally {
    await lab.stop();
  }
}

interface Replay {
  expireWatch: () => void;
  listsTaken: () => number;
}

async function measure(lab: Lab, url: string, { expireWatch, listsTaken }: Replay): Promise<void> {
  const kubeconfig = lab.controlPlane.writeKubeconfig(
    'replay',
    (await grantAccess(lab.controlPlane, 'cluster')).token,
    url,
  );
  const probes = `${lab.addresses.next()}:8081`;
  const flags = ['--kubeconfig', kubeconfig, '--metrics-bind-address', '0', '--health-probe-bind-address', probes];
  const child = lab.processes.start('meshhealth', process.execPath, [bundle, 'run', ...flags]);
  const ping = async (): Promise<string> => (await fetch(`http://${probes}/healthz`)).text();
  await eventually('the probes', ping);

  // No reply can be quicker than the stall that it waits behind.
  let slowest = 0;
  const pinging = (async () => {
    while (child.running()) {
      slowest = Math.max(slowest, await seconds(ping).catch(() => 0));
      await sleep(20);
    }
  })();
  for (const [lists, phase] of ['the first list', 'a relist'].entries()) {
    if (lists > 0) expireWatch();
    const listed = (): boolean => listsTaken() > lists;
    const time = await seconds(() => eventually(phase, listed, { timeoutMs: 600_000, intervalMs: 250 }));
    await eventually(
      'every namespace to be surveyed',
      async () => /True\s+True/.test(await lab.kubectl('get', 'meshhealth')),
      { intervalMs: 1000 },
    );
    await letSettle();
    note(
      `${phase} of ${PODS} synthetic Pods: ${time.toFixed(0)} s, peak ${peakMiB(child).toFixed(0)} MiB, slowest probe ${(slowest * 1000).toFixed(0)} ms`,
    );
  }
  verdict('peak memory at 150,000 synthetic Pods', peakMiB(child), 200, ' MiB');
  verdict('the longest event-loop stall there', slowest * 1000, 250, ' ms');
  await child.kill();
  await pinging;
}
