import { afterAll, expect } from 'vitest';
import { launchInContainer } from '../lab/consul/container.ts';
import { Consul } from '../lab/consul/agent.ts';
import { removeContainers, runSetting } from '../lab/containers.ts';

Consul.launch = launchInContainer(runSetting('LAB_CONSUL_IMAGE'));

afterAll(async () => {
  // A file that fell back to plain processes would pass, and say nothing about the image.
  expect(await removeContainers(), 'containers that this file started').toBeGreaterThan(0);
});
