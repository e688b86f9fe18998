import { readSessions } from '../../inputs/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { unknownBecause } from '../../util/errors.ts';
import type { CatalogNode, Gossip } from '../../model/catalog.ts';
import type { Problem, NodeAction } from '../../model/problem.ts';
import { known, type Result } from '../../util/result.ts';
import { duplicateNodeNames } from './duplicate-node-name.ts';
import { mismatches, staleNodes } from './stale-node.ts';

/** Reads the sessions of the nodes that look stale, then runs the rule. */
export async function surveyNodes(
  client: ConsulClient,
  nodes: readonly CatalogNode[],
  gossip: Gossip,
): Promise<Problem<NodeAction>[]> {
  const sessions = new Map<string, Result<readonly string[]>>();
  for (const { node } of mismatches(nodes, gossip)) {
    sessions.set(node.name, await readSessions(client, node.name).then(known, unknownBecause));
  }
  return [...staleNodes({ nodes, gossip, sessions }), ...duplicateNodeNames(gossip)];
}
