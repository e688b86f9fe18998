// The only code that changes anything in the mesh. The clients that it is given check the Lease before each write.
import * as z from 'zod';
import type { Restorable } from '../api/undo.ts';
import { MANAGER } from '../consul-k8s/annotations.ts';
import { validate } from '../net/http.ts';
import type { DeleteBody } from '../net/kube/bodies.ts';
import { collectionPath, many, objectPath } from '../net/kube/resource.ts';
import type { Clients } from '../sources/source.ts';
import type { Logger } from '../util/log.ts';
import { withoutSecrets } from '../util/secrets.ts';
import { Lookups } from './lookups.ts';
import type { Versioned, Writer } from './repair.ts';

const AS_MANAGER = { fieldManager: MANAGER };
const UNDO = 'removing from the catalog; PUT each body in "restore" to /v1/catalog/register to undo';

const deleted = z.object({ metadata: z.object({ finalizers: many(z.string()) }) });

/** `onDeleting` is told before the request is sent, since a watch may report the deletion before the reply does. */
export function writerOf(clients: Clients, log: Logger, onDeleting: (object: Versioned) => void): Writer {
  const { kube, settings } = clients;
  return {
    settings,
    read: (lookup, question) => new Lookups(clients).read(lookup, question),
    create: async (resource, namespace, body) =>
      resource.project(await kube.call('POST', collectionPath(resource, namespace), { body, query: AS_MANAGER })),
    async patch(resource, object, { metadata, spec }) {
      const body = { metadata: { ...metadata, ...preconditions(object) }, spec };
      return resource.project(await kube.call('PATCH', objectPath(resource, object), { query: AS_MANAGER, body }));
    },
    async delete(resource, object) {
      const body: DeleteBody = { preconditions: preconditions(object) };
      onDeleting(object);
      return validate(deleted, await kube.call('DELETE', objectPath(resource, object), { body })).metadata.finalizers;
    },
    async transact(operations, undo, lastCheck) {
      await lastCheck?.();
      log.child({}, { level: 'info' }).info(undo, UNDO);
      await clients.consul().write('/v1/txn', operations);
    },
    register: (body) => clients.consul().write('/v1/catalog/register', body),
  };
}

/** The same writer, which removes nothing until `keep` has put it on record. */
export function recording(writer: Writer, keep: (removed: Restorable) => Promise<void>): Writer {
  return {
    ...writer,
    async delete(resource, object) {
      const { kept, omitted } = withoutSecrets(object);
      await keep({ restore: [kept], leftOut: omitted });
      return writer.delete(resource, object);
    },
    transact: (operations, undo, lastCheck) => keep(undo).then(() => writer.transact(operations, undo, lastCheck)),
  };
}

/** The server takes an empty precondition for none. */
function preconditions({ name, uid, resourceVersion }: Versioned): { uid: string; resourceVersion: string } {
  if (!uid || !resourceVersion) throw new Error(`refusing to change ${name} without preconditions`);
  return { uid, resourceVersion };
}
