// A whole mesh in memory, as its two servers would describe it, and one live check of it.
import { vi } from 'vitest';
import { renderAdvice } from '../../src/api/advice.ts';
import { renderFinding } from '../../src/api/finding.ts';
import { CHECKS } from '../../src/checks/index.ts';
import { checkLive } from '../../src/engine/check-live.ts';
import { explain } from '../../src/explain/index.ts';
import { parseDialled } from '../../src/model/calls/dialled.ts';
import { KnownSetup } from '../../src/net/consul/setup.ts';
import { urlOf } from '../../src/net/http.ts';
import { explainJson, explainText } from '../../src/output/explain.ts';
import { PROXIES } from '../../src/sources/envoy/index.ts';
import { SYSTEM_CLOCK } from '../../src/util/clock.ts';
import { StatusError } from '../../src/util/errors.ts';
import { apiServer } from './api-server.ts';
import { replacePause } from './clock.ts';
import { discoveryAnswers, intentionsTo, isLocal } from './discovery.ts';
import { NAMESPACE } from './objects.ts';
import { standInForProxies } from './proxies.ts';
import { ago } from './registrations.ts';
import { SETTINGS, WALL } from './rules.ts';

/** One has expired by the tests' clock, and the other has not. */
export const CERTIFICATES = {
  expired: `-----BEGIN CERTIFICATE-----
MIIBMjCB5aADAgECAhQL9DxnaQrKYQWusRGIUawJ6Ja7oDAFBgMrZXAwDzENMAsG
A1UEAwwEdGVzdDAeFw0yNjEyMzAwNzMwMDdaFw0yNzAxMjkwNzMwMDdaMA8xDTAL
BgNVBAMMBHRlc3QwKjAFBgMrZXADIQDfQLOsp3TzOm+ICUCZglmGFSTxYD0lbMGO
Buhh+R0XJ6NTMFEwHQYDVR0OBBYEFEOl61gRqB7lTgQH+tiu6l/M5fK8MB8GA1Ud
IwQYMBaAFEOl61gRqB7lTgQH+tiu6l/M5fK8MA8GA1UdEwEB/wQFMAMBAf8wBQYD
K2VwA0EAE+Y3IO5aiXGYlm/AgKRezxOIkK5B1nVq+cjqi+H3wKqDvxbjOGUDytqx
/tHXBhhkI5crGzsF00oZlX25FdSDAA==
-----END CERTIFICATE-----`,
  valid: `-----BEGIN CERTIFICATE-----
MIIBMjCB5aADAgECAhRmScJTOMp/nz1O308ReB+HiCZe6TAFBgMrZXAwDzENMAsG
A1UEAwwEdGVzdDAeFw0yNjEyMzAwNzMwMDdaFw00NjEyMjUwNzMwMDdaMA8xDTAL
BgNVBAMMBHRlc3QwKjAFBgMrZXADIQDCgcnvlz0v4fmplRAcI9Ve89viN5bdUIk3
00CGeMiwGaNTMFEwHQYDVR0OBBYEFNNksbl3HVVP3Xbs8mxzmMROji9DMB8GA1Ud
IwQYMBaAFNNksbl3HVVP3Xbs8mxzmMROji9DMA8GA1UdEwEB/wQFMAMBAf8wBQYD
K2VwA0EA78BnwYP1qE5zn4kztmpDBf2LEMAd65/ZWULwYmdZ54s6/977KsJXkhTm
pLCOcTyUZKUCndJcZXJmezYlSxXSBw==
-----END CERTIFICATE-----`,
};

export const WEBHOOK = 'consul-connect-injector.consul.hashicorp.com';
const INJECTOR = 'consul-connect-injector';
const HOST = { name: 'n', address: '192.0.2.200' };
const VIRTUAL = { Node: 'n-virtual', ID: '', Address: HOST.address, Meta: { 'synthetic-node': 'true' } };

export function member(Name, Addr, { Status = 1, ...Tags } = {}) {
  return { Name, Addr, Status, Tags: { id: `id-${Name}`, dc: 'dc1', role: 'node', ...Tags } };
}

const server = (index, Status, tags) =>
  member(`server-${index}`, `192.0.2.21${index}`, { role: 'consul', port: '8300', expect: '3', Status, ...tags });

function controlPlane({
  ready = 1,
  caBundle = CERTIFICATES.valid,
  installed = '1.9.11',
  webhookUrl,
  objects,
  flags = '',
}) {
  const metadata = { name: INJECTOR, uid: INJECTOR, creationTimestamp: ago(9000) };
  const clientConfig = {
    caBundle: btoa(caBundle),
    ...(webhookUrl ? { url: webhookUrl } : { service: { namespace: 'consul', name: INJECTOR } }),
  };
  const command = [`inject-connect -allow-k8s-namespace=* -acl-auth-method=ours ${flags}`];
  const available = { type: 'Available', status: ready ? 'True' : 'False', lastTransitionTime: ago(9000) };
  return [
    { kind: 'MutatingWebhookConfiguration', metadata, webhooks: [{ name: WEBHOOK, clientConfig }] },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { ...metadata, namespace: 'consul', generation: 2, labels: { component: 'connect-injector' } },
      spec: { template: { spec: { containers: [{ name: 'injector', image: `consul-k8s:${installed}`, command }] } } },
      status: { observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: ready, conditions: [available] },
    },
    {
      kind: 'Node',
      metadata: { name: HOST.name, uid: HOST.name },
      status: { addresses: [{ address: HOST.address }], conditions: [{ type: 'Ready', status: 'True' }] },
    },
  ].filter(
    ({ kind }) =>
      kind !== 'Deployment' || !objects.some((each) => each.kind === kind && each.metadata.name === INJECTOR),
  );
}

export function consulServer(state) {
  const { entries, nodes, sessions, tokens, leader = '192.0.2.210:8300', root, serverDown } = state;
  const servers = [0, 1, 2].map((index) => server(index, serverDown && index === 2 ? 4 : 1, state.serverTags));
  const rows = [VIRTUAL, ...nodes].map((row) => ({ Datacenter: 'dc1', ModifyIndex: 1, ...row }));
  const on = (node) => entries.filter((entry) => isLocal(entry) && (entry.Node ?? VIRTUAL.Node) === node);
  const answers = {
    ...discoveryAnswers(state, (entry) => rows.find(({ Node }) => Node === entry.Node) ?? rows[0]),
    'status/leader': () => leader,
    'status/peers': () => servers.map(({ Addr }) => `${Addr}:8300`),
    'operator/autopilot': () => ({ Servers: [] }),
    'agent/members': () => [...servers, ...state.members],
    'catalog/nodes': () => rows,
    'catalog/node-services': (name) => ({ Node: rows.find(({ Node }) => Node === name) ?? null, Services: on(name) }),
    'catalog/service': (name) =>
      rows.flatMap((row) =>
        on(row.Node)
          .filter(({ Service }) => Service === name)
          .map(({ ID, Address, Meta }) => ({
            ...row,
            NodeMeta: row.Meta,
            ServiceID: ID,
            ServiceName: name,
            ServiceAddress: Address,
            ServiceMeta: Meta,
          })),
      ),
    'session/node': () => sessions,
    'internal/acl': () => [{ Allow: false }],
    'acl/tokens': () => tokens,
    'acl/roles': () => state.roles,
    'acl/policy': (id) => state.roles.flatMap(({ Policies }) => Policies).find(({ ID }) => ID === id),
    peerings: () => state.peerings,
    'connect/ca': () => ({ Roots: [{ Active: true, RootCert: root ?? CERTIFICATES.valid }] }),
    'connect/intentions': (verb, query) =>
      verb === 'check'
        ? { Allowed: !state.deniesByDefault }
        : Object.fromEntries(query.getAll('name').map((name) => [name, intentionsTo(state, name)])),
  };
  const setup = new KnownSetup();
  setup.learn('hasNoNamespaces');
  if (!state.forbidden.includes('consul services')) setup.learn('hidesNothing');
  return {
    setup,
    endpoints: async () => [{ address: new URL('http://192.0.2.210:8500'), ip: '192.0.2.210' }],
    async call(path, schema, { query } = {}) {
      const { pathname, searchParams } = urlOf('http://consul', path, query);
      const [, , area, what, name = ''] = pathname.split('/').map(decodeURIComponent);
      state.asked?.push(pathname);
      if ([area, what].some((each) => state.forbidden.includes(`consul ${each}`)))
        throw new StatusError(403, 'Permission denied');
      const answer = answers[area]?.(what, searchParams) ?? answers[`${area}/${what}`]?.(name, searchParams) ?? [];
      return { value: schema.parse(answer), index: 1 };
    },
  };
}

const LISTS = [
  'objects',
  'entries',
  'nodes',
  'members',
  'sessions',
  'tokens',
  'intentions',
  'config',
  'virtualIps',
  'peerings',
  'roles',
  'proxies',
  'forbidden',
  'uninstalled',
];

/** Each part adds to the lists above, or sets a fact of the control plane. */
export function joined(...parts) {
  const lists = LISTS.map((name) => [name, parts.flatMap((part) => part[name] ?? [])]);
  return { ...Object.assign({}, ...parts), ...Object.fromEntries(lists) };
}

export async function inMesh(parts, read, options = {}) {
  const state = joined(...parts);
  const consul = consulServer(state);
  const { envoy, pause, ...probing } = standInForProxies(state);
  const clients = {
    envoy,
    kube: apiServer([...controlPlane(state), ...state.objects], state.forbidden, state.uninstalled, state.kubernetes),
    consul: () => consul,
    settings: { ...SETTINGS, graceMs: 0, ...state.settings },
  };
  const spies = [vi.spyOn(SYSTEM_CLOCK, 'wall').mockReturnValue(WALL), replacePause(pause)];
  const requested = state.proxies.length > 0 ? [PROXIES] : undefined;
  const { hasConsul = true } = state;
  try {
    const result = await read(
      { checks: CHECKS, clients, hasConsul, requested, onProgress() {}, ...options },
      { ...state, probing },
    );
    // A part that cannot be read would make every property hold for nothing.
    if (result.unseen.length > 0 && state.leader !== '' && state.forbidden.length === 0)
      throw new Error(result.unseen.join('; '));
    return printed(result);
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

/** With each finding and piece of advice as it is printed. */
function printed(whole) {
  const { printing, ...result } = whole;
  const findings = result.findings.map((finding) => renderFinding(finding, printing));
  const lead = findings[result.findings.indexOf(result.lead)];
  if (!result.steps) return { ...result, findings };
  const [text, json] = [explainText(whole, false), explainJson(whole)];
  return { ...result, findings, lead, advice: renderAdvice(result.advice, printing), text, json };
}

export const checkMesh = (parts, options = {}) => inMesh(parts, checkLive, options);

/** A call is probed if a part says what the `answer` would be. */
export function explainMesh(parts, type, name, { to, namespace = NAMESPACE, ...options } = {}) {
  const read = (live, { answer, probing }) => {
    const probe = answer && { image: 'busybox', confirm: async () => true, ...probing };
    live.clients.kube.namespace = namespace;
    return explain(live, { type, name }, to === undefined ? undefined : { dialled: parseDialled(to), probe });
  };
  return inMesh(parts, read, options);
}
