// The last hop: what became of real calls, by the proxies' counters and by one of our own.
import type { StepName } from '../../api/steps.ts';
import { describeTarget } from '../../model/calls/chain.ts';
import { describeCause } from '../../model/calls/traffic.ts';
import { heardOf } from '../proxies.ts';
import { failed, ok, unchecked } from '../step.ts';
import { adviceOn, byCounters, unprovenShare, type Seen } from './counters.ts';
import type { ProbeOutcome } from './probe.ts';
import type { Heard } from './sync.ts';
import type { Trace } from './trace.ts';
import type { Tracing } from './tracing.ts';

const NAME = 'traffic';

export function traffic(heard: Heard, trace: Trace, probe: ProbeOutcome | undefined, tracing: Tracing): Seen {
  const counted = byCounters(heard, trace, tracing);
  const seen = probe ? withProbe(probe, counted, heard, trace, tracing) : counted;
  const doubt = seen.by && doubtOf(heard, trace, tracing, probe);
  if (!doubt) return seen;
  return counted.step.failure ? counted : { step: unchecked(NAME, `${seen.step.detail}, but ${doubt}`) };
}

/** Why a success that was seen may not be this call's. */
function doubtOf(heard: Heard, trace: Trace, { caller }: Tracing, probe: ProbeOutcome | undefined): string | undefined {
  const port = probe && trace.route?.callee && trace.route.listener?.port;
  if (port && !heardOf(heard.near).some(({ pod }) => pod.uid === caller.uid))
    return `its proxy could not be asked whether it holds port ${port}`;
  if (trace.route?.split) return 'the gateway splits such calls, and that was one share';
  const unproven = unprovenShare(heard, trace);
  return unproven && `no call to ${describeTarget(unproven)} was seen to succeed`;
}

function withProbe(probe: ProbeOutcome, counted: Seen, heard: Heard, trace: Trace, tracing: Tracing): Seen {
  const { cause } = counted;
  const fails = (what: string, hop?: StepName): Seen => {
    const why = `the probe ${what}${cause && cause !== '5xx' ? `: ${describeCause(cause)}` : ''}`;
    return { step: failed(NAME, { why, next: adviceOn(cause, heard, tracing) }), hop };
  };
  if (probe.is === 'not sent')
    return counted.step.result === 'unchecked' ? { step: unchecked(NAME, `no probe was sent: ${probe.why}`) } : counted;
  if (probe.is === 'failed') return fails(probe.why, probe.hop);
  if (probe.is === 'connected') return counted.step.failure ? counted : connected(trace, counted);

  const got = `got HTTP ${probe.status}`;
  if (probe.status === 404 && heardOf(heard.near).some(({ said }) => said.unrouted > 0))
    return fails(`${got} from its own proxy, which has no route for that host and port`, 'routed');
  if (probe.status >= 500 || (probe.status === 403 && cause === 'denied')) return fails(got);
  if (probe.status >= 400) return { step: unchecked(NAME, `the probe ${got}, which only the application can judge`) };
  // Calls that fail beside it may be to another path, unless the mesh itself fails them.
  const isOfPath = cause === undefined || cause === '5xx' || cause === 'timeout' || cause === 'denied';
  return isOfPath ? { step: ok(NAME, `the probe ${got}`), by: 'a probe' } : counted;
}

/** A proxy takes any connection, and judges it only at the first byte, which a probe never sends. */
function connected({ steps, route, address }: Trace, counted: Seen): Seen {
  const meetsProxy = route?.callee !== undefined || address?.pod?.gateway !== undefined;
  const doubt = steps.find(
    ({ name, result }) => result !== 'ok' && (name === 'routed' || (meetsProxy && name === 'allowed')),
  );
  if (doubt && !counted.by)
    return { step: unchecked(NAME, `the probe connected, which proves nothing unless "${doubt.name}" passes`) };
  return { step: ok(NAME, 'the probe connected, and was not cut off'), by: 'any traffic' };
}
