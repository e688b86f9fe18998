// Starts a lab's processes and waits to be ended, so that a test can see what is left behind.
import { claimAddresses } from './addresses.ts';
import { Consul } from './consul/agent.ts';
import { Processes } from './processes.ts';

const processes = new Processes();
await new Consul(processes, await claimAddresses()).startAgent({ name: 'idle' });
process.on('SIGUSR2', () => process.exit(0));
process.stdout.write(`${JSON.stringify({ pids: processes.pids(), folder: processes.folder })}\n`);
