import { expect, test } from 'vitest';
import { Metrics } from '../../src/operator/metrics.ts';
import { sourceStates } from '../../src/operator/status/status.ts';
import { SourceStatus } from '../../src/util/source-status.ts';

const IDLE = { entries: [], leader: { name: 'lease', leading: true }, queue: { depth: 0, runningSeconds: [] } };

test('a source that is scraped before it turns out to be absent does not stay down', async () => {
  const [metrics, pods, peerings] = [new Metrics(), new SourceStatus('pods'), new SourceStatus('peerings')];
  const scrape = async () => {
    const { text } = await metrics.render({ ...IDLE, sources: sourceStates([pods, peerings]) });
    return text.split('\n').filter((line) => line.startsWith('meshhealth_source_'));
  };
  expect(await scrape()).toContain('meshhealth_source_up{source="peerings"} 0');

  pods.succeed();
  peerings.absenceIn = () => 'This Consul has no peering.';
  peerings.fail(new Error('not found'));
  expect(await scrape()).toEqual([
    'meshhealth_source_up{source="pods"} 1',
    expect.stringContaining('meshhealth_source_last_success_timestamp_seconds{source="pods"}'),
  ]);
});
