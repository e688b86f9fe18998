// One kubeconfig file. client-node loads it, but checks no types, and drops the fields that it does not know.
import { dirname, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import * as z from 'zod';
import { describeError, UserError } from '../../util/errors.ts';
import { readSetting } from '../../util/files.ts';
import { validate } from '../http.ts';
import { quoted } from '../../util/text.ts';
import { many, optional } from './resource.ts';
import { YamlError, YamlText } from './yaml.ts';

// To Go, null and absent are both the empty value.
const text = optional(z.string('it must be text, so quote a number, a yes or a no'), '');
const flag = optional(z.boolean(), false);
const fields = <T extends z.ZodRawShape>(shape: T): z.ZodType<z.output<z.ZodObject<T>>> =>
  z.preprocess((value) => value ?? {}, z.object(shape));
const data = text.transform((value) => value.replaceAll(/[\r\n]/g, '')).pipe(z.base64('it is not base64'));
/** kubectl takes the empty name like any other, and client-node would drop the entry. */
export const UNNAMED = '(unnamed)';
const name = text.transform((value) => value || UNNAMED);

const cluster = fields({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': data,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: many(fields({ name: text, extension: z.unknown().optional() })),
});

const exec = z.object({
  apiVersion: text,
  command: text,
  args: many(text),
  env: many(fields({ name: text, value: text })),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const user = fields({
  'client-certificate': text,
  'client-certificate-data': data,
  'client-key': text,
  'client-key-data': data,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': many(text),
  'as-user-extra': optional(z.record(z.string(), many(text)), {}),
  'auth-provider': z.object({ name: text, config: optional(z.record(z.string(), text), {}) }).nullish(),
  exec: exec.nullish(),
});

const kubeconfig = fields({
  apiVersion: z.literal(['v1', ''], 'it must be v1').nullish(),
  kind: z.literal(['Config', ''], 'it must be Config').nullish(),
  'current-context': text,
  clusters: many(fields({ name, cluster })),
  users: many(fields({ name, user })),
  contexts: many(fields({ name, context: fields({ cluster: name, user: name, namespace: text }) })),
});

export type WrittenEntries = { readonly cluster: z.infer<typeof cluster>; readonly user: z.infer<typeof user> };
export type ExecPlugin = z.infer<typeof exec>;
export type KubeconfigFile = z.infer<typeof kubeconfig> & { readonly file: string; readonly loaded: KubeConfig };

export const BLANK: WrittenEntries = { cluster: cluster.parse({}), user: user.parse({}) };

/** As it is written, with the fields that we do not read. */
export function readDocument(file: string): unknown {
  return new YamlText(readSetting('--kubeconfig or KUBECONFIG', file)).documents[0];
}

export function readKubeconfig(file: string): KubeconfigFile {
  try {
    const config = validate(kubeconfig, readDocument(file));
    for (const list of ['clusters', 'users', 'contexts'] as const) {
      const names = config[list].map((entry) => entry.name);
      const repeated = names.find((each, index) => names.indexOf(each) < index);
      if (repeated !== undefined) throw new Error(`two ${list} are named ${quoted(repeated)}`);
    }
    const loaded = new KubeConfig();
    // As in kubectl, an entry that is broken matters only if it is used.
    loaded.loadFromString(JSON.stringify(config), { onInvalidEntry: 'filter' });
    loaded.makePathsAbsolute(dirname(resolve(file)));
    return { ...config, file, loaded };
  } catch (error) {
    if (error instanceof UserError) throw error;
    const cause = error instanceof YamlError ? `${error.message}, at line ${error.line}` : describeError(error);
    throw new UserError(
      `${quoted(file)} is not a kubeconfig: ${cause}. Correct it, or pass another with --kubeconfig.`,
    );
  }
}
