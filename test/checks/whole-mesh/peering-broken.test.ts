import { describe, expect, test } from 'vitest';
import { app, elsewhere, gateway } from '../../support/calls.ts';
import { configEntry, expectFindings, peering, resource, silencing, uncheckedIn } from '../../support/whole-mesh.ts';

const GATEWAY = gateway('mesh-gateway', { 443: 8443 });
const ACTIVE = peering('east', 'ACTIVE', { imported: ['billing'], exported: ['web'] });
const calling = (name, peer = 'east') => app('web', { upstreams: `${name}.svc.${peer}.peer:1234` });
const dialer = (options = {}) => resource('PeeringDialer', 'east', { conditions: { Synced: 'True' }, ...options });
const exporting = (peer) =>
  configEntry('ExportedServices', 'default', { services: [{ name: 'web', consumers: [{ peer }] }] });

// prettier-ignore
describe('a peering', () => test.for([
  ['that is sound', [GATEWAY, ACTIVE, dialer(), calling('billing'), exporting('east'), elsewhere('billing', { Peer: 'east' })], []],
  ["whose peer's gateway is down", [GATEWAY, ACTIVE, elsewhere('billing', { Peer: 'east', Status: 'critical' })], ['PeeringBroken east'], 'no passing instance of "billing"'],
  ['that fails, however many call over it', [GATEWAY, peering('east', 'FAILING'), dialer(), calling('billing')], ['PeeringBroken east'], 'is FAILING', 'peering-version'],
  ['the same, silenced', [GATEWAY, peering('east', 'FAILING'), dialer(silencing('PeeringBroken'))], []],
  ['that nobody has dialled', [peering('east', 'PENDING')], ['warning PeeringBroken east'], 'has not dialled'],
  ['that is being deleted', [peering('east', 'DELETING')], []],
  ['that does not export an upstream', [GATEWAY, ACTIVE, calling('biling')], ['PeeringBroken web'], 'not exported', 'Did you mean "billing"?'],
  ['that exports nothing', [GATEWAY, peering('east', 'ACTIVE'), calling('billing')], ['PeeringBroken web'], 'not exported'],
  ['that an upstream misspells', [GATEWAY, ACTIVE, calling('billing', 'eats')], ['PeeringBroken web'], 'no such peer', '"east"'],
  ['that an export misspells', [GATEWAY, ACTIVE, exporting('eats')], ['warning PeeringBroken default'], 'no such peer'],
  ['with no mesh gateway', [ACTIVE], ['PeeringBroken mesh-gateway'], 'none is registered'],
  ['with one that is critical', [ACTIVE, { entries: [{ ID: 'g', Service: 'mesh-gateway', Kind: 'mesh-gateway', Address: '192.0.2.80', Port: 8443, ModifyIndex: 1, Status: 'critical' }] }], ['PeeringBroken mesh-gateway'], 'of 1 instance'],
])('%s', expectFindings));

test('without the right to read peerings, they are unchecked', async () => {
  const { why, found } = await uncheckedIn([calling('billing'), { forbidden: ['consul peerings'] }], 'PeeringBroken');
  expect(found).toEqual([]);
  expect(why).toContain('peering');
});
