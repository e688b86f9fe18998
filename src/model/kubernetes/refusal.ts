import { truncate } from '../../util/text.ts';
import type { Reference } from './pod.ts';
import type { Workload } from './workload.ts';

/** One FailedCreate Event. */
export interface Refusal {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly owner: Reference;
  readonly firstAt: number;
  readonly lastAt: number;
  /** Undefined if the mesh has no part in it. */
  readonly cause: RefusalCause | undefined;
}

export interface RefusalCause {
  /**
   * `denied`: Consul's webhook said no. `unreachable` and `untrusted`: it could not be asked. `guard`: our admission
   * policy said no. `injected`: something else refused the containers that Consul added.
   */
  readonly kind: 'denied' | 'unreachable' | 'untrusted' | 'guard' | 'injected';
  readonly webhook?: string;
  /** The API server's, or the webhook's. */
  readonly words: string;
  /** The words fit Consul's containers, and those of other meshes too. It counts only for a workload in the mesh. */
  readonly presumed?: boolean;
  /** The words name nothing of Consul's. It counts only if they are about something that the template lacks. */
  readonly unnamed?: boolean;
}

const WEBHOOK = String.raw`webhook "(?<webhook>[^"]*connect-injector\.consul\.hashicorp\.com)"`;
const CALL_FAILED = String.raw`failed calling ${WEBHOOK}: (?:failed to call webhook: )?`;

const PATTERNS: readonly (readonly [RefusalCause['kind'], RegExp])[] = [
  ['denied', new RegExp(String.raw`admission ${WEBHOOK} denied the request:? ?(?<words>.*)`, 's')],
  [
    'untrusted',
    new RegExp(
      String.raw`${CALL_FAILED}(?<words>.*(?:x509: |unable to load root certificates|remote error: tls: ).*)`,
      's',
    ),
  ],
  ['unreachable', new RegExp(`${CALL_FAILED}(?<words>.*)`, 's')],
  [
    'guard',
    /ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request: (?<words>HostNetworkInjected: .*)/s,
  ],
  [
    'injected',
    /(?:is forbidden|is invalid|denied the request): (?<words>.*(?:consul-connect-inject-|consul-dataplane|envoy-sidecar|copy-consul-bin).*)/s,
  ],
];

/** A built-in check, a webhook or a policy. Many name a container only by its position, or not at all. */
const ANY_ADMISSION = /(?:is forbidden|is invalid|(?<=admission webhook "[^"]*" )denied the request): ?(?<words>.*)/s;
const CONSUL_USER = /runAsUser: Invalid value: 599[56]\b/;

export function causeOfRefusal(message: string): RefusalCause | undefined {
  const start = message.slice(0, 4096);
  for (const [kind, pattern] of PATTERNS) {
    const { webhook, words } = pattern.exec(start)?.groups ?? {};
    if (words !== undefined) return { kind, webhook, words: shortened(words) };
  }
  const refused = ANY_ADMISSION.exec(start)?.groups?.['words'];
  if (refused === undefined) return undefined;
  // Most of OpenShift's words list the constraints that the workload may not use at all.
  const words = refused.replaceAll(/provider "[^"]*": Forbidden: not usable by user or serviceaccount,? ?/g, '');
  const isConsuls = CONSUL_USER.test(words);
  return { kind: 'injected', words: shortened(words), presumed: !isConsuls, unnamed: !isConsuls };
}

/** What injection adds to a Pod: how a refusal speaks of it, and how a template's outline would show it. */
const ADDED: readonly (readonly [spoken: RegExp, own: RegExp])[] = [
  [/init.?containers?/i, /"initContainers":\[\{/],
  [/privileged/i, /"privileged":true/],
  [/NET_ADMIN/, /NET_ADMIN/],
  [/NET_BIND_SERVICE/, /NET_BIND_SERVICE/],
  [/capabilit(y|ies)(\.add| may not be added| (is|are) not allowed)|adding.capabilit/i, /"add":\["/],
  [/emptyDir/i, /"emptyDir"/],
  [/\b(consul|envoy)/i, /consul|envoy/],
];

/** Whether a refusal is about something that a workload's own Pod template does not have. */
export function isAboutInjected(words: string, { namespace, name, outline }: Workload): boolean {
  if (outline === undefined) return false;
  const said = words
    .replaceAll(/[a-z0-9][a-z0-9-]*/gi, (word) => (word === namespace || `${word}-`.startsWith(`${name}-`) ? '' : word))
    // A policy lists the fields that it looks at, whichever container broke it.
    .replaceAll(/initContainers\[\*\]/g, '');
  const amount = /per Container is \S+, but (?:request|limit) is ([\w.]*\w)/.exec(said)?.[1];
  return (
    ADDED.some(([spoken, own]) => spoken.test(said) && !own.test(outline)) ||
    (/\broot\b|runAsNonRoot/i.test(said) && /"runAsNonRoot":true|"runAsUser":[1-9]/.test(outline)) ||
    (amount !== undefined && !outline.includes(`"${amount}"`))
  );
}

function shortened(words: string): string {
  return truncate(words.replaceAll(/\s+/g, ' ').trim(), 500);
}
