import type { Consul, ConsulAgent } from './agent.ts';
import { eventually } from '../eventually.ts';

export interface CatalogNode {
  ID: string;
  Node: string;
  Address: string;
  CreateIndex: number;
}

export interface Member {
  Name: string;
  Addr: string;
  Status: number;
  Tags: { id: string };
}

export const memberStatus = { alive: 1, failed: 4 };

export async function catalogNode(server: ConsulAgent, name: string): Promise<CatalogNode | undefined> {
  const nodes = await server.get<CatalogNode[]>('/v1/catalog/nodes');
  return nodes.find((node) => node.Node === name);
}

export async function member(server: ConsulAgent, name: string): Promise<Member | undefined> {
  const members = await server.get<Member[]>('/v1/agent/members');
  return members.find((candidate) => candidate.Name === name);
}

export async function nodeId(agent: ConsulAgent): Promise<string> {
  return (await agent.get<{ Config: { NodeID: string } }>('/v1/agent/self')).Config.NodeID;
}

/** Whether the catalog's node of this agent's name has the agent's ID and address. */
export async function catalogMatches(server: ConsulAgent, agent: ConsulAgent): Promise<boolean> {
  const node = await catalogNode(server, agent.name);
  return node?.ID === (await nodeId(agent)) && node.Address === agent.address;
}

/** The "address:port" of each passing instance: what a caller of the service is sent to. */
export async function discover(server: ConsulAgent, service: string): Promise<string[]> {
  const path = `/v1/health/service/${service}?passing`;
  const entries = await server.get<{ Service: { Address: string; Port: number } }[]>(path);
  return entries.map(({ Service }) => `${Service.Address}:${Service.Port}`);
}

/** Registers a service on the agent, as the application beside it would, and returns its "address:port". */
export async function offerService(agent: ConsulAgent, name: string, port = 8080, address = agent.address) {
  // Never a predecessor's ID: Consul 1.16's handler panics on one that it is waiting to delete from a frozen node.
  const ID = `${name}-${await nodeId(agent)}`;
  await agent.put('/v1/agent/service/register', { ID, Name: name, Address: address, Port: port });
  return `${address}:${port}`;
}

/** Starts a client agent, and waits until the leader has given it a passing serfHealth check. */
export async function startClient(consul: Consul, server: ConsulAgent, name: string): Promise<ConsulAgent> {
  const client = await consul.startAgent({ name, join: [server.address] });
  await eventually(`${name} to be healthy in the catalog`, async () => {
    const checks = await server.get<{ Status: string }[]>(`/v1/health/node/${name}`);
    return checks.some((check) => check.Status === 'passing');
  });
  return client;
}
