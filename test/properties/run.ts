import fc from 'fast-check';
import { expect } from 'vitest';
import { getOrCreate } from '../../src/util/collections.ts';

const SEED = Number(process.env.PROPERTY_SEED ?? 1);
const SCALE = Number(process.env.PROPERTY_SCALE ?? 1);

/**
 * Checks a property, then that its cases got to each of `reaching`: one that never arises would pass for nothing.
 * The cases in `first` are not left to chance.
 */
export async function holds(arbitrary, { runs, reaching, first = [] }, check) {
  const reached = new Set();
  const property = fc.asyncProperty(arbitrary, async (value) => {
    await check(value, (name) => reached.add(name));
  });
  await fc.assert(property, { seed: SEED, numRuns: Math.ceil(runs * SCALE), examples: first.map((each) => [each]) });
  // A sample is too small for the rare cases. `npm test` runs at full scale.
  if (SCALE < 1) return;
  expect(
    reaching.filter((name) => !reached.has(name)),
    'cases that the generator never reached',
  ).toEqual([]);
}

let unlike = 0;
/** What JSON cannot show makes an input unlike any other. */
const keyOf = (input) =>
  JSON.stringify(input, (_, value) =>
    [Function, Map, Set, RegExp, Error].some((type) => value instanceof type) ? { unlike: ++unlike } : value,
  );

/** Many generated cases come to the same input, which need not be tried twice. */
export function onceForEach(attempt) {
  const outcomes = new Map();
  return (input) => getOrCreate(outcomes, keyOf(input), () => attempt(input));
}

/** The first value, `weight` times as often as one of the others. */
export function mostly(weight, usual, ...others) {
  return fc.oneof({ weight, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: fc.constantFrom(...others) });
}

export const ranks = fc.array(fc.nat(99), { minLength: 23, maxLength: 23 });

export function shuffled(items, order) {
  const ranked = items.map((item, index) => ({ item, rank: order[index % order.length] }));
  return ranked.toSorted((a, b) => a.rank - b.rank).map(({ item }) => item);
}
