// The end of the log of one of Consul's containers, read with the person's own rights.
import type { Step } from '../api/advice.ts';
import type { LogReading } from '../api/explanation.ts';
import type { ContainerLog } from '../model/kubernetes/pod-failures.ts';
import { readText, type Query } from '../net/http.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { objectPath } from '../net/kube/resource.ts';
import { groupBy } from '../util/collections.ts';
import {
  ABOUT_KUBERNETES,
  LOCAL,
  LOG_CAUSES,
  RECOVERED,
  STOPPING,
  type LogCause,
  type LogOrigin,
} from './log-causes.ts';
import { excerpt, plain } from './redact.ts';
import { whyUnread } from './step.ts';

const TAIL = { tailLines: 200, limitBytes: 512 * 1024 };
const LONGEST_LINE = 4000;
const DEADLINE_MS = 5000;
const RECENT_S = 120;

export interface Clue {
  readonly line: string;
  readonly known?: LogCause;
  /** How much it tells: a final cause, any other, a vague one, an error that we do not know, or just the last line. */
  readonly worth: 4 | 3 | 2 | 1 | 0;
}

/** The newest of the lines that tell the most. */
export function clueIn(log: string): Clue | undefined {
  // A cut must not leave the start of a secret, which would no longer look like one.
  const whole = Buffer.byteLength(log) < TAIL.limitBytes ? log : log.slice(0, log.lastIndexOf('\n') + 1);
  const lines = whole
    .replaceAll(/(?<=-----BEGIN [A-Z ]+-----)[^]*?(-----END [A-Z ]+-----|$)/g, '')
    // Go lists the parts of an error on the lines below it.
    .replaceAll(/\n\t\* /g, ' ')
    .split('\n')
    .map((line) => plain(line.length > LONGEST_LINE ? line.slice(0, line.lastIndexOf(' ', LONGEST_LINE) + 1) : line))
    .filter((line) => line.trim() !== '');
  const clues = lines
    .slice(
      Math.max(
        lines.findLastIndex((line) => RECOVERED.test(line)),
        0,
      ),
    )
    .map((line): Clue => {
      if (LOCAL.test(line)) return { line, worth: 0 };
      const known = LOG_CAUSES.find(({ pattern }) => pattern.test(line));
      if (known && !ABOUT_KUBERNETES.test(line)) return { line, known, worth: known.final ? 4 : known.vague ? 2 : 3 };
      return { line, worth: /\b(error|fatal|critical|panic)\b/i.test(line) && !STOPPING.test(line) ? 1 : 0 };
    });
  const clue = best(clues);
  return clue?.worth === 1 ? commonest(clues.filter(({ worth }) => worth === 1)) : clue;
}

/** What a program keeps complaining of says more than its last words. */
function commonest(clues: readonly Clue[]): Clue | undefined {
  const alike = groupBy(clues.toReversed(), ({ line }) => line.replaceAll(/\d+/g, ''));
  return [...alike.values()].toSorted((a, b) => b.length - a.length)[0]?.[0];
}

/** Of a container that is ready: what it has complained of lately, if anything. */
export async function readRecentErrors(
  kube: KubeClient,
  namespace: string,
  { pod, container }: ContainerLog,
): Promise<LogReading | undefined> {
  const clue = await clueOf(kube, namespace, pod, { container, sinceSeconds: RECENT_S }).catch(() => undefined);
  return clue && clue.worth > 0 ? { pod, container, cause: clue.known?.cause, line: excerpt(clue.line) } : undefined;
}

async function clueOf(kube: KubeClient, namespace: string, name: string, query: Query): Promise<Clue | undefined> {
  const path = `${objectPath({ apiVersion: 'v1', plural: 'pods' }, { namespace, name })}/log`;
  return clueIn(
    await readText(await kube.open('GET', path, { query: { ...TAIL, ...query }, deadlineMs: DEADLINE_MS })),
  );
}

/** A container that has just been restarted has said little, so the run before counts too. */
export async function readLog(
  kube: KubeClient,
  { namespace, installation }: Omit<LogOrigin, 'pod'>,
  { pod, container, restarts }: ContainerLog,
): Promise<{ log: LogReading; advice?: Step }> {
  const read = async (previous: boolean): Promise<(Clue & { previous: boolean })[]> => {
    const clue = await clueOf(kube, namespace, pod, { container, previous: previous ? 'true' : undefined });
    return clue ? [{ ...clue, previous }] : [];
  };
  const runs = await Promise.allSettled((restarts > 0 ? [true, false] : [false]).map(read));
  const clue = best(runs.flatMap((each) => (each.status === 'fulfilled' ? each.value : [])));
  if (clue) {
    const { known, line, previous } = clue;
    return {
      log: { pod, container, previous, cause: known?.cause, line: excerpt(line) },
      advice: known?.advice({ namespace, pod, installation }),
    };
  }
  const failure = runs.findLast((each) => each.status === 'rejected');
  const unread = failure ? excerpt(whyUnread(failure.reason, `get on pods/log in ${namespace}`)) : 'it is empty';
  return { log: { pod, container, unread } };
}

function best<C extends Clue>(oldestFirst: readonly C[]): C | undefined {
  return oldestFirst.toSorted((a, b) => a.worth - b.worth).at(-1);
}
