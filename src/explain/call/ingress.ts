// The first two hops of a gateway, which dials nothing itself: its listeners say what it calls.
import { step } from '../../api/advice.ts';
import { sh } from '../../api/command.ts';
import { isLoopback } from '../../model/calls/dialled.ts';
import type { CallPod } from '../../model/calls/ends.ts';
import { domainsOf, routeFor, type IngressRoute } from '../../model/calls/ingress.ts';
import { INGRESS_ROUTES } from '../../sources/consul/places.ts';
import { unique } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { failed, ok, unchecked } from '../step.ts';
import type { Resolved, Routed } from './address.ts';
import { servedByApiGateway, type Served } from './api-gateway.ts';
import { resolve } from './name.ts';
import { SERVICE_READ, type Tracing } from './tracing.ts';

const NAME = 'routed';

type Gateway = NonNullable<CallPod['gateway']>;

/** The target is what a client asks the gateway for, or else a service that it should serve. */
export async function fromGateway(gateway: Gateway, tracing: Tracing): Promise<[Resolved, Routed]> {
  const { host, port, bare, http } = tracing.dialled;
  if (isLoopback(host) && port !== undefined) return onListener(gateway, port, tracing);
  const all = await servedBy(gateway, tracing);
  if (typeof all === 'string') return [await resolve(tracing), [unchecked(NAME, all)]];
  const nearest = all.routes.toSorted((a, b) => Number(b.port === port) - Number(a.port === port));
  const asked = bare ? undefined : routeFor(nearest, http?.authority ?? host, http?.path);
  if (asked && !asked.hosts.includes('*')) return onRoute(asked, all, http?.authority);

  const resolved = await resolve(tracing);
  const wanted = resolved[1]?.callee?.name;
  if (asked && wanted === undefined) return onRoute(asked, all, http?.authority);
  const listed = all.routes.find(({ service }) => service === wanted);
  if (!listed) return [resolved, unserved(gateway, wanted ?? requested(tracing), all)];
  return [resolved, served(listed, listed.hosts[0]?.replace('*', 'any') ?? `${listed.service}.ingress.consul`)[1]];
}

/** Of a call that arrives on one of its ports. A TCP listener has one service, and an HTTP one goes by the Host header. */
export async function onListener(gateway: Gateway, port: number, tracing: Tracing): Promise<[Resolved, Routed]> {
  const { http } = tracing.dialled;
  const arrived: Resolved = [ok('resolves', `port ${port} of the gateway`)];
  const all = await servedBy(gateway, tracing);
  if (typeof all === 'string') return [arrived, [unchecked(NAME, all)]];
  const onPort = { ...all, routes: all.routes.filter((each) => each.port === port) };
  const [first] = onPort.routes;
  if (!first) return [arrived, unserved(gateway, `port ${port}`, all)];
  if (first.protocol === 'tcp') return onRoute(first, onPort, http?.authority);
  if (!http) return [arrived, [unchecked(NAME, `the listener on port ${port} goes by the Host header: give a URL`)]];
  const asked = routeFor(onPort.routes, http.authority, http.path);
  return asked
    ? onRoute(asked, onPort, http.authority)
    : [arrived, unserved(gateway, `the Host ${requested(tracing)}`, onPort)];
}

function requested({ dialled: { host, http } }: Tracing): string {
  return `${http?.authority ?? host}${http && http.path !== '/' ? ` with the path ${http.path}` : ''}`;
}

/** Or why that is not known. */
async function servedBy({ kind, name }: Gateway, tracing: Tracing): Promise<Served | string> {
  if (kind === 'api-gateway') return servedByApiGateway(name, tracing);
  if (kind !== 'ingress-gateway') return `a ${kind} only passes on the calls of sidecars: follow one from its caller`;
  const routes = await tracing.look(INGRESS_ROUTES, name, SERVICE_READ);
  return routes.known ? { routes: routes.value } : routes.why;
}

/** Where a route splits its requests, one that succeeds says nothing of the rest. */
function onRoute(route: IngressRoute, { routes }: Served, host: string | undefined): [Resolved, Routed] {
  if (!route.split) return served(route, host);
  const shares = unique(routes.flatMap(({ match, service }) => (match === route.match ? service : [])));
  return [
    [ok('resolves', 'a route of the gateway')],
    [unchecked(NAME, `it is split among ${listOf(shares, 3)}: give each to --to`), { split: true }],
  ];
}

function served({ service, port, match, tls }: IngressRoute, host: string | undefined): [Resolved, Routed] {
  const callee = { name: service };
  return [
    [ok('resolves', `the gateway's name for ${service}`), { via: 'name', callee }],
    [
      ok(NAME, `by the gateway's listener on port ${port}`),
      { callee, listener: { port, host, tls, path: match?.exact ?? match?.prefix } },
    ],
  ];
}

function unserved({ kind, name }: Gateway, what: string, { routes, partial }: Served): Routed {
  if (partial) return [unchecked(NAME, partial)];
  const services = listOf(unique(routes.map(({ service }) => service)), 3) || 'nothing';
  const hosts = unique(routes.flatMap((route) => domainsOf(route).slice(0, 1)));
  const matching = hosts.length > 0 ? `, by the Host header ${listOf(hosts, 3)}` : '';
  const next =
    kind === 'api-gateway'
      ? step(
          `Give the Gateway ${name} a route for it, or see why its route is not accepted`,
          sh`kubectl get httproutes,tcproutes -A`,
        )
      : step(
          `Add it to a listener of the IngressGateway ${name}, or to a service's hosts there`,
          sh`kubectl get ingressgateways -A`,
        );
  return [failed(NAME, { why: `no listener of ${name} has ${what}; they serve ${services}${matching}`, next })];
}
