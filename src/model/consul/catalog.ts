import ipaddr from 'ipaddr.js';

/** One row of Consul's catalog. */
export interface CatalogNode {
  readonly name: string;
  readonly id: string;
  readonly address: string;
  readonly datacenter: string;
  readonly modifyIndex: number;
  /** Registered by consul-k8s, catalog sync or a person, and not by an agent. */
  readonly agentless: boolean;
  /** Made by consul-k8s to stand for a Kubernetes Node. */
  readonly virtual: boolean;
  readonly meta: Readonly<Record<string, string>>;
  /** As Consul Enterprise names it in the row. */
  readonly partition?: string;
}

export const MEMBER_STATUSES = ['none', 'alive', 'leaving', 'left', 'failed'] as const;

/** One agent, as a server's gossip sees it. */
export interface Member {
  readonly name: string;
  readonly id: string;
  readonly address: string;
  readonly datacenter: string;
  readonly status: (typeof MEMBER_STATUSES)[number];
  readonly server: boolean;
  /** Absent in the default one. */
  readonly partition?: string;
}

/** The member list of each server that answered. */
export type Gossip = readonly (readonly Member[])[];

/** One spelling per address: `::ffff:a.b.c.d` is `a.b.c.d`. A host name is left as it is. */
export function canonicalAddress(address: string): string {
  return ipaddr.isValid(address) ? ipaddr.process(address).toString() : address;
}

/** The same for what is known to be an IP address. Parsing is slow, and only an IPv6 address has several spellings. */
export function plainAddress(address: string): string {
  return address.includes(':') ? canonicalAddress(address) : address;
}

/** The one transaction that swaps a stale row for the live member's. If any guard fails, nothing changes. */
export function swapOperations(node: CatalogNode, member: Member): object[] {
  // A transaction takes tenancy from each operation, and ignores that of its URL and its token.
  const { partition: Partition } = node;
  return [
    // delete-cas ignores the ID, and old snapshots lose the index, so the read guards the ID.
    { Node: { Verb: 'get', Node: { Node: node.name, ID: node.id, Partition } } },
    { Node: { Verb: 'delete-cas', Node: { Node: node.name, ModifyIndex: node.modifyIndex, Partition } } },
    { Node: { Verb: 'set', Node: { Node: member.name, ID: member.id, Address: member.address, Partition } } },
    // Without serfHealth, creating a session fails until the leader's next pass.
    {
      Check: {
        Verb: 'set',
        Check: { Node: member.name, CheckID: 'serfHealth', Name: 'Serf Health Status', Status: 'passing', Partition },
      },
    },
  ];
}

/** A Kubernetes Node, after which consul-k8s names a virtual catalog node. */
export interface KubeNode {
  readonly name: string;
  readonly uid: string;
  readonly addresses: readonly string[];
  /** Its `podCIDRs`: at most one for each address family. */
  readonly podRanges?: readonly string[];
  /** Those that hold, such as Ready. */
  readonly conditions?: readonly string[];
}

/** The Nodes of one name: the one that exists, and those that we saw deleted. */
export type Hosts = (name: string) => readonly Omit<KubeNode, 'uid'>[];
