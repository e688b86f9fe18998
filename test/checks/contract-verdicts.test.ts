// The manifests of the contract with consul-k8s. e2e/contract/verdicts.test.ts shows what becomes of them on real servers.
import { describe, expect, test } from 'vitest';
import { CASES, manifestsOf, outcomeOn, verdictIn, verdictOn } from '../../e2e/contract/cases.ts';
import { admitted, liveFindings } from '../support/admitted.ts';
import { findings } from '../support/check.ts';

describe.for(['1.9.11', '2.0.3'])('consul-k8s %s', (version) => {
  test.for(CASES)('$title', async (each) => {
    const { pod, service } = manifestsOf('team', each);
    const outcome = outcomeOn(version, each);
    const manifests = [service, pod, ...(each.afterwards ? [each.afterwards('team', '192.0.2.1')] : [])];
    const text = manifests.map((manifest) => JSON.stringify(manifest)).join('\n');
    const verdict = verdictOn(version, each);
    expect(verdictIn(await findings(text, '--acls', '--consul-k8s-version', version), each)).toEqual(verdict);

    // The webhook's selector passes by a Pod that stays outside.
    const settings = { version, acls: true, bypassed: outcome === 'outside' };
    if (outcome === 'refused') expect(() => admitted([pod], settings)).toThrow(Error);
    else expect(verdictIn(await liveFindings(manifests, settings), each)).toEqual(verdict);
  });
});
