// Config entries that are refused, each with the words for it, and some that only look wrong.
import { C } from './objects.ts';

export function entryOf(kind, spec, name = { ProxyDefaults: 'global', Mesh: 'mesh' }[kind] ?? 'web') {
  return { apiVersion: `${C}v1alpha1`, kind, metadata: { name }, spec };
}

const splits = (...weights) =>
  entryOf('ServiceSplitter', {
    splits: weights.map((weight, index) => ({ weight, ...(index > 0 && { service: `other-${index}` }) })),
  });
const route = (http, destination = {}) => entryOf('ServiceRouter', { routes: [{ match: { http }, destination }] });
const resolver = (spec) => entryOf('ServiceResolver', spec);
const sources = (...all) => entryOf('ServiceIntentions', { destination: { name: 'web' }, sources: all });
const listeners = (...all) => entryOf('IngressGateway', { listeners: all.map((each) => ({ port: 80, ...each })) });
const linked = (...services) => entryOf('TerminatingGateway', { services });
const ALLOW = { name: 'api', action: 'allow' };
const TCP = { protocol: 'tcp', services: [{ name: 'db' }] };

// prettier-ignore
export const REFUSED: [words: string, entry: object][] = [
  ['must be global', entryOf('ProxyDefaults', {}, 'defaults')],
  ['must be mesh', entryOf('Mesh', {}, 'global')],
  ['tlsMinVersion must be one of', entryOf('Mesh', { tls: { incoming: { tlsMinVersion: '1.2' } } })],
  ['protocol must be one of', entryOf('ServiceDefaults', { protocol: 'https' })],
  ['protocol must be one of', entryOf('ServiceDefaults', { protocol: 'HTTP' })],
  ['mode must be one of', entryOf('ServiceDefaults', { meshGateway: { mode: 'nearest' } })],
  ['mode is set by the annotation', entryOf('ServiceDefaults', { mode: 'transparent' })],
  ['is set by an annotation', entryOf('ServiceDefaults', { transparentProxy: { outboundListenerPort: 15_002 } })],
  ['overrides[] needs name', entryOf('ServiceDefaults', { upstreamConfig: { overrides: [{ protocol: 'http' }] } })],
  ['destination needs port', entryOf('ServiceDefaults', { destination: { addresses: ['example.com'] } })],
  ['add up to 90', splits(80, 10)],
  ['add up to 0', splits()],
  ['one destination twice', entryOf('ServiceSplitter', { splits: [{ weight: 50 }, { weight: 50 }] })],
  ['not a number', splits('50', '50')],
  ['must start with a slash', route({ pathPrefix: 'v2' })],
  ['only one of pathExact', route({ pathPrefix: '/a', pathExact: '/b' })],
  ['header[] needs present', route({ header: [{ name: 'x' }] })],
  ['no HTTP method', route({ methods: ['FETCH'] })],
  ['has a prefixRewrite', route({ pathRegex: '/a.*' }, { prefixRewrite: '/' })],
  ['a subset that it lacks', resolver({ defaultSubset: 'v2', subsets: { v1: { onlyPassing: true } } })],
  ['lower-case letters', resolver({ subsets: { V1: { onlyPassing: true } } })],
  ['only one of redirect and failover', resolver({ redirect: { service: 'a' }, failover: { '*': { service: 'b' } } })],
  ['redirect needs service', resolver({ redirect: { serviceSubset: 'v1' } })],
  ['policy must be one of', resolver({ loadBalancer: { policy: 'round-robin' } })],
  ['needs sources', sources()],
  ['needs action or permissions', sources({ name: 'api' })],
  ['action must be one of', sources({ name: 'api', action: 'Allow' })],
  ['only one of action and permissions', sources({ ...ALLOW, permissions: [{ action: 'allow', http: { pathExact: '/' } }] })],
  ['one source twice', sources(ALLOW, ALLOW)],
  ['a star only as the whole name', sources({ name: 'api-*', action: 'allow' })],
  ['methods[] must be one of', sources({ name: 'api', permissions: [{ action: 'allow', http: { methods: ['get'] } }] })],
  ['one port twice', listeners(TCP, TCP)],
  ['takes one service', listeners({ protocol: 'tcp', services: [{ name: 'a' }, { name: 'b' }] })],
  ['only if it is http', listeners({ protocol: 'tcp', services: [{ name: '*' }] })],
  ['needs protocol', listeners({ services: [{ name: 'db' }] })],
  ['needs services', listeners({ protocol: 'tcp' })],
  ['one service twice', linked({ name: 'db' }, { name: 'db' })],
  ['both certFile and keyFile', linked({ name: 'db', certFile: '/a' })],
  ['needs consumers', entryOf('ExportedServices', { services: [{ name: 'web' }] }, 'default')],
];

export const ACCEPTED: object[] = [
  splits(33.33, 33.33, 33.34),
  splits(100, 0),
  route({ pathPrefix: '/a', methods: ['get'] }, { prefixRewrite: '/' }),
  resolver({
    defaultSubset: 'v1',
    subsets: { v1: { onlyPassing: true } },
    failover: { '*': { service: 'other' } },
  }),
  sources(ALLOW, { ...ALLOW, peer: 'east' }, { name: '*', action: 'deny' }),
  listeners({ protocol: 'http', services: [{ name: '*' }] }),
  entryOf('ServiceDefaults', { protocol: '', meshGateway: {}, transparentProxy: { dialedDirectly: true } }),
];
