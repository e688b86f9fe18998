import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Endpoints, V1Service, V1ServiceSpec } from '@kubernetes/client-node';
import type { ControlPlane } from '../lab/kubernetes/control-plane.ts';
import { eventually } from '../lab/eventually.ts';
import type { KubeApi } from '../lab/kubernetes/kube-api.ts';
import type { Processes } from '../lab/processes.ts';
import { CONTROL_ADDRESS, DNS_ADDRESS } from './network.ts';
import { nodeProgram } from './programs.ts';

/** Makes a Service for a process that runs beside the control plane. */
export async function publish(api: KubeApi, path: string, ip: string, spec: V1ServiceSpec): Promise<void> {
  const [namespace, name] = path.split('/');
  const head = { apiVersion: 'v1', metadata: { namespace, name } };
  await api.create<V1Service>({ ...head, kind: 'Service', spec });
  await api.create<V1Endpoints>({ ...head, kind: 'Endpoints', subsets: [{ addresses: [{ ip }], ports: spec.ports }] });
}

/** Starts CoreDNS, which Pods reach through kube-proxy. It forwards nothing. */
export async function startDns(processes: Processes, { api, kubeconfig }: ControlPlane): Promise<void> {
  const corefile = join(processes.folder, 'Corefile');
  writeFileSync(
    corefile,
    `.:53 {
      bind ${CONTROL_ADDRESS}
      ready ${CONTROL_ADDRESS}:8181
      kubernetes cluster.local {
        kubeconfig ${kubeconfig} lab
      }
    }`,
  );
  const coredns = processes.start('coredns', nodeProgram('coredns'), ['-conf', corefile]);
  const ports = [{ name: 'dns', port: 53, protocol: 'UDP' }];
  await publish(api, 'kube-system/kube-dns', CONTROL_ADDRESS, { clusterIP: DNS_ADDRESS, ports });
  await eventually('CoreDNS', async () => {
    coredns.assertRunning();
    return (await fetch(`http://${CONTROL_ADDRESS}:8181/ready`)).ok;
  });
}
