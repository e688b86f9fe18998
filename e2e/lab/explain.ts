// What the scenarios of `explain` share.
import { expect } from 'vitest';
import type { Lab } from './index.ts';
import { bindAccount } from './operator-access.ts';
import { runMeshhealth } from './warm.ts';

export interface Asker {
  /** Default: the administrator's. */
  kubeconfig?: string;
  consul?: false;
}

type Servers = Pick<Lab, 'controlPlane' | 'consulServer' | 'processes'>;

export function explainer(lab: Servers, { kubeconfig = lab.controlPlane.kubeconfig, consul }: Asker = {}) {
  const env = { KUBECONFIG: kubeconfig, CONSUL_HTTP_ADDR: consul === false ? '' : lab.consulServer.url };
  const meshhealth = (words: string, input?: string) => runMeshhealth(lab.processes, words.split(' '), { env, input });
  const run = (words: string, input?: string) => meshhealth(`explain ${words}`, input);
  return {
    run,
    check: (words: string) => meshhealth(`check ${words}`),
    /** Whatever it has to say must fit one screen, and end with a command. */
    async screen(words: string) {
      const { code, stdout, stderr } = await run(words);
      const lines = stdout.trimEnd().split('\n');
      const command = lines.pop()!;
      expect(command, stderr + stdout).toMatch(/^ {2}(kubectl|echo|curl|consul|meshhealth) /);
      expect(lines.filter(({ length }) => length > 100)).toEqual([]);
      expect(lines.length + Math.ceil(command.length / 100), stdout).toBeLessThan(24);
      return { code, text: stdout, command, broken: lines.find((line) => line.startsWith('> FAILED')) };
    },
    async json(words: string, input?: string) {
      const { code, stdout, stderr } = await run(`${words} -o json`, input);
      expect(stdout, stderr).not.toBe('');
      const { steps, findings, ...rest } = JSON.parse(stdout);
      const results = Object.fromEntries(steps.map(({ name, result }) => [name, result]));
      const details = Object.fromEntries(steps.map(({ name, detail }) => [name, detail]));
      return { code, stderr, steps, results, details, reasons: findings.map(({ reason }) => reason), ...rest };
    },
  };
}

/** A kubeconfig whose namespace is this one, and whose user may only read these there. */
export async function reader(lab: Lab, namespace: string, user: string, resources: string) {
  const rules = [{ apiGroups: ['*'], resources: resources.split(','), verbs: ['get', 'list', 'watch'] }];
  const token = await bindAccount(lab.api, { namespace, name: user }, rules, namespace);
  return lab.controlPlane.writeKubeconfig(user, token, lab.controlPlane.url, namespace);
}
