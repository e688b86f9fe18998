import { describe, expect, test } from 'vitest';
import { parseDate } from '../../src/util/dates.ts';
import { check, WEB } from '../support/check.ts';
import { Rig, SETTLE_MS } from '../support/engine.ts';

test.for([
  ['2027-01-31', '2027-01-31T00:00:00.000Z'],
  [' 2027-01-31t08:00z', '2027-01-31T08:00:00.000Z'],
  ['2027-01-31 08:00:00+02:00', '2027-01-31T06:00:00.000Z'],
  ...['2027-02-30', '01/02/2027', 'soon 1', '2027-01-31T08:00:00', '2027', ''].map((text) => [text, undefined]),
])('the date %j is %s', ([text, time]) => {
  expect(parseDate(text)).toBe(time && Date.parse(time));
});

test.for([
  ['"2999-01-01"', 1, undefined],
  ['"2001-01-01"', 0, /init container\.$/],
  ['"next week"', 0, /"next week" is no date, so it silences nothing/],
  ['""', 0, /is no date/],
])('an annotation that ends a silence on %s', async ([until, count, message]) => {
  const annotations = `  annotations:\n    meshhealth.dev/ignore: ServiceMissing\n    meshhealth.dev/ignore-until: ${until}\n`;
  const { findings, silenced } = JSON.parse(
    (await check(WEB.replace('spec:\n', `${annotations}spec:\n`), '-o', 'json')).stdout,
  );
  expect(silenced).toBe(count);
  expect(findings.map((finding) => finding.message)).toEqual(message ? [expect.stringMatching(message)] : []);
});

describe('in the operator', () => {
  const HOUR_MS = 3_600_000;
  async function held(silence?) {
    const rig = new Rig();
    const until = new Date(rig.clock.wall() + HOUR_MS).toISOString();
    rig.spec.silences = silence ? [{ reason: 'StaleNode', until, why: 'Known.', ...silence }] : [];
    rig.start().put('a', { hold: 'HasSessions' });
    await rig.clock.advance(2 * SETTLE_MS);
    return rig;
  }

  test('a silence of the spec ends with no event, and what it hid was never resolved', async () => {
    const rig = await held({ name: 'a' });
    expect([rig.findings, [...rig.muted.values()].flat().length]).toEqual([[], 1]);
    await rig.clock.advance(HOUR_MS);
    expect([rig.holds, [...rig.muted.values()].flat(), rig.resolved]).toEqual([{ a: 'HasSessions' }, [], []]);
  });

  test.for([{ name: 'b' }, { namespace: 'shop' }, { reason: 'MemberFailed' }])('%j silences another', async (other) => {
    expect((await held(other)).holds).toEqual({ a: 'HasSessions' });
  });

  test('a finding is resolved once when it clears, and not if it never settled', async () => {
    const rig = await held();
    rig.put('b');
    await rig.clock.advance(1000);
    for (const name of ['a', 'b']) rig.delete(name);
    await rig.clock.advance(2 * SETTLE_MS);
    expect(rig.resolved.map(({ subject }) => subject.name)).toEqual(['a']);
  });
});
