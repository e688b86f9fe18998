// Times the built `meshhealth check -f` on generated manifests.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { median, note, verdict } from './gauges.ts';

const BUNDLE = fileURLToPath(new URL('../../dist/main.js', import.meta.url));
const PARSER = fileURLToPath(new URL('rivals/parser.js', import.meta.url));

/** A Deployment, a ServiceAccount, a ConfigMap and a Service, as a chart renders them. */
function app(name: string, namespace: string): string {
  const head = (apiVersion: string, kind: string): string => `---
# Source: ${name}/templates/${kind.toLowerCase()}.yaml
apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: ${name}
  namespace: ${namespace}
  labels:
    app.kubernetes.io/name: ${name}
    app.kubernetes.io/version: "1.16.0"
    app.kubernetes.io/managed-by: Helm`;
  return `${head('v1', 'ServiceAccount')}
${head('v1', 'ConfigMap')}
data:
  alert.tmpl: "{{ .Labels.instance }} is down"
  app.properties: |
    listen=:8080
    database=localhost:5432
${head('v1', 'Service')}
spec:
  selector:
    app.kubernetes.io/name: ${name}
  ports:
    - name: http
      port: 80
      targetPort: http
${head('apps/v1', 'Deployment')}
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: ${name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${name}
        app.kubernetes.io/part-of: shop
      annotations:
        consul.hashicorp.com/connect-inject: "true"
        consul.hashicorp.com/connect-service-upstreams: "database:5432,cache:6379"
    spec:
      serviceAccountName: ${name}
      containers:
        - name: app
          image: example/${name}:1.16.0
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: LOG_LEVEL
              value: info
          readinessProbe:
            httpGet:
              path: /ready
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
`;
}

/** 500 applications, each a folder of four files, beside a program that only reads and parses them with the same library. */
export function repository(): void {
  compareRepository('430 bytes', '');
  // The mean of the YAML and JSON files in consul-k8s's own repository, where CRDs make most of it.
  const property = (index: number) =>
    `    field${index}:\n      description: What this field of the resource is for.\n      type: string\n`;
  compareRepository(
    '8.7 KB',
    `spec:\n  properties:\n${Array.from({ length: 385 }, (_, index) => property(index)).join('')}`,
  );
}

function compareRepository(mean: string, bulk: string): void {
  const folder = mkdtempSync(join(tmpdir(), 'meshhealth-bench-'));
  const timed = (...args: string[]) => {
    const start = performance.now();
    const { stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' });
    if (!stdout.includes('2000 objects')) throw new Error(`it printed ${stdout.slice(-200)}`);
    return (performance.now() - start) / 1000;
  };
  try {
    for (let index = 0; index < 500; index++) {
      const home = join(folder, `team-${index % 20}`, `app-${index}`);
      mkdirSync(home, { recursive: true });
      const documents = app(`app-${index}`, `team-${index % 20}`)
        .split(/^---\n# Source.*\n/m)
        .slice(1);
      for (const [at, text] of documents.entries())
        writeFileSync(join(home, `${at}.yaml`), at === 1 ? text + bulk : text);
    }
    const rounds = Array.from({ length: 7 }, () => [timed(BUNDLE, 'check', '-f', folder), timed(PARSER, folder)]);
    const [ours, parsing] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
    note(`check ${ours.toFixed(2)} s, parsing alone ${parsing.toFixed(2)} s`);
    verdict(`2,000 files of ${mean}, over parsing them`, ours / parsing, 1.5);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
