// One real call from the caller's Pod, with its identity. Nothing else in meshhealth sends traffic into the mesh.
import type { Duplex } from 'node:stream';
import type { StepName } from '../../api/steps.ts';
import { joined } from '../../model/calls/dialled.ts';
import type { CallPod } from '../../model/calls/ends.ts';
import { isHttp } from '../../model/consul/config-entry.ts';
import type { EphemeralCommand, EphemeralEnd } from '../../net/kube/ephemeral.ts';
import { PORT_FORWARD } from '../../sources/envoy/index.ts';
import { SYSTEM_CLOCK } from '../../util/clock.ts';
import { whyUnread } from '../step.ts';
import type { Trace } from './trace.ts';
import type { Tracing } from './tracing.ts';

/** A little over the default timeout of a route. */
const ANSWER_MS = 17_000;
const NOBODY = 65_534;

export interface ProbeOptions {
  readonly image: string;
  readonly forwardPort: (pod: CallPod, port: number) => Promise<Duplex>;
  readonly runEphemeral: (pod: CallPod, command: EphemeralCommand, runMs: number) => Promise<EphemeralEnd>;
  readonly confirm: (question: string) => Promise<boolean>;
}

export type ProbeOutcome =
  | { readonly is: 'answered'; readonly status: number }
  | { readonly is: 'connected' }
  | { readonly is: 'failed'; readonly why: string; readonly hop?: StepName }
  | { readonly is: 'not sent'; readonly why: string };

interface ProbeCall {
  readonly host: string;
  readonly port: number;
  /** Empty for a connection alone. */
  readonly request: string;
  /** A sidecar holds a connection while it tries the callee, so only one that outlasts that has got through. */
  readonly waitMs: number;
}

/** Asks first where that is needed. What it returns makes the call. */
export async function prepareProbe(
  trace: Trace,
  tracing: Tracing,
  options: ProbeOptions,
): Promise<() => Promise<ProbeOutcome>> {
  const { caller } = tracing;
  const notSent = (why: string) => async (): Promise<ProbeOutcome> => ({ is: 'not sent', why });
  const unable =
    (right: string) =>
    (error: unknown): ProbeOutcome => ({ is: 'not sent', why: whyUnread(error, `${right} in ${caller.namespace}`) });
  const call = callOf(trace, tracing);
  if (typeof call === 'string') return notSent(call);
  if (trace.route?.listener) return () => byPortForward(call, caller, options).catch(unable(PORT_FORWARD));
  const question = `Add an ephemeral container (${options.image}) to Pod ${caller.namespace}/${caller.name}, to call ${joined(call.host, call.port)} once? It stays in the Pod's spec.`;
  if (!(await options.confirm(question))) return notSent('it needs an ephemeral container, or --yes');
  return () => byContainer(call, caller, options).catch(unable('patch on pods/ephemeralcontainers'));
}

/** What to give `--to`, so that a probe of this call proves something. */
export function probeTarget(trace: Trace, tracing: Tracing): string {
  const { dialled } = tracing;
  const { host, port } = addressOf(trace, tracing);
  if (dialled.http || !isHttp(trace.chain?.protocol ?? '')) return dialled.shown;
  return `http://${joined(trace.route?.listener?.host ?? host, port)}${trace.route?.listener?.path ?? '/'}`;
}

function addressOf({ route, address, legs, chain }: Trace, { dialled }: Tracing): { host: string; port?: number } {
  if (route?.listener) return { host: 'localhost', port: route.listener.port };
  const [virtual] = chain?.plain
    ? legs.flatMap(({ endpoints }) => (endpoints.known ? endpoints.value : [])).flatMap((each) => each.virtual)
    : [];
  // The transparent proxy goes by the address alone, so any port will do.
  const anyPort = route?.callee && !route.form ? virtual?.port || 80 : undefined;
  if (address?.via === 'name')
    return { host: virtual?.address ?? chain?.addresses[0] ?? `${address.callee?.name}.virtual.consul`, port: anyPort };
  return { host: dialled.host, port: dialled.port ?? address?.service?.ports[0]?.number ?? anyPort };
}

/** Or why there can be none. */
function callOf(trace: Trace, tracing: Tracing): ProbeCall | string {
  const { http } = tracing.dialled;
  const { host, port } = addressOf(trace, tracing);
  const broken = trace.steps.find(({ failure }) => failure && (!http || failure.overruledBy === 'nothing'));
  if (broken) return `no answer would make "${broken.name}" pass`;
  if (trace.route?.listener?.tls) return "the gateway's listener speaks TLS, and a probe does not";
  if (port === undefined) return 'give a port, as in HOST:PORT';
  if (http) {
    const headers = [
      `Host: ${trace.route?.listener?.host ?? http.authority}`,
      'User-Agent: meshhealth-probe',
      'Connection: close',
    ];
    return {
      host,
      port,
      request: [`GET ${http.path}${http.query} HTTP/1.1`, ...headers, '', ''].join('\r\n'),
      waitMs: ANSWER_MS,
    };
  }
  if (trace.route?.callee && (!trace.chain || isHttp(trace.chain.protocol)))
    return 'for an HTTP service a connection proves nothing, so give a URL';
  return {
    host,
    port,
    request: '',
    waitMs: Math.max(5000, ...trace.legs.map(({ branch }) => branch.connectMs)) + 1000,
  };
}

/** From the first bytes that came back, or from what happened instead. No byte of an answer is kept. */
function outcomeOf(word: string, { request }: ProbeCall): ProbeOutcome {
  const status = /^HTTP.1.[01].(\d{3})/.exec(word)?.[1];
  if (status && request) return { is: 'answered', status: Number(status) };
  if (word === 'closed') return { is: 'failed', why: 'was cut off with no answer' };
  if (word === 'refused') return { is: 'failed', why: 'could not connect' };
  if (word === 'unresolved') return { is: 'failed', why: 'found no such name', hop: 'resolves' };
  if (!request) return { is: 'connected' };
  return {
    is: 'failed',
    why: word === 'silent' ? `got no answer in ${ANSWER_MS / 1000} s` : 'got an answer that is not HTTP',
  };
}

async function byPortForward(call: ProbeCall, caller: CallPod, { forwardPort }: ProbeOptions): Promise<ProbeOutcome> {
  const stream = await forwardPort(caller, call.port);
  const word = await new Promise<string>((resolve) => {
    const cancel = SYSTEM_CLOCK.after(call.waitMs, () => resolve('silent'));
    stream.on('data', (chunk: Buffer) => resolve(chunk.toString('latin1', 0, 12).padEnd(12)));
    stream.on('error', (error) => resolve(/refused/.test(error.message) ? 'refused' : 'closed'));
    stream.on('end', () => resolve('closed')).on('close', cancel);
    if (call.request) stream.write(call.request);
  });
  stream.destroy();
  return outcomeOf(word, call);
}

/** It has the socket as its input and output. */
const EXCHANGE = `printf %s "$1"; { timeout "$2" dd bs=12 count=1 2>/dev/null; [ $? -le 1 ] || printf silent; } | tr -c A-Za-z0-9 x | sed "s/^/got:/" >&2; echo "(done)" >&2`;

/** For busybox. Only a status line or one word of ours goes to the termination message, which is stored. */
const SCRIPT = `said=$(nc -w 4 "$1" "$2" -e sh -c '${EXCHANGE}' probe "$3" "$4" 2>&1)
case $said in
  *"not found"*|*"option"*|*sage:*) exit 2 ;;
  got:HTTPx1x?x[0-9][0-9][0-9]*) word=\${said#got:}; word=\${word%%[!A-Za-z0-9]*} ;;
  got:silent*) word=silent ;;
  got:*) word=data ;;
  "(done)") word=closed ;;
  *"bad address"*) word=unresolved ;;
  *) word=refused ;;
esac
printf %s "$word" >/dev/termination-log`;

async function byContainer(
  call: ProbeCall,
  caller: CallPod,
  { runEphemeral, image }: ProbeOptions,
): Promise<ProbeOutcome> {
  const { host, port, request, waitMs } = call;
  const command = ['sh', '-c', SCRIPT, 'probe', host, String(port), request, String(Math.ceil(waitMs / 1000))];
  // The transparent proxy can exclude a user, so it runs as the application does.
  const { exitCode, message } = await runEphemeral(caller, { image, command, user: caller.user || NOBODY }, waitMs);
  if (exitCode !== 0 || !message)
    return { is: 'not sent', why: `${image} lacks busybox's sh and nc: give another --probe-image` };
  return outcomeOf(message, call);
}
