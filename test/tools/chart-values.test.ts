import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { load, loadAll } from 'js-yaml';
import { chart } from '../../e2e/lab/chart.ts';
import { bundle } from '../../e2e/lab/operator.ts';
import { Processes, tool } from '../../e2e/lab/processes.ts';

const processes = new Processes();
afterAll(() => processes.close());

function template(values: object, flags: string[] = [], release = 'meshhealth') {
  const args = ['template', release, chart, '--namespace=ops', '--values=-', ...flags];
  return processes.output('helm', tool('helm'), args, { input: JSON.stringify(values) });
}

async function render(values: object = {}, release?: string) {
  return loadAll(await template(values, [], release)).flatMap((document) => document ?? []);
}

async function container(values: object = {}) {
  return (await render(values)).find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
}

const runHelp = await processes.output('meshhealth', process.execPath, [bundle, 'run', '--help']);

describe.concurrent('the arguments', () => {
  test('reach every flag of `run`, and no other, with no extraArgs', async () => {
    const { args } = await container({
      namespaces: ['shop'],
      consulK8sVersion: '1.9.11',
      grace: '90s',
      excludeNamespaces: ['legacy'],
      repair: { endSessions: true },
      instances: { soleCluster: true, clusterMarker: 'cluster=east' },
      consul: { authMethod: { name: 'k8s', tokenFile: '/tokens/consul' } },
      kubeconfig: { secretName: 'remote', context: 'east' },
    });
    const flags = [...runHelp.matchAll(/^ {2}(--[\w-]+)/gm)].map(([, flag]) => flag);
    expect(new Set(args.map((arg: string) => arg.split('=')[0]))).toEqual(new Set(['run', ...flags]));
  });

  test("default to the command's own defaults", async () => {
    const help = runHelp.replaceAll(/\n {4,}/g, ' ');
    const defaults = [...help.matchAll(/^ {2}(--[\w-]+) .*default: "?([\w:]+)"?\)$/gm)]
      .map(([, flag, value]) => `${flag}=${value}`)
      // The last release's image has no --grace, so the chart leaves its default to the command.
      .filter((arg) => !arg.endsWith('=all') && !arg.startsWith('--grace='));
    expect(defaults).toContain('--node-settle=20s');
    expect((await container()).args).toEqual(expect.arrayContaining(defaults));
  });

  test.for([
    { values: {}, arg: '--repair=services,nodes' },
    { values: { namespaces: ['shop'] }, arg: '--repair=services' },
    { values: { namespaces: ['shop'], repair: { services: false, nodes: true } }, arg: '--repair=nodes' },
    { values: { repair: { services: false, nodes: false } }, arg: '--repair=none' },
    { values: { repair: { instances: true } }, arg: '--repair=services,nodes,instances' },
    { values: { instances: { clusterMarker: 'cluster=east' } }, arg: '--cluster-marker=cluster=east' },
    { values: { consulK8sVersion: 'v1.9.11' }, arg: '--consul-k8s-version=v1.9.11' },
    { values: { budget: { instances: 0 } }, arg: '--instance-budget=0' },
    { values: { budget: { nodes: 0 } }, arg: '--node-budget=0' },
    { values: { breaker: { nodes: 1_000_000 } }, arg: '--node-breaker=1000000' },
    {
      values: { consul: { addresses: ['a', '[::1]', 'b:443'], tls: { enabled: true } } },
      arg: '--consul-address=https://a:8501,https://[::1]:8501,https://b:443',
    },
  ])('include $arg', async ({ values, arg }) => {
    expect((await container(values)).args).toContain(arg);
  });

  test('name no consul-k8s version unless it is set', async () => {
    expect((await container()).args.join()).not.toContain('--consul-k8s-version');
  });
});

describe.concurrent('values', () => {
  test.for([
    { values: { replicas: 3 }, error: /replicas/ },
    { values: { observeOnly: 'false' }, error: /observeOnly/ },
    { values: { observeOnly: true, extraArgs: ['--repair=nodes'] }, error: /would override observeOnly/ },
    { values: { consul: { tls: { caCert: { secret: 'ca' } } } }, error: /consul\/tls\/caCert.*secret/ },
    { values: { admission: { guard: { mode: 'block' } } }, error: /admission\/guard\/mode/ },
    { values: { consulK8sVersion: '1.9' }, error: /consulK8sVersion/ },
    { values: { settle: { nodes: '20' } }, error: /settle\/nodes/ },
    { values: { instances: { clusterMarker: 'east' } }, error: /instances\/clusterMarker/ },
    { values: { repair: { instances: true }, consul: { addresses: [] } }, error: /needs consul.addresses/ },
    { values: { namespaces: ['shop,bank'] }, error: /namespaces\/0/ },
    { values: { namespaces: ['kube-system'] }, error: /every entry of namespaces is excluded/ },
    { values: { leaderElection: { enabled: false } }, error: /more than one replica/ },
    { values: { serviceAccount: { create: false } }, error: /set serviceAccount.name/ },
    { values: { consul: { tls: { caCert: { secretName: 'ca' } } } }, error: /plain text/ },
    { values: { consul: { token: { secretName: 'acl' }, authMethod: { name: 'k8s' } } }, error: /not both/ },
    { values: { consul: { bootstrap: { policies: ['tokens'] } } }, error: /need consul.bootstrap.secretName/ },
    { values: { consul: { bootstrap: { secretName: 'acl' } } }, error: /set consul.fullname/ },
    {
      values: { consul: { fullname: 'a', bootstrap: { secretName: 'a' }, addresses: [] } },
      error: /bootstrap.secretName needs/,
    },
  ])('are refused with $error', async ({ values, error }) => {
    await expect(template(values)).rejects.toThrow(error);
  });

  test('cannot put the operator in the mesh, or its Pods out of their selector', async () => {
    const { spec } = (
      await render({
        podAnnotations: { 'consul.hashicorp.com/connect-inject': 'true', team: 'mesh' },
        podLabels: { 'app.kubernetes.io/name': 'other' },
      })
    ).find(({ kind }) => kind === 'Deployment');
    expect(spec.template.metadata.annotations).toEqual({
      'consul.hashicorp.com/connect-inject': 'false',
      team: 'mesh',
    });
    expect(spec.template.metadata.labels).toMatchObject(spec.selector.matchLabels);
  });

  test("give a NetworkPolicy that reaches DNS on OpenShift's port too", async () => {
    const { spec } = (await render({ networkPolicy: { enabled: true } })).find(({ kind }) => kind === 'NetworkPolicy');
    const dns = [53, 5353].flatMap((port) => ['UDP', 'TCP'].map((protocol) => ({ port, protocol })));
    expect(spec.egress).toEqual([{ ports: expect.arrayContaining(dns) }]);
  });

  test("give a ServiceMonitor that finds the metrics and keeps the findings' namespace", async () => {
    const objects = await render({ prometheus: { servicemonitor: { enabled: true, labels: { release: 'kps' } } } });
    const [monitor, service] = ['ServiceMonitor', 'Service'].map((kind) => objects.find((each) => each.kind === kind));
    expect(service.metadata).toMatchObject({ name: 'meshhealth', labels: monitor.spec.selector.matchLabels });
    expect(monitor.spec.endpoints).toMatchObject([{ port: service.spec.ports[0].name, honorLabels: true }]);
    expect(monitor.metadata.labels.release).toBe('kps');
  });

  test('link each alert to its section once the runbooks have an address', async () => {
    const page = 'https://wiki.example.com/runbooks';
    const release = 'meshhealth-east';
    const monitoring = async (rules: object = {}, dashboard: object = {}) => {
      const values = {
        prometheus: { rules: { enabled: true, ...rules } },
        grafana: { dashboard: { enabled: true, ...dashboard } },
      };
      const objects = await render(values, release);
      const rule = objects.find(({ kind }) => kind === 'PrometheusRule');
      const alerts = rule.spec.groups.flatMap((group) => group.rules);
      return { rule, alerts, dashboard: objects.find(({ metadata }) => metadata.name === `${release}-dashboard`) };
    };
    const plain = await monitoring();
    const { rule, alerts, dashboard } = await monitoring(
      { runbookUrl: page, labels: { release: 'monitoring' } },
      { labels: { team: 'mesh' } },
    );
    expect(alerts).toMatchObject(
      plain.alerts.map(({ alert }) => ({ annotations: { runbook_url: `${page}#${alert.toLowerCase()}` } })),
    );
    expect(rule.metadata.labels).toMatchObject({ release: 'monitoring', 'app.kubernetes.io/instance': release });
    expect(dashboard.metadata.labels).toMatchObject({ team: 'mesh' });
  });
});

describe.concurrent('combinations of values', () => {
  const BOOTSTRAP = { secretName: 'mesh-bootstrap-acl-token' };
  const LOGINS = [
    {},
    { fullname: 'mesh' },
    { token: { secretName: 'acl-token' } },
    { fullname: 'mesh', token: { secretName: 'acl-token' } },
    { fullname: 'mesh', authMethod: { name: 'own', tokenFile: '/jwt' } },
    { bootstrap: BOOTSTRAP },
    { bootstrap: { ...BOOTSTRAP, policies: ['tokens'], expectClients: true }, authMethod: { name: 'own' } },
    { fullname: 'mesh', bootstrap: { secretName: 'acl-token', key: 'secret' } },
  ];
  const TLS = [
    {},
    { enabled: true },
    { enabled: true, verify: false },
    {
      enabled: true,
      caCert: { secretName: 'ca' },
      clientCert: { secretName: 'client' },
      serverName: 'server.a.consul',
    },
  ];
  const switchedOn = { enabled: true };
  const REST = [
    {},
    {
      namespaces: ['shop'],
      observeOnly: true,
      replicaCount: 1,
      leaderElection: { enabled: false },
      serviceAccount: { create: false, name: 'own' },
      kubeconfig: { secretName: 'remote' },
      prometheus: { servicemonitor: switchedOn, rules: switchedOn },
      grafana: { dashboard: switchedOn },
      networkPolicy: switchedOn,
      podLabels: { team: 'mesh' },
      extraEnv: [{ name: 'TZ', value: 'UTC' }],
      extraVolumes: [{ name: 'scratch', emptyDir: {} }],
      extraVolumeMounts: [{ name: 'scratch', mountPath: '/scratch' }],
    },
  ];

  async function podsOf(values: object) {
    const text = await template(values);
    expect(text).not.toMatch(/%!|<nil>|<no value>/);
    return loadAll(text).flatMap((object) => (object?.kind === 'Pod' ? object : (object?.spec?.template ?? [])));
  }

  test.for(LOGINS)('render Pods that are whole, and that the injector skips, with %j', async (login) => {
    for (const values of TLS.flatMap((tls) => REST.map((rest) => ({ ...rest, consul: { ...login, tls } })))) {
      const pods = await podsOf(values);
      expect(pods).toHaveLength('bootstrap' in login ? 3 : 2);
      for (const { metadata, spec } of pods) {
        const [{ volumeMounts, env = [] }] = spec.containers;
        expect(metadata.labels).toMatchObject({ app: 'consul', ...values.podLabels });
        expect(volumeMounts?.map(({ name }) => name)).toEqual(spec.volumes?.map(({ name }) => name));
        for (const { value } of env.filter((variable) => variable.value.startsWith('/')))
          expect(volumeMounts.filter(({ mountPath }) => value.startsWith(`${mountPath}/`))).toHaveLength(1);
      }
    }
  });

  // In YAML a key with nothing after it is null, and Helm then drops its default.
  const isMap = (value: unknown) => typeof value === 'object' && !Array.isArray(value);
  const keysOf = (values: object, at: string[] = []) =>
    Object.entries(values).flatMap(([key, value]) => [
      {
        path: [...at, key],
        isEmpty: typeof value === 'object' && Object.keys(value).length === 0,
        isSection: isMap(value),
      },
      ...(isMap(value) && !/[cC]ontext$|^resources$/.test(key) ? keysOf(value, [...at, key]) : []),
    ]);
  const keys = keysOf(load(readFileSync(join(chart, 'values.yaml'), 'utf8')));
  const without = (paths: string[][]) => {
    const values = JSON.parse(
      JSON.stringify({ ...REST[1], consul: { fullname: 'mesh', bootstrap: BOOTSTRAP, tls: switchedOn } }),
    );
    for (const path of paths)
      path.slice(0, -1).reduce((parent, key) => (parent[key] ??= {}), values)[path.at(-1)] = null;
    return values;
  };

  test('render with every empty list and map left null', async () => {
    expect(await podsOf(without(keys.filter(({ isEmpty }) => isEmpty).map(({ path }) => path)))).toHaveLength(3);
  });

  test('render with a section left null, or name it', async () => {
    for (const { path } of keys.filter(({ isSection, isEmpty }) => isSection && !isEmpty)) {
      const outcome = await podsOf(without([path])).then(() => 'rendered', String);
      expect(outcome).toMatch(new RegExp(`^rendered$|missing property '${path.at(-1)}'`));
    }
  });

  test("check Consul's certificate unless verify is false", async () => {
    const { env } = await container({
      consul: { tls: { enabled: true, verify: null, caCert: { secretName: 'ca', key: null } } },
    });
    expect(env).toEqual([{ name: 'CONSUL_CACERT', value: '/etc/meshhealth/consul-ca/tls.crt' }]);
  });
});

describe.concurrent('observeOnly', () => {
  const repair = { services: true, nodes: true, instances: true };

  test.for([
    { observeOnly: false, mode: 'deny', repairs: 'services,nodes,instances', writes: true, guard: ['Deny'] },
    { observeOnly: true, mode: 'deny', repairs: 'none', writes: false, guard: ['Warn'] },
    { observeOnly: true, mode: 'off', repairs: 'none', writes: false, guard: undefined },
  ])('$observeOnly with the guard at $mode repairs $repairs', async ({ observeOnly, mode, repairs, writes, guard }) => {
    const objects = await render({ observeOnly, repair, admission: { guard: { mode } } });
    const { args } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
    const verbs = objects
      .filter(({ kind }) => kind.endsWith('Role'))
      .flatMap(({ rules }) => rules)
      .flatMap((rule) => (rule.resources.includes('services') ? rule.verbs : []));
    const binding = objects.find(({ metadata }) => metadata.name === 'meshhealth-guard-pods');

    expect(args).toContain(`--repair=${repairs}`);
    expect([...new Set(verbs)]).toEqual(['list', 'watch', ...(writes ? ['create', 'patch', 'delete'] : [])]);
    expect(binding?.spec.validationActions).toEqual(guard);
  });
});

describe.concurrent('the roles', () => {
  const modes = [[], ['shop', 'default', 'ops']].flatMap((namespaces) =>
    [true, false].map((services) => ({ namespaces, services })),
  );

  test.for(modes)('are narrow for namespaces $namespaces and repair $services', async ({ namespaces, services }) => {
    const roles = (await render({ namespaces, repair: { services } })).filter(({ kind }) => kind.endsWith('Role'));
    // The one that joins `view` is bound to nobody here.
    const grants = roles
      .filter(({ metadata }) => metadata.name !== 'meshhealth-view')
      .flatMap(({ metadata, rules }) =>
        rules.flatMap(({ apiGroups, resources, verbs }: Record<string, string[]>) =>
          resources!.flatMap((resource) =>
            verbs!.map((verb) => `${verb} ${resource} (${apiGroups!.join()}) in ${metadata.namespace ?? 'cluster'}`),
          ),
        ),
      );
    const places = namespaces.length > 0 ? namespaces : ['cluster'];
    const matching = (pattern: RegExp) => new Set(grants.filter((grant) => pattern.test(grant)));
    const grantsIn = (grant: string, where: string[]) => new Set(where.map((place) => `${grant} in ${place}`));
    // Consul's own workloads are read in the release's namespace.
    const home = namespaces.length > 0 ? 'ops' : 'cluster';

    // Consul's kinds are found by discovery, so they cannot be named.
    expect(matching(/\*|secrets|configmaps|deletecollection/)).toEqual(
      grantsIn('list * (consul.hashicorp.com)', places),
    );
    expect(matching(/^get pods/)).toEqual(grantsIn('get pods ()', places));
    expect(matching(/^list pods/)).toEqual(grantsIn('list pods ()', [...places, home]));
    expect(matching(/ endpoints /)).toEqual(grantsIn('get endpoints ()', [...places, home]));
    expect(matching(/ persistentvolumeclaims /)).toEqual(grantsIn('get persistentvolumeclaims ()', [home]));
    expect(
      matching(/^(?!(get|list|watch) )\w+ (?!events|leases|meshhealths|meshfindings|meshrepairs|meshsummaries)/),
    ).toEqual(
      new Set(
        (services ? ['create', 'patch', 'delete'] : []).flatMap((verb) =>
          places.map((place) => `${verb} services () in ${place}`),
        ),
      ),
    );
    expect(matching(/^delete meshfindings/)).toEqual(
      new Set(places.map((place) => `delete meshfindings (meshhealth.dev) in ${place}`)),
    );
    expect(
      matching(
        /^\w+ (?!nodes|meshhealths|meshrepairs|meshsummaries|ratelimits|registrations|(custom)?gatewayclasses|validatingadmission|mutatingwebhook).* in cluster$/,
      ).size > 0,
    ).toBe(namespaces.length === 0);
    expect(new Set(roles.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`)).size).toBe(roles.length);
  });
});

describe.concurrent('the admission policies', () => {
  test.for([
    {
      version: '1.30.0-eks-1',
      admission: {},
      policies: [
        'meshhealth-fence',
        'meshhealth-guard',
        'meshhealth-handover',
        'meshhealth-records',
        'meshhealth-cluster-signatures',
      ],
      warns: false,
    },
    { version: '1.29.9', admission: {}, policies: [], warns: true },
    { version: '1.29.0', admission: { fence: { enabled: false }, guard: { mode: 'off' } }, policies: [], warns: false },
    { version: '1.34.0', admission: { fence: { enabled: false } }, policies: ['meshhealth-guard'], warns: false },
    {
      version: '1.34.1',
      admission: { guard: { mode: false } },
      policies: ['meshhealth-fence', 'meshhealth-handover', 'meshhealth-records', 'meshhealth-cluster-signatures'],
      warns: false,
    },
  ])('on $version with $admission are $policies', async ({ version, admission, policies, warns }) => {
    const text = await template({ admission }, [`--kube-version=${version}`]);
    const named = [...text.matchAll(/^kind: ValidatingAdmissionPolicy\nmetadata:\n {2}name: (.*)$/gm)];
    expect(named.map(([, name]) => name)).toEqual(policies);
    expect(text.includes('kind: ValidatingAdmissionPolicyBinding')).toBe(policies.length > 0);
    expect(/WARNING: .* need Kubernetes 1\.30/.test(text)).toBe(warns);
  });
});
