// One scene per repair, so that every fault can be tried on each of them.
import { catalogMatches, catalogNode, nodeId } from '../lab/consul/catalog.ts';
import { entriesOn } from '../lab/consul-k8s/catalog.ts';
import { startDatacenter } from '../lab/consul/datacenter.ts';
import { eventually, objectPath, pod, service, type Lab, type Operator } from '../lab/index.ts';
import type { Exchange, ReverseProxy, Rule } from '../lab/proxy.ts';
import { freezeNode } from '../lab/consul/rollback.ts';
import { startSite } from '../lab/consul/site.ts';

/** A request that the operator makes on its way through a repair. */
export type Step = 'live read' | 'ledger write' | 'record write' | 'write' | 'outcome write';

/** An operator at rest, one move away from a repair. The budget allows a single removal. */
export interface Scene {
  readonly operator: Operator;
  restart(): Promise<Operator>;
  /** Applies to the first request of that step. */
  intercept(step: Step, rule: Omit<Rule, 'match'>): void;
  provoke(): Promise<unknown>;
  repaired(): Promise<unknown>;
  /** Puts a sound object, which must be left alone, in the place of the repair's target. */
  replace(): Promise<unknown>;
  /** The target, with whatever any write to it would change. */
  target(): Promise<unknown>;
  /** Has something else repaired, so whatever came earlier has had its chance. */
  witness(): Promise<unknown>;
  /** Like `witness`, after the repair. Where there is a budget, the operator must find it spent. */
  witnessAfterRepair(operator: Operator): Promise<unknown>;
  /** The server's answer to each write that reached it, but for the setting up and the witness. */
  writes(): number[];
}

/** Keeps a request from its server. */
export const UNDELIVERED = { status: 599, body: '' };

function interceptor(steps: Partial<Record<Step, [ReverseProxy, Rule['match']]>>): Scene['intercept'] {
  return (step, rule) => {
    if (!steps[step]) throw new Error(`this repair has no ${step}`);
    const [proxy, match] = steps[step];
    proxy.add({ ...rule, match, times: 1 });
  };
}

const writesRecord =
  (verb: string) =>
  ({ method, path }: Exchange) =>
    method === verb && path.includes('/meshrepairs');

async function serviceScene(lab: Lab, name: string, change: 'create' | 'pin' | 'unpin' | 'delete'): Promise<Scene> {
  const [ns, kube] = await Promise.all([lab.namespace(name), lab.kubeProxy()]);
  const args = ['--namespaces', name, '--service-settle', '1s'];
  const restart = () => lab.startOperator({ name, args, consulAddress: false, through: { kube } });
  const operator = await restart();
  const ours = 'web-mesh';
  const pinned = { app: 'web', 'pod-template-hash': 'one' };
  const web = pod(name, 'web', { labels: pinned, consul: { 'connect-service': 'web' } });
  const theirs = service(name, 'web');
  const replacement = service(name, ours, { selector: { app: 'web' } });
  const moves = {
    create: { provoke: () => lab.api.create(web), repaired: () => ns.waitForService(ours) },
    pin: { provoke: () => lab.api.create(theirs), repaired: () => ns.waitForSelector(ours, pinned) },
    unpin: {
      provoke: () => lab.api.delete(objectPath(theirs)),
      repaired: () => ns.waitForSelector(ours, { app: 'web' }),
    },
    delete: { provoke: () => lab.api.create(theirs), repaired: () => ns.waitForNoService(ours) },
  };
  const earlier = ({ create: [], pin: ['create'], unpin: ['create', 'pin'], delete: ['create'] } as const)[change];
  for (const move of earlier) {
    await moves[move].provoke();
    await moves[move].repaired();
    // A Service is pinned for a Pod that has an address, and otherwise deleted.
    if (move === 'create' && change !== 'delete')
      await lab.api.patch(`${objectPath(web)}/status`, { status: { phase: 'Running', podIP: '198.18.0.1' } });
  }
  // By now the operator's cache holds that address, which the watch brought before this Pod.
  if (change === 'pin' || change === 'unpin') await ns.witness('witness-before');

  const services = `/api/v1/namespaces/${name}/services`;
  return {
    ...moves[change],
    operator,
    restart,
    intercept: interceptor({
      'live read': [kube, ({ method, path, query }) => method === 'GET' && path === services && !query.has('watch')],
      'record write': [kube, (exchange) => writesRecord('POST')(exchange) && exchange.body.includes('"removed"')],
      write: [kube, ({ method, path }) => method !== 'GET' && path.startsWith(services)],
    }),
    async replace() {
      if (change !== 'create') await lab.api.delete(objectPath(replacement));
      await lab.api.create(replacement);
    },
    target: () => lab.api.find(objectPath(replacement)),
    witness: () => ns.witness(),
    witnessAfterRepair: () => ns.witness(),
    writes: () =>
      operator
        .writes()
        .filter((write) => write.resource === 'services' && !write.name?.startsWith('witness'))
        .slice(earlier.length)
        .map(({ code }) => code),
  };
}

/** What the two removals from the catalog have in common. */
function removal(kube: ReverseProxy, consul: ReverseProxy, readPath: string): Pick<Scene, 'intercept' | 'writes'> {
  const isWrite = ({ method, path }: Exchange) => method !== 'GET' && path !== '/v1/internal/acl/authorize';
  return {
    intercept: interceptor({
      'live read': [consul, ({ path, query }) => path === readPath && query.has('consistent')],
      'ledger write': [kube, ({ path, body }) => path.endsWith('/status') && body.includes('"attempted"')],
      'record write': [kube, writesRecord('POST')],
      write: [consul, isWrite],
      'outcome write': [kube, writesRecord('PATCH')],
    }),
    writes: () =>
      consul.exchanges
        .filter((exchange) => isWrite(exchange) && exchange.status !== UNDELIVERED.status)
        .filter(({ body }) => !body.includes('canary'))
        .map(({ status = 0 }) => status),
  };
}

async function nodeScene(lab: Lab, name: string): Promise<Scene> {
  const datacenter = await startDatacenter(lab, name);
  const { server } = datacenter;
  const [kube, consul, client, canary] = await Promise.all([
    lab.kubeProxy(),
    lab.consulProxy(server),
    datacenter.startClient('db'),
    datacenter.startClient('canary'),
  ]);
  const args = ['--namespaces', name, '--repair', 'nodes', '--node-settle', '1s', '--node-budget', '1'];
  const restart = () => lab.startOperator({ name, args, through: { kube, consul } });
  return {
    ...removal(kube, consul, '/v1/catalog/nodes'),
    operator: await restart(),
    restart,
    provoke: () => freezeNode(client),
    repaired: () => eventually('the node to be replaced', () => catalogMatches(server, client)),
    replace: async () =>
      server.put('/v1/txn', [
        { Node: { Verb: 'delete', Node: { Node: client.name } } },
        { Node: { Verb: 'set', Node: { Node: client.name, ID: await nodeId(client), Address: client.address } } },
      ]),
    async target() {
      // The agent may update its own row at any time, but only a removal changes these.
      const { ID, CreateIndex } = (await catalogNode(server, client.name)) ?? {};
      return { ID, CreateIndex };
    },
    async witness() {
      await freezeNode(canary);
      await datacenter.waitForRepair(canary);
    },
    async witnessAfterRepair(operator) {
      await freezeNode(canary);
      await operator.waitForFinding({ name: canary.name, held: 'BudgetSpent' });
    },
  };
}

async function instanceScene(lab: Lab, name: string): Promise<Scene> {
  const [site, kube, consul] = await Promise.all([startSite(lab, name), lab.kubeProxy(), lab.consulProxy()]);
  const node = `${site.host.name}-virtual`;
  const first = await site.run('db-0');
  const restart = () => site.startOperator(['--instance-budget', '1'], { through: { kube, consul } });
  return {
    ...removal(kube, consul, `/v1/catalog/node-services/${node}`),
    operator: await restart(),
    restart,
    provoke: () => site.lose(first),
    repaired: () => site.waitForRemoval('db-0'),
    replace: () => site.run('db-0'),
    target: () => entriesOn(lab.consulServer, node),
    witness: () => site.removeCanary(),
    async witnessAfterRepair(operator) {
      await site.lose(await site.run('canary'));
      await operator.waitForFinding({ name: 'canary', held: 'BudgetSpent' });
    },
  };
}

export interface RepairCase {
  repair: string;
  /** The server's answer to the repair's write. */
  accepted: number;
  writeSteps: Step[];
  stage: (lab: Lab, name: string) => Promise<Scene>;
}

/** The slowest first. They need a lab with Consul. */
export const REPAIRS: RepairCase[] = [
  { repair: 'node replace', accepted: 200, writeSteps: ['ledger write', 'record write', 'write'], stage: nodeScene },
  {
    repair: 'instance removal',
    accepted: 200,
    writeSteps: ['ledger write', 'record write', 'write', 'outcome write'],
    stage: instanceScene,
  },
  ...(['unpin', 'pin', 'delete', 'create'] as const).map((change): RepairCase => ({
    repair: `Service ${change}`,
    accepted: change === 'create' ? 201 : 200,
    writeSteps: change === 'delete' ? ['record write', 'write'] : ['write'],
    stage: (lab, name) => serviceScene(lab, name, change),
  })),
];

export function nameOf(...words: string[]): string {
  return words.join(' ').toLowerCase().replaceAll(' ', '-');
}
