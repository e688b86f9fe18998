// Holds the operator, `check` and `explain` to one verdict, and follows the advice that comes with it.
import { expect } from 'vitest';
import { Release } from './chart.ts';
import { commandsIn, eventually, type Finding, type Lab, type Operator } from './index.ts';

export const nameOf = ({ reason, subject }: Finding) => `${reason} ${subject.kind}/${subject.name}`;

const verdictOf = (finding: Finding) => `${nameOf(finding)}, ${finding.severity}: ${finding.message}`;

/** The chart's roles and flags, with nothing that costs processor time and plays no part here. */
export async function installChart(lab: Lab, values: object): Promise<Release> {
  const release = new Release(lab, 'meshhealth');
  await release.install({
    replicaCount: 0,
    leaderElection: { enabled: false },
    admission: { fence: { enabled: false }, guard: { mode: 'off' } },
    settle: { services: '1s', nodes: '1s' },
    ...values,
  });
  return release;
}

export class Verdicts {
  readonly #lab: Lab;
  readonly #operator: Operator;
  readonly #grace: string;
  readonly #variables: Record<string, string>;

  constructor(lab: Lab, operator: Operator, grace: string, variables: Record<string, string> = {}) {
    this.#lab = lab;
    this.#operator = operator;
    this.#grace = grace;
    this.#variables = variables;
  }

  /** What `check` or `explain` prints as JSON, and its exit code. */
  async ask(words: string) {
    const { code, stdout, stderr } = await this.#lab.meshhealth(
      `${words} -o json --grace ${this.#grace}`,
      this.#variables,
    );
    expect(stdout, stderr).not.toBe('');
    return { code, ...JSON.parse(stdout) };
  }

  /** Waits until the operator has just these findings, all settled, and returns them by name. */
  async reported(names: string[]): Promise<Record<string, Finding>> {
    const probe = async () => {
      this.#operator.process.assertRunning();
      const findings = await this.#operator.findings();
      const shown = findings.map((each) => nameOf(each) + (each.held === 'Settling' ? ', settling' : ''));
      expect(shown.toSorted(), findings.map(verdictOf).join('\n')).toEqual(names.toSorted());
      return Object.fromEntries(findings.map((each) => [nameOf(each), each]));
    };
    return eventually("the operator's findings", probe, { timeoutMs: 120_000 });
  }

  /** `check` has just these findings, in the same words. */
  async checked(findings: Record<string, Finding>, flags = '') {
    const result = await this.ask(`check ${flags}`.trim());
    expect(result.findings.map(verdictOf).toSorted()).toEqual(Object.values(findings).map(verdictOf).toSorted());
    return result;
  }

  /** `explain` leads with this finding, in the same words. Returns the first step that it says has failed. */
  async explained(target: string, finding: Finding): Promise<string | undefined> {
    const { findings, steps } = await this.ask(`explain ${target}`);
    expect(findings.slice(0, 1).map(verdictOf), JSON.stringify(steps)).toEqual([verdictOf(finding)]);
    return steps.find(({ result }) => result === 'failed')?.name;
  }

  /** Runs each command of the advice as it is printed, and returns their output. `edit` is a script for sed. */
  async follow({ advice }: Finding, edit = ''): Promise<string> {
    const commands = commandsIn(advice);
    expect(commands, advice).not.toEqual([]);
    let output = '';
    for (const command of commands) {
      const ran = this.#lab.shell(command, { ...this.#variables, KUBE_EDITOR: `sed -i '${edit}'` });
      // The API server has found the Pod and its container by the time that it looks for a kubelet.
      if (/ logs /.test(command)) await expect(ran, command).rejects.toThrow('no preferred addresses found');
      else output += await ran;
    }
    return output;
  }
}
