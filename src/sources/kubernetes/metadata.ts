import * as z from 'zod';
import type { Reference } from '../../model/kubernetes/pod.ts';
import { flag, listOf, message, requiredText, stringMap, time, type ValueOf } from '../../net/kube/fields.ts';
import { redact } from '../../util/secrets.ts';
import { truncate } from '../../util/text.ts';

const ownerReference = message({
  kind: [1, requiredText],
  name: [3, requiredText],
  uid: [4, requiredText],
  apiVersion: [5, requiredText],
  controller: [6, flag],
});

export const IDENTITY = { name: [1, requiredText], uid: [5, requiredText] } as const;
const MARKS = { labels: [11, stringMap], annotations: [12, stringMap] } as const;

/** Of an object in a namespace. */
export const OBJECT_META = {
  ...IDENTITY,
  namespace: [3, requiredText],
  creationTimestamp: [8, time],
  deletionTimestamp: [9, time],
  ...MARKS,
  ownerReferences: [13, listOf(ownerReference)],
} as const;

export const objectMeta = message(OBJECT_META);
export const templateMeta = message(MARKS);

// For what is read only as JSON.
export const metadata = objectMeta.json;
export const timestamp = time.json;
export const condition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().nullish(),
  message: z.string().nullish(),
  lastTransitionTime: timestamp,
});

export function controllerOf({ ownerReferences }: ValueOf<typeof objectMeta>): Reference | undefined {
  const owner = ownerReferences.find(({ controller }) => controller);
  return owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
}

const MOST_WORDS = 400;

/** A controller's message, on one line that fits a finding. Secrets go first, since half of one would not look like one. */
export function wordsOf(words: string | null | undefined): string {
  return truncate(
    redact((words ?? '').slice(0, 10 * MOST_WORDS))
      .replaceAll(/\s+/g, ' ')
      .trim(),
    MOST_WORDS,
  );
}
