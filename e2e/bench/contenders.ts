import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { build } from 'esbuild';
import type { Lab } from '../lab/index.ts';
import { grantAccess, type Account } from '../lab/operator-access.ts';
import { bundle } from '../lab/operator.ts';
import { tool, type Child } from '../lab/processes.ts';

/** Starts the programs that are compared, each with one spawn and nothing else on the clock. */
export class Contenders {
  readonly #lab: Lab;
  readonly #account: Account;

  constructor(lab: Lab, account: Account) {
    this.#lab = lab;
    this.#account = account;
  }

  /** As `node dist/main.js`, with no option for Node. */
  meshhealth(consul: string): Child {
    const flags = [
      '--kubeconfig',
      this.#account.kubeconfig,
      '--service-settle',
      '0',
      '--metrics-bind-address',
      '0',
      '--health-probe-bind-address',
      '0',
    ];
    return this.#lab.processes.start('meshhealth', process.execPath, [
      bundle,
      'run',
      ...flags,
      '--consul-address',
      consul,
    ]);
  }

  trivialHandler(): Child {
    const { controlPlane } = this.#lab;
    return this.#rival('trivial-handler', {
      URL: controlPlane.url,
      CA: controlPlane.servingCertificate().cert,
      TOKEN: this.#account.token,
    });
  }

  clientGo(): Child {
    const flags = [
      `--kubeconfig=${this.#lab.controlPlane.kubeconfig}`,
      '--controllers=endpoint',
      '--leader-elect=false',
      '--secure-port=0',
    ];
    return this.#lab.processes.start('client-go', tool('kube-controller-manager'), flags);
  }

  #rival(name: string, env: Record<string, string>): Child {
    return this.#lab.processes.start(name, process.execPath, [join(this.#lab.processes.folder, `${name}.mjs`)], {
      env,
    });
  }
}

/** The rivals are bundled like the product, so that none pays for loading many files. */
export async function contendersIn(lab: Lab): Promise<Contenders> {
  await build({
    entryPoints: [join(import.meta.dirname, 'rivals', '*.ts')],
    outdir: lab.processes.folder,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: { js: "import { createRequire as make } from 'node:module'; const require = make(import.meta.url);" },
  });
  return new Contenders(lab, await grantAccess(lab.controlPlane, 'cluster'));
}

/** Calls back with the name of each object that is created from now on. Returns the way to stop. */
export async function onCreated(
  lab: Lab,
  plural: string,
  callback: (name: string, app: string) => void,
): Promise<() => void> {
  const { metadata } = await lab.api.get(`/api/v1/${plural}?limit=1`);
  const watch = await lab.api.open('GET', `/api/v1/${plural}?watch=1&resourceVersion=${metadata.resourceVersion}`);
  const lines = createInterface({ input: watch }).on('error', () => {});
  lines.on('line', (line) => {
    const { type, object }: { type: string; object: { metadata: { name: string; labels?: { app?: string } } } } =
      JSON.parse(line);
    if (type === 'ADDED') callback(object.metadata.name, object.metadata.labels?.app ?? '');
  });
  return () => void watch.destroy();
}

/** Waits for Services by name, to the millisecond. */
export class ServiceArrivals {
  readonly #waiting = new Map<string, () => void>();
  stop: () => void = () => {};

  static async watch(lab: Lab): Promise<ServiceArrivals> {
    const arrivals = new ServiceArrivals();
    arrivals.stop = await onCreated(lab, 'services', (name) => arrivals.#waiting.get(name)?.());
    return arrivals;
  }

  of(name: string): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.set(name, resolve);
      setTimeout(() => reject(new Error(`no Service ${name} came`)), 120_000).unref();
    });
  }
}
