// The end of the log of one of Consul's containers, read with the person's own rights.
import type { Step } from '../api/advice.ts';
import type { LogReading } from '../api/explanation.ts';
import type { ContainerLog } from '../model/kubernetes/pod-failures.ts';
import { readText } from '../net/http.ts';
import type { KubeClient } from '../net/kube/client.ts';
import { objectPath } from '../net/kube/resource.ts';
import { ABOUT_KUBERNETES, LOCAL, LOG_CAUSES, RECOVERED, type LogCause, type LogOrigin } from './log-causes.ts';
import { excerpt, plain } from './redact.ts';
import { whyUnread } from './step.ts';

const TAIL = { tailLines: 200, limitBytes: 512 * 1024 };
const LONGEST_LINE = 4000;
const DEADLINE_MS = 5000;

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
      return { line, worth: /\b(error|fatal|critical|panic)\b/i.test(line) ? 1 : 0 };
    });
  return best(clues);
}

/** A container that has just been restarted has said little, so the run before counts too. */
export async function readLog(
  kube: KubeClient,
  { namespace, installation }: Omit<LogOrigin, 'pod'>,
  { pod, container, restarts }: ContainerLog,
): Promise<{ log: LogReading; advice?: Step }> {
  const path = `${objectPath({ apiVersion: 'v1', plural: 'pods' }, { namespace, name: pod })}/log`;
  const read = async (previous: boolean): Promise<(Clue & { previous: boolean })[]> => {
    const query = { container, ...TAIL, previous: previous ? 'true' : undefined };
    const clue = clueIn(await readText(await kube.open('GET', path, { query, deadlineMs: DEADLINE_MS })));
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
