import { readSessions } from '../consul/catalog.ts';
import type { ConsulClient } from '../consul/client.ts';
import { unknownBecause } from '../io/errors.ts';
import type { CatalogNode, Gossip } from '../mesh/catalog.ts';
import type { Drift, NodeAction } from '../mesh/drift.ts';
import { known, type Source } from '../mesh/source.ts';
import { duplicateNodeNames } from '../rules/duplicate-node-name.ts';
import { mismatches, staleNodes } from '../rules/stale-node.ts';

/** Reads the sessions of the nodes that look stale, then runs the rule. */
export async function surveyNodes(
  client: ConsulClient,
  nodes: readonly CatalogNode[],
  gossip: Gossip,
): Promise<Drift<NodeAction>[]> {
  const sessions = new Map<string, Source<readonly string[]>>();
  for (const { node } of mismatches(nodes, gossip)) {
    sessions.set(node.name, await readSessions(client, node.name).then(known, unknownBecause));
  }
  return [...staleNodes({ nodes, gossip, sessions }), ...duplicateNodeNames(gossip)];
}
