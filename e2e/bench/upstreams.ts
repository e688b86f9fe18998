// What one Pod's annotation can make a check of the whole cluster cost.
import { setTimeout as sleep } from 'node:timers/promises';
import { objectPath, pod, service, startLab } from '../lab/index.ts';
import { note, verdict } from './gauges.ts';
import { inParallel } from './running-mesh.ts';
import { compare, costOfCommand } from './scaling.ts';

const SERVICES = Array.from({ length: 600 }, (_, index) => `service-${index}`);
const unknown = (length: number): string => Array.from({ length }, (_, index) => `gone${index}:${index + 1}`).join();

export async function upstreams(): Promise<void> {
  const lab = await startLab({ consul: true });
  try {
    await lab.namespace('shop');
    await lab.api.create(service('shop', 'web'));
    await inParallel(SERVICES, (name) => {
      const proxy = { Kind: 'connect-proxy', Port: 1, Proxy: { DestinationServiceName: name } };
      const Service = { ...proxy, Service: `${name}-sidecar-proxy` };
      return lab.consulServer.put('/v1/catalog/register', { Node: 'vm', Address: '192.0.2.1', Service });
    });
    const servers = ['--kubeconfig', lab.controlPlane.kubeconfig, '--consul-address', lab.consulServer.url];
    const costWith = async (declared: string) => {
      const consul = { 'connect-inject-status': 'injected', 'consul-k8s-version': 'v1.9.11' };
      const caller = pod('shop', 'web', { consul: { ...consul, 'connect-service-upstreams': declared } });
      await lab.api.create(caller);
      // Its grace period has to pass.
      await sleep(2000);
      const cost = costOfCommand(['check', '--grace', '1s', '--fail-on', 'warning', ...servers], 1);
      await lab.api.delete(objectPath(caller));
      return cost;
    };
    const [one, many] = [await costWith(unknown(1)), await costWith(unknown(15_000))];
    note(`check: ${one.cpu.toFixed(2)} s with one unknown upstream, and ${many.cpu.toFixed(2)} s with 15,000`);
    verdict('processor time with 15,000 unknown upstreams, over one', many.cpu / one.cpu, 2);
    const withPortOf = (digits: number) => costWith(`gone:${'1'.repeat(digits)}x`);
    compare("the digits of an upstream's port, to 200,000", [await withPortOf(20_000), await withPortOf(200_000)]);
  } finally {
    await lab.stop();
  }
}
