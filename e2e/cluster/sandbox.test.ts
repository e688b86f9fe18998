import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedCluster } from './cluster.ts';
import { differences, hostState } from './sandbox/host-state.ts';

test('neither the control plane nor the node has a route out', async () => {
  const cluster = await sharedCluster();
  const defaultRoutes = 'ip -4 route show default table all; ip -6 route show default table all';
  expect(await cluster.shell(defaultRoutes)).toBe('');
  expect(await cluster.node.console(defaultRoutes)).toBe('');
  expect((await cluster.shell('ip -brief link')).match(/^[\w-]+/gm)).toEqual(['lo', 'to-node']);
});

test("the machine's files and kernel settings are read-only", async () => {
  const cluster = await sharedCluster();
  const writable = 'for path in /etc /usr /opt /proc/sys/vm/swappiness; do [ ! -w $path ] || echo $path; done';
  expect(await cluster.node.console(writable)).toBe('');
});

// Here the sandbox stands for the machine.
test('the comparison that ends each run sees a setting, a mount, a link, a route and a rule', async () => {
  const cluster = await sharedCluster();
  const before = hostState('no-such-sandbox');
  writeFileSync('/proc/sys/net/ipv4/tcp_fin_timeout', '59');
  await cluster.shell(`
    mkdir /run/leak && mount -t tmpfs leak /run/leak
    ip link add leak type bridge
    ip route add unreachable 192.0.2.0/24
    nft add table inet leak`);
  const changes = differences(before, hostState('no-such-sandbox'));
  await cluster.shell('umount /run/leak && ip link delete leak && nft delete table inet leak');

  expect(changes).toEqual(
    expect.arrayContaining([
      '+ sysctl /proc/sys/net/ipv4/tcp_fin_timeout = 59',
      expect.stringMatching(/^\+ mount leak \/run\/leak /),
      '+ link leak',
      expect.stringMatching(/^\+ route unreachable 192\.0\.2\.0\/24/),
      '+ rule table inet leak {',
    ]),
  );
});
