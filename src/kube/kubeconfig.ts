import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
// The package's index would bundle its generated clients, which double the memory at start.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import * as z from 'zod';
import { describeError, UserError } from '../io/errors.ts';
import { readSetting } from '../io/files.ts';
import { validate } from '../io/http.ts';
import { listOf, quoted } from '../mesh/text.ts';
import { YamlError, YamlText } from './yaml.ts';

export interface KubeTarget {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** In-cluster, then as kubectl. Unlike the library's own default, it never falls back to localhost. */
export function loadKubeconfig({ kubeconfig, context }: KubeTarget): KubeConfig {
  const config = new KubeConfig();
  const { KUBERNETES_SERVICE_HOST, KUBECONFIG } = process.env;
  if (kubeconfig === undefined && context === undefined && KUBERNETES_SERVICE_HOST && !KUBECONFIG) {
    config.loadFromCluster();
    return config;
  }
  const candidates = KUBECONFIG ? KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const files = kubeconfig === undefined ? candidates.filter((file) => existsSync(file)) : [kubeconfig];
  if (files.length === 0) {
    throw new UserError(
      `found no kubeconfig at ${listOf(candidates.map(quoted))}. Pass --kubeconfig or set KUBECONFIG.`,
    );
  }
  // The library looks names up front to back, so the first file wins, as in kubectl.
  const parts = files.map(readKubeconfig);
  config.loadFromOptions({
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: context ?? parts.find((part) => part.currentContext)?.currentContext ?? '',
  });
  requireCluster(config);
  return config;
}

const kubeconfigFile = z.looseObject({
  users: z.array(z.looseObject({ user: z.record(z.string(), z.unknown()).nullish() })).nullish(),
});

function readKubeconfig(file: string): KubeConfig {
  const text = readSetting('--kubeconfig', file);
  const config = new KubeConfig();
  try {
    const document = validate(kubeconfigFile, new YamlText(text).documents[0] ?? {});
    for (const { user } of document.users ?? []) {
      // The library overlooks kubectl's spelling of a token file.
      if (typeof user?.tokenFile !== 'string') continue;
      user['auth-provider'] = { name: 'tokenFile', config: { tokenFile: resolve(dirname(file), user.tokenFile) } };
    }
    config.loadFromString(JSON.stringify(document));
  } catch (error) {
    const cause = error instanceof YamlError ? `${error.message}, at line ${error.line}` : describeError(error);
    throw new UserError(
      `${quoted(file)} is not a kubeconfig: ${cause}. Correct it, or pass another with --kubeconfig.`,
    );
  }
  config.makePathsAbsolute(dirname(file));
  return config;
}

function requireCluster(config: KubeConfig): void {
  const { currentContext, contexts } = config;
  if (!config.getContextObject(currentContext)) {
    const cause = currentContext ? `has no context ${quoted(currentContext)}` : 'has no current context';
    const choices = listOf(contexts.map(({ name }) => quoted(name)));
    throw new UserError(
      `the kubeconfig ${cause}. ${choices ? `Pass --context; it has ${choices}.` : 'Pass another with --kubeconfig.'}`,
    );
  }
  const server = config.getCurrentCluster()?.server ?? '';
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new UserError(`context ${quoted(currentContext)} has no https:// server address. Correct the kubeconfig.`);
  }
}
