import assert from 'node:assert/strict';
import { styleText } from 'node:util';
import type { Lab } from '../lab/index.ts';
import { bundle } from '../lab/operator.ts';

const WIDTH = 110;
const coloured = process.stdout.isTTY && !process.env.NO_COLOR;

function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return coloured ? styleText(style, text) : text;
}

/** Breaks lines at spaces. A longer word, such as a JSON patch, stays whole. */
function wrap(text: string, indent = ''): string {
  const line = new RegExp(`\\S.{0,${WIDTH - indent.length - 1}}(?=\\s|$)|\\S+`, 'g');
  return (text.match(line) ?? []).map((each) => indent + each).join('\n');
}

export function heading(title: string): void {
  console.log(`\n${paint('bold', `== ${title} `.padEnd(WIDTH, '='))}`);
}

export function say(text: string): void {
  console.log(`\n${wrap(text)}`);
}

export function done(text: string): void {
  console.log(paint('green', wrap(`ok: ${text}`, '  ')));
}

export function listCommands(commands: string[]): void {
  console.log(`\n${commands.map((command) => paint('cyan', `  ${command}`)).join('\n')}`);
}

/** Runs a command in the lab, and shows it with its real output. Tables keep their lines; prose is wrapped. */
export async function show(lab: Lab, command: string, layout: 'table' | 'prose' = 'table'): Promise<void> {
  console.log(`\n  ${paint('cyan', `$ ${command}`)}`);
  const lines = (await lab.shell(`${command} 2>&1`)).trimEnd().split('\n');
  for (const line of lines) console.log(layout === 'prose' ? wrap(line, '  ') : `  ${line}`);
}

/** Shows `meshhealth explain`, and throws unless its first line ends with this verdict. */
export async function showExplain(lab: Lab, words: string, verdict: string): Promise<void> {
  console.log(`\n  ${paint('cyan', `$ meshhealth explain ${words}`)}`);
  const lines = (await lab.shell(`meshhealth explain ${words} || test $? = 1`)).trimEnd().split('\n');
  for (const line of lines) console.log(`  ${line}`);
  assert.ok(lines[0]?.endsWith(verdict), `explain must say: ${verdict}`);
}

/** Shows `meshhealth status`, and throws unless it fails with this cause. */
export async function showStatus(lab: Lab, cause: string): Promise<void> {
  console.log(`\n  ${paint('cyan', '$ meshhealth status')}`);
  const screen = await lab.shell('meshhealth status; test $? = 1');
  for (const line of screen.trimEnd().split('\n')) console.log(`  ${line}`);
  assert.ok(screen.includes(cause), `status must name ${cause}`);
}

/** Shows `meshhealth check`, and throws unless it reports just these reasons. Commands keep their lines. */
export async function showCheck(lab: Lab, reasons: string[]): Promise<void> {
  console.log(`\n  ${paint('cyan', '$ meshhealth check')}`);
  const env = { KUBECONFIG: lab.controlPlane.kubeconfig, CONSUL_HTTP_ADDR: lab.consulServer.url };
  const { stdout, stderr } = await lab.processes.run('check', process.execPath, [bundle, 'check'], { env });
  for (const line of (stderr + stdout).trimEnd().split('\n')) {
    const indent = ' '.repeat(Math.max(line.search(/\S/), 0) + 2);
    console.log(/^ +(kubectl|echo|curl|consul|meshhealth) /.test(line) ? `  ${line}` : wrap(line, indent));
  }
  const reported = [...stdout.matchAll(/^(?:error|warning) (\w+)/gm)].map(([, reason]) => reason);
  assert.deepEqual(reported, reasons);
}
