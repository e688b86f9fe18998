import * as z from 'zod';
import { describeError, hasStatus, unknownBecause } from '../util/errors.ts';
import { validate } from '../util/http.ts';
import { known, type Result } from '../util/result.ts';
import type { KubeClient } from '../kube/client.ts';
import { objectPath } from '../kube/resource.ts';

const anyPod = z.object({
  metadata: z.object({ uid: z.string().min(1) }),
  status: z.object({ phase: z.string().nullish() }).nullish(),
});

/** A quorum read of one Pod, in the mesh or not. Null is the API server's own word that there is none. */
export async function readPod(
  client: KubeClient,
  namespace: string,
  name: string,
): Promise<Result<{ uid: string; finished: boolean } | null>> {
  try {
    const { metadata, status } = validate(
      anyPod,
      await client.get(objectPath({ apiVersion: 'v1', plural: 'pods' }, { namespace, name })),
    );
    return known({ uid: metadata.uid, finished: status?.phase === 'Succeeded' || status?.phase === 'Failed' });
  } catch (error) {
    // A proxy that has lost its route answers 404 too.
    const absent = [`pods "${name}" not found`, `namespaces "${namespace}" not found`].some((words) =>
      describeError(error).endsWith(words),
    );
    return hasStatus(error, 404) && absent ? known(null) : unknownBecause(error);
  }
}
