import { execFileSync } from 'node:child_process';

// Two network namespaces and one link, so that the node can be cut off from a control plane that still works.
export const CONTROL_ADDRESS = '198.18.0.1';
export const NODE_ADDRESS = '198.18.0.2';
export const CONSUL_ADDRESS = '198.18.0.3';
export const POD_RANGE = '198.19.0.0/24';
export const DNS_ADDRESS = '10.96.0.10';
const SERVICE_RANGE = '10.96.0.0/16';

/** Put before a command, to run it on the node's network. */
export const ON_NODE = ['nsenter', '--net=/run/netns/node'];

export function requireSandbox(): void {
  if (!process.env.MESHHEALTH_SANDBOX) throw new Error('These tests run only through "npm run test:cluster".');
}

/** Neither side gets a default route. */
export function makeNetwork(): void {
  requireSandbox();
  const script = `
    ip netns add node
    ip link add to-node type veth peer name eth0 netns node
    ip address add ${CONTROL_ADDRESS}/24 dev to-node
    ip address add ${CONSUL_ADDRESS}/24 dev to-node
    ip link set to-node up
    ip -n node address add ${NODE_ADDRESS}/24 dev eth0
    ip -n node link set eth0 up
    ip -n node link set lo up
    ip route add ${POD_RANGE} via ${NODE_ADDRESS}
    ip -n node route add ${SERVICE_RANGE} dev eth0`;
  execFileSync('sh', ['-ec', script]);
}
