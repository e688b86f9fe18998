// Finds the one Service that a handover is about, in a file that may hold a whole chart.
import * as z from 'zod';
import { optional, stringMap } from '../kube/resource.ts';
import { readManifestFiles } from '../manifests/files.ts';
import { parseManifestFile, type ParsedObject } from '../manifests/parse.ts';
import { valueAt } from '../util/collections.ts';
import { describeError, UserError } from '../util/errors.ts';
import { validate } from '../util/http.ts';
import { printable } from '../util/text.ts';

/** As `kubectl get` saves them. The live Service keeps its own. */
const PASSED_OVER = [
  'name',
  'generateName',
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'selfLink',
  'managedFields',
  'ownerReferences',
  'finalizers',
];

/** The spec is the API server's to judge. Strict elsewhere, since a misplaced key would be lost with no word. */
const manifest = z.strictObject({
  apiVersion: z.literal('v1').optional(),
  kind: z.string().optional(),
  metadata: z.strictObject({
    ...Object.fromEntries(PASSED_OVER.map((key) => [key, z.unknown().optional()])),
    namespace: optional(z.string(), '').transform((name) => name || undefined),
    labels: stringMap,
    annotations: stringMap,
  }),
  spec: z.record(z.string(), z.unknown()),
  status: z.unknown().optional(),
});
export type ServiceFile = z.infer<typeof manifest>;

export async function readServiceFile(path: string, name: string, namespace: string | undefined): Promise<ServiceFile> {
  if (path === '') throw new UserError('the name after -f is empty. Name a file, or leave -f out.');
  const isWanted = ({ object: { apiVersion, kind, fields } }: ParsedObject): boolean => {
    const stated = valueAt(fields, ['metadata', 'namespace']);
    const named = valueAt(fields, ['metadata', 'name']) === name && (!namespace || !stated || stated === namespace);
    return apiVersion === 'v1' && kind === 'Service' && named;
  };
  const found: ParsedObject[] = [];
  for await (const source of readManifestFiles([path])) {
    const parsed = parseManifestFile(source);
    if ('problem' in parsed) throw new UserError(`${printable(parsed.problem)}.`);
    found.push(...parsed.filter(isWanted));
  }

  const [first, second] = found;
  const wanted = `v1 Service named ${name}${namespace ? ` for namespace ${namespace}` : ''}`;
  if (!first) throw new UserError(`${printable(path)} has no ${wanted}. Check its kind, name and namespace.`);
  if (second) throw new UserError(`${placeOf(second)}: this is a second ${wanted}. Give a file with one.`);
  try {
    return validate(manifest, first.object.fields);
  } catch (error) {
    throw new UserError(`${placeOf(first)}: in this Service, ${describeError(error)}. Correct it.`);
  }
}

function placeOf({ object, locate }: ParsedObject): string {
  const { file, line } = locate(object.fields);
  return printable(`${file}:${line}`);
}
