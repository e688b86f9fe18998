import { describeError, hasStatus } from '../../util/errors.ts';
import type { Named } from '../../util/store.ts';
import type { CallOptions, KubeClient } from './client.ts';
import { objectPath } from './resource.ts';

/** A quorum read. Undefined is the API server's own word that there is no such object. */
export async function readObject(
  client: KubeClient,
  kind: { apiVersion: string; plural: string },
  object: Omit<Named, 'uid'>,
  options?: CallOptions,
): Promise<unknown> {
  try {
    return await client.get(objectPath(kind, object), options);
  } catch (error) {
    // A proxy that has lost its route answers 404 too.
    const [, plural, name] = /(?<![\w.-])(\w+)(?:\.[\w.-]*)? "([^"]*)" not found$/.exec(describeError(error)) ?? [];
    const absent = plural === kind.plural ? name === object.name : plural === 'namespaces' && name === object.namespace;
    if (hasStatus(error, 404) && absent) return undefined;
    throw error;
  }
}
