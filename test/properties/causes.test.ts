// A cause hides only what it explains.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeSubject } from '../../src/api/finding.ts';
import { FAULTS, MESH_FAULTS, TEAM_FAULTS, LIVE_REASONS } from '../support/faults.ts';
import { checkMesh } from '../support/mesh.ts';
import { holds } from './run.ts';

const faultsAmong = (table, maxLength) => fc.array(fc.constantFrom(...Object.keys(table)), { maxLength });
const partsOf = (faults, namespace, from = 0) =>
  faults.map((fault, index) => {
    const name = `${namespace}-${from + index}`;
    return FAULTS[fault]({ namespace, name, text: name });
  });

async function errorsOf(parts, reach) {
  const { findings } = await checkMesh(parts);
  for (const { reason } of findings) reach(reason);
  const errors = findings.filter(({ severity }) => severity === 'error');
  return errors.map(({ reason, subject }) => ({ ...subject, title: `${reason} ${describeSubject(subject)}` }));
}

const titlesIn = (errors, namespace) => errors.filter((each) => each.namespace === namespace).map(({ title }) => title);

test("a team's fault removes no error of another team, and never makes the mesh healthy", () =>
  holds(
    fc.record({
      mesh: fc.oneof(fc.constant([]), faultsAmong(MESH_FAULTS, 2)),
      bank: faultsAmong(TEAM_FAULTS, 4),
      shop: faultsAmong(TEAM_FAULTS, 2),
      added: fc.constantFrom(...Object.keys(TEAM_FAULTS)),
    }),
    { runs: 200, reaching: LIVE_REASONS },
    async ({ mesh, bank, shop, added }, reach) => {
      const parts = [...partsOf(mesh, 'mesh'), ...partsOf(bank, 'bank'), ...partsOf(shop, 'shop')];
      const before = await errorsOf(parts, reach);
      const after = await errorsOf([...parts, ...partsOf([added], 'shop', shop.length)], reach);
      for (const namespace of ['bank', undefined])
        expect(titlesIn(after, namespace)).toEqual(expect.arrayContaining(titlesIn(before, namespace)));
      if (before.length > 0) expect(after).not.toEqual([]);
    },
  ));

const others = Object.keys(TEAM_FAULTS).filter((fault) => !/no entry|injector/.test(fault));
const sickBank = () => partsOf(['no entry', ...others], 'bank');
const bankAlone = await errorsOf(sickBank(), () => {});

test.for(Object.keys(TEAM_FAULTS))("%s leaves every one of another team's errors standing", async (added) => {
  const after = await errorsOf([...sickBank(), ...partsOf([added], 'shop')], () => {});
  expect(titlesIn(bankAlone, 'bank').length).toBeGreaterThan(20);
  expect(titlesIn(after, 'bank')).toEqual(titlesIn(bankAlone, 'bank'));
});

test.for(Object.keys(MESH_FAULTS))('%s leaves an error where there was one', async (added) => {
  for (const fault of ['a crashing sidecar', 'no entry', 'a refused entry']) {
    expect(await errorsOf([...partsOf([fault], 'shop'), ...partsOf([added], 'mesh')], () => {})).not.toEqual([]);
  }
});
