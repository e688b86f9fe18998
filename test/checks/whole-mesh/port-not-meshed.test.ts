import { describe, test } from 'vitest';
import { multiPort } from '../../support/calls.ts';
import { soundApp } from '../../support/faults.ts';
import { expectFindings, silencing } from '../../support/whole-mesh.ts';

const offering = (port, options = {}) => [
  soundApp(
    { namespace: 'shop', name: 'web' },
    { services: [{ spec: { ports: [{ name: 'http', port: 80 }, port] } }], ...options },
  ),
];
const SECOND = { name: 'rpc', port: 9080 };

// prettier-ignore
describe('a second port', () => test.for([
  ['that the mesh does not carry', offering(SECOND), ['warning PortNotMeshed web'], 'offers port 9080', 'only port 80', 'exclude-inbound-ports'],
  ['excluded from redirection, as the advice has it', offering(SECOND, { consul: { 'transparent-proxy-exclude-inbound-ports': '9080' } }), []],
  ['for metrics, by its name', offering({ name: 'metrics', port: 9080 }), []],
  ['for metrics, by the annotation', offering(SECOND, { consul: { 'service-metrics-port': '9080' } }), []],
  ['to the same target', offering({ ...SECOND, targetPort: 80 }), []],
  ['for UDP', offering({ ...SECOND, protocol: 'UDP' }), []],
  ['with no transparent proxy', offering(SECOND, { redirect: false }), []],
  ['of a multi-port Pod', [multiPort('web', { web: 8080, rpc: 9080 })], []],
  ['silenced', offering(SECOND, silencing('PortNotMeshed')), []],
])('%s', expectFindings));
