// 150,000 Pods would take an hour to create, so Pods and Services are replayed. All else goes to a real API server.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, request as forward } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesObject } from '@kubernetes/client-node';
import { eventually, type Lab } from '../lab/index.ts';
import { grantAccess } from '../lab/operator-access.ts';
import { bundle } from '../lab/operator.ts';
import { fleetPod, fleetService, namespaceOf, REPLICAS, uidOf, withFleet, workloadOf } from './fleet.ts';
import { letSettle, note, peakMiB, seconds, verdict } from './gauges.ts';

const PODS = 150_000;

/** Copies of an object that a real server has stored, each under names of its own. */
async function replayer(lab: Lab, plural: string, original: KubernetesObject): Promise<(index: number) => string> {
  const stored = await lab.api.get(`/api/v1/namespaces/${namespaceOf(0)}/${plural}/${original.metadata?.name}`);
  const { name, uid } = stored.metadata;
  const owner = uidOf(workloadOf(0));
  const words = [uid, owner, name, owner.slice(0, 8), namespaceOf(0), workloadOf(0)];
  // A list's items come without their type.
  const pieces = JSON.stringify({ ...stored, kind: undefined, apiVersion: undefined }).split(
    new RegExp(`(${words.join('|')})`),
  );
  return (index) => {
    const [app, id] = [workloadOf(index), uidOf(workloadOf(index))];
    const own = [
      uidOf(plural + index),
      id,
      plural === 'pods' ? `${app}-${id.slice(0, 8)}-${index}` : app,
      id.slice(0, 8),
      namespaceOf(index),
      app,
    ];
    return pieces.map((piece, position) => (position % 2 === 1 ? own[words.indexOf(piece)] : piece)).join('');
  };
}

function page(url: URL, step: number, render: (index: number) => string): string {
  const first = Number(url.searchParams.get('continue'));
  const end = Math.min(first + Number(url.searchParams.get('limit')) * step, PODS);
  const items = Array.from({ length: (end - first) / step }, (_, offset) => render(first + offset * step));
  const metadata = { resourceVersion: '1', continue: end < PODS ? String(end) : undefined };
  return `{"kind":"List","apiVersion":"v1","metadata":${JSON.stringify(metadata)},"items":[${items.join()}]}`;
}

export function synthetic(): Promise<void> {
  return withFleet(async (fleet) => {
    const { lab } = fleet;
    await fleet.growTo(1);
    const [pod, service] = [await replayer(lab, 'pods', fleetPod(0)), await replayer(lab, 'services', fleetService(0))];
    const { controlPlane } = lab;
    const certificate = controlPlane.servingCertificate();
    let podWatch: ServerResponse | undefined;
    const server = createServer(certificate, (request: IncomingMessage, response: ServerResponse) => {
      const url = new URL(request.url ?? '', controlPlane.url);
      const isPods = url.pathname === '/api/v1/pods';
      if (!isPods && url.pathname !== '/api/v1/services') {
        const { method, headers } = request;
        const onward = forward(url, { method, headers, ca: certificate.cert }, (reply) => {
          response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
          reply.on('error', () => response.destroy()).pipe(response);
        });
        request.pipe(onward.on('error', () => response.destroy()));
      } else if (url.searchParams.has('watch')) {
        response.flushHeaders();
        setTimeout(() => response.end(), Number(url.searchParams.get('timeoutSeconds')) * 1000).unref();
        if (isPods) podWatch = response;
      } else {
        response.end(isPods ? page(url, 1, pod) : page(url, REPLICAS, service));
      }
    });
    await once(server.listen(6444, controlPlane.address), 'listening');
    try {
      await measure(lab, `https://${controlPlane.address}:6444`, () =>
        podWatch?.end('{"type":"ERROR","object":{"code":410}}\n'),
      );
    } finally {
      server.close().closeAllConnections();
    }
  });
}

async function measure(lab: Lab, url: string, expireWatch: () => void): Promise<void> {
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
    const listed = (): boolean => child.stdout().split('watching pods').length > lists + 1;
    const time = await seconds(() => eventually(phase, listed, { timeoutMs: 600_000 }));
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
  verdict('peak memory at 150,000 synthetic Pods', peakMiB(child), 300, ' MiB');
  verdict('the longest event-loop stall there', slowest * 1000, 250, ' ms');
  await child.kill();
  await pinging;
}
