// A Node, its virtual node in Consul, and an entry on that.
import { VIRTUAL } from './registrations.ts';

export const NODE = { name: 'n', addresses: ['192.0.2.9'], podRanges: ['192.0.2.0/29'] };
export const virtual = (changes) => ({ ...VIRTUAL, ...changes });
export const entry = (changes) => ({
  id: 'web-web',
  service: 'web',
  address: '192.0.2.1',
  modifyIndex: 1,
  namespace: 'shop',
  pod: 'web',
  podUid: 'uid-Pod-web',
  kubernetesService: 'web',
  ...changes,
});

/** Of the Node's range. */
export const [inside, outside] = ['192.0.2.2', '198.51.100.2'];
