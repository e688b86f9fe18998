// Which service an ingress or an API gateway gives a request to.
import { rulesMet, type RequestMatch } from './requests.ts';

export interface IngressRoute {
  readonly service: string;
  readonly port: number;
  readonly protocol: string;
  readonly hosts: readonly string[];
  /** Only an API gateway goes by more than the host. */
  readonly match?: RequestMatch;
  /** Other services get a share of the same requests. */
  readonly split?: boolean;
  /** The listener ends TLS. */
  readonly tls?: boolean;
}

/** In the order in which Envoy tries its domains: exact, then by their end, then by their start, and then the star. */
const KINDS_OF_DOMAIN: readonly ((domain: string, host: string) => boolean)[] = [
  (domain, host) => domain === host,
  (domain, host) => /^\*./.test(domain) && host.endsWith(domain.slice(1)),
  (domain, host) => /.\*$/.test(domain) && host.startsWith(domain.slice(0, -1)),
  (domain) => domain === '*',
];

const ANY_REQUEST: RequestMatch = { methods: [], conditional: false };

/** `host` is the whole Host header. Its port, if it has one, must be the listener's own. */
export function routeFor(routes: readonly IngressRoute[], host: string, path = '/'): IngressRoute | undefined {
  const ofHost = KINDS_OF_DOMAIN.map((matches) =>
    routes.filter((route) => domainsOf(route).some((domain) => matches(domain, host.toLowerCase()))),
  ).find(({ length }) => length > 0);
  const rules = (ofHost ?? []).map((route) => ({ route, match: route.match ?? ANY_REQUEST }));
  const closestFirst = rules.toSorted((a, b) => closeness(b.match) - closeness(a.match));
  // Those before the last ask for headers, which a URL does not give.
  const { rules: met, exhaustive } = rulesMet(closestFirst, path);
  return (exhaustive ? met.at(-1) : met[0])?.route;
}

/** The Gateway API puts an exact path first, and then the longest prefix. */
function closeness({ exact, prefix = '' }: RequestMatch): number {
  return exact === undefined ? prefix.length : Number.MAX_SAFE_INTEGER;
}

export function domainsOf({ service, port, protocol, hosts }: IngressRoute): string[] {
  if (protocol === 'tcp') return [];
  const domains = hosts.length > 0 ? hosts : [`${service}.ingress.*`];
  return domains.flatMap((each) => [each, `${each}:${port}`]).map((each) => each.toLowerCase());
}
