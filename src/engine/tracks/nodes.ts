import type { ConsulClient } from '../../consul/client.ts';
import type { NodeWatch } from '../../inputs/node-watch.ts';
import type { Logger } from '../../util/log.ts';
import type { NodeAction } from '../../model/problem.ts';
import { NodeRepair } from '../../modules/nodes/repair.ts';
import { surveyNodes } from '../../modules/nodes/evaluate.ts';
import type { Context, Track } from '../reconciler.ts';

export function nodesTrack(client: ConsulClient, watch: NodeWatch, context: Context, log: Logger): Track<NodeAction> {
  const repairer = new NodeRepair(client, log);
  return {
    repair: 'nodes',
    inputs: [watch.catalog, watch.members],
    // A removal ripples through every watcher of the catalog, so they go one at a time.
    pace: { batch: 1, intervalMs: 1000 },
    repairer,
    survey: () => surveyNodes(client, watch.nodes, watch.gossip),
    async afterwards() {
      const unverified = context.ledger.removals.filter(({ repair, awaiting }) => repair === 'nodes' && awaiting);
      for (const removal of unverified) {
        const result = await repairer.verify(removal, Date.now());
        if (!result) continue;
        context.ledger.record({ ...removal, awaiting: undefined });
        context.reporter.repair({
          repair: 'nodes',
          subject: { kind: 'ConsulNode', name: removal.name },
          message: result.message,
          ...(result.verified ? { outcome: 'succeeded' } : { outcome: 'unverified', event: 'NodeReplaced' }),
        });
      }
      // The member poll brings the next pass.
      return Infinity;
    },
  };
}
