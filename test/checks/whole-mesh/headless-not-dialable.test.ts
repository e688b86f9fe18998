import { describe, test } from 'vitest';
import { config, defaults } from '../../support/calls.ts';
import { headlessSet } from '../../support/faults.ts';
import { configEntry, expectFindings, NO_CONSUL, silencing } from '../../support/whole-mesh.ts';

const db = (options?) => headlessSet({ namespace: 'shop', name: 'db' }, options);
const DIRECTLY = { TransparentProxy: { DialedDirectly: true } };
const FOUND = ['warning HeadlessNotDialable db'];

// prettier-ignore
describe('a headless Service', () => test.for([
  ['of a StatefulSet', [db()], FOUND, 'db-pods', '"dialedDirectly":true', 'declared upstream'],
  ['the same, without Consul', [db(), NO_CONSUL], FOUND],
  ['the same, where the ProxyDefaults may not be listed', [db(), NO_CONSUL, { forbidden: ['proxydefaults'] }], []],
  ['with a ServiceDefaults to patch', [db(), configEntry('ServiceDefaults', 'db', {})], FOUND, 'patch servicedefaults'],
  ['with dialedDirectly, as the advice has it', [db(), configEntry('ServiceDefaults', 'db', { transparentProxy: { dialedDirectly: true } })], []],
  ['with it for every service, in Consul alone', [db(), config('proxy-defaults', 'global', DIRECTLY)], []],
  ['with it for another service', [db(), defaults('web', DIRECTLY)], FOUND],
  ['of one Pod', [db({ replicas: 1 })], []],
  ['with no transparent proxy', [db({ redirect: false })], []],
  ['whose port is excluded', [db({ consul: { 'transparent-proxy-exclude-inbound-ports': '80' } })], []],
  ['silenced', [db(silencing('HeadlessNotDialable'))], []],
])('%s', expectFindings));
