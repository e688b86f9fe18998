// What an API gateway serves: the routes that its listeners have accepted, as Kubernetes has them.
import PQueue from 'p-queue';
import type { IngressRoute } from '../../model/calls/ingress.ts';
import { targetOf } from '../../model/calls/ports.ts';
import {
  isBad,
  isSameObject,
  type CustomResource,
  type GatewayListener,
  type NamespacedName,
  type RouteBackend,
} from '../../model/kubernetes/custom-resource.ts';
import { consulName } from '../../model/kubernetes/pod.ts';
import { BACKENDS } from '../../sources/kubernetes/call-ends.ts';
import { RESOURCES_IN, type CustomResources } from '../../sources/kubernetes/custom-resources/index.ts';
import { podAt, serviceAt, type Look, type Tracing } from './tracing.ts';

const RIGHT = 'list on gateways, httproutes and tcproutes';

export interface Served {
  readonly routes: readonly IngressRoute[];
  /** Set if there may be more, in namespaces that cannot be read. */
  readonly partial?: string;
}

/** Or why they are not known. */
export async function servedByApiGateway(name: string, { caller, look }: Tracing): Promise<Served | string> {
  const place = { namespace: caller.namespace, name };
  const everywhere = await look(RESOURCES_IN, undefined, RIGHT);
  const isWhole =
    everywhere.known && !everywhere.value.refused.some((plural) => /^(gateways|httproutes|tcproutes)$/.test(plural));
  const read = isWhole ? everywhere : await look(RESOURCES_IN, place.namespace, RIGHT);
  if (!read.known) return read.why;
  const resources = read.value;
  const listeners = resources.all.find((each) => each.gateway && isSameObject(place, each))?.gateway?.listeners;
  if (!listeners) return `its Gateway is not seen: that needs ${RIGHT}`;
  // The controller can move a listener off a privileged port, and then has its Service lead there.
  const service = await serviceAt(place, look);
  const portOf = ({ port }: GatewayListener): number => {
    const own = service.known ? service.value?.ports.find(({ number }) => number === port) : undefined;
    return (own && targetOf(own, caller.ports)) ?? port;
  };
  const links = resources.all.flatMap((resource) =>
    listenersOf(resource, place, listeners).flatMap((listener) =>
      (resource.route?.rules ?? []).flatMap(({ matches, backends }) =>
        matches.flatMap((match) =>
          backends.map((backend) => ({ resource, listener, match, backend, split: backends.length > 1 })),
        ),
      ),
    ),
  );
  const routes = await new PQueue({ concurrency: 4 }).addAll(
    links.map(({ resource, listener, match, backend, split }) => async (): Promise<IngressRoute> => {
      const hosts = resource.route?.hostnames.length ? resource.route.hostnames : [listener.hostname ?? '*'];
      const protocol = resource.kind === 'TCPRoute' ? 'tcp' : 'http';
      const tls = listener.protocol === 'HTTPS';
      return {
        service: await serviceBehind(backend, resources, look),
        port: portOf(listener),
        protocol,
        hosts,
        match,
        split,
        tls,
      };
    }),
  );
  return {
    routes,
    partial: isWhole ? undefined : `a route in another namespace may serve it: that needs ${RIGHT} in all`,
  };
}

function listenersOf(
  { kind, route, conditions }: CustomResource,
  gateway: NamespacedName,
  all: readonly GatewayListener[],
): GatewayListener[] {
  const acceptances = conditions.filter(({ type, parent }) => type === 'Accepted' && isSameObject(gateway, parent));
  const parents = acceptances.some((each) => !isBad(each)) ? (route?.parents ?? []) : [];
  return all.filter(
    ({ name, port, protocol }) =>
      (protocol === 'TCP') === (kind === 'TCPRoute') &&
      parents.some(
        (parent) =>
          isSameObject(gateway, parent) && (parent.listener ?? name) === name && (parent.port ?? port) === port,
      ),
  );
}

/** Its name in Consul, which the controller takes from its Pods. */
export async function serviceBehind(backend: RouteBackend, { all }: CustomResources, look: Look): Promise<string> {
  const { kind, namespace, name } = backend;
  if (kind === 'MeshService')
    return all.find((each) => each.service && isSameObject(backend, each))?.service?.name ?? name;
  const listed = await look(BACKENDS, backend, `get on endpoints in ${namespace}`);
  const first = listed.known ? listed.value?.[0]?.pod : undefined;
  const pod = first === undefined ? undefined : await podAt({ namespace, name: first }, look);
  return pod?.known && pod.value?.mesh ? consulName(pod.value.mesh, name) : name;
}
