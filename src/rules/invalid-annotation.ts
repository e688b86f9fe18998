import { consulKey } from '../mesh/annotations.ts';
import { quoted } from '../mesh/text.ts';
import { annotate } from './advice.ts';
import { annotationFaults } from './hazards.ts';
import type { PodRule } from './rule.ts';
import { withdrawalFrom } from './withdrawal.ts';

export const invalidAnnotation: PodRule = {
  reason: 'InvalidAnnotation',
  applies: (pod) => annotationFaults(pod).length > 0,
  explain: ({ workload, pods }, { namespace }) => {
    const [pod] = pods;
    const faults = annotationFaults(pod);
    const sentences = faults.map(({ key, problem }) => `${key} ${quoted(pod.annotations[key] ?? '')} ${problem}.`);
    const withdrawal = withdrawalFrom(pods, namespace);
    const purpose = faults.some(({ key }) => key === consulKey.upstreams)
      ? 'Write each upstream as NAME:PORT, or drop the entries that are not'
      : 'Correct it';
    return {
      severity: 'error',
      message: [...sentences, withdrawal?.note ?? 'No Service is generated for such a Pod.'].join(' '),
      advice: annotate(workload, purpose, Object.fromEntries(faults.map(({ key, correction }) => [key, correction]))),
      remedy: withdrawal?.remedy,
      field: faults[0]?.key,
    };
  },
};
