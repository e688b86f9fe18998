import { describe, expect, test } from 'vitest';
import { LOG_CAUSES } from '../../src/explain/log-causes.ts';
import { clueIn } from '../../src/explain/logs.ts';
import { excerpt } from '../../src/explain/redact.ts';

const at = (level: string, text: string) => `2026-01-05T10:00:00.123Z [${level}] ${text}`;
const connection = (error: string) =>
  at('ERROR', `consul-server-connection-manager: connection error: error="${error}"`);
const dial = (error: string) =>
  connection(
    `fetching supported dataplane features: rpc error: code = Unavailable desc = connection error: desc = \\"${error}\\"`,
  );
const login = (error: string) => at('ERROR', `unable to login: error="Unexpected response code: ${error}"`);
const WAITING = at('INFO', 'Unable to find registered services; retrying');
const REFUSED = dial('transport: Error while dialing: dial tcp 10.0.0.1:8502: connect: connection refused');
const causeOf = (...lines: string[]) => clueIn(lines.join('\n'))?.known?.cause;

const MESSAGES: [line: string, cause: string][] = [
  [
    at(
      'ERROR',
      `Error processing service registration: error="service account name default doesn't match Consul service name web"`,
    ),
    'must have the name',
  ],
  [
    at('ERROR', 'There are multiple Consul services registered for this pod when there must only be one.'),
    'More than one Service',
  ],
  [
    login(
      '500 (Post https://kubernetes.default.svc/apis/authentication.k8s.io/v1/tokenreviews: x509: certificate signed by unknown authority)',
    ),
    'cannot verify',
  ],
  [
    connection('rpc error: code = InvalidArgument desc = ACL not found: auth method \\"k8s\\" not found'),
    'no such auth method',
  ],
  [dial('x509: certificate has expired or is not yet valid'), 'has expired'],
  [dial('x509: certificate is valid for server.dc1.consul, not server.dc2.consul'), 'not for the name'],
  [
    dial('tls: failed to verify certificate: x509: certificate signed by unknown authority'),
    'same certificate authority',
  ],
  [dial('tls: first record does not look like a TLS handshake'), 'speaks TLS'],
  [
    connection(
      'failed to discover Consul server addresses: failed to resolve DNS name: consul-server.consul.svc: lookup consul-server.consul.svc on 10.96.0.10:53: read udp: i/o timeout',
    ),
    'DNS',
  ],
  [login('500 (No cluster leader)'), 'no leader'],
  [login('500 (No path to datacenter)'), 'no datacenter of the name'],
  [login('500 (Remote DC has no server currently reachable)'), 'another datacenter'],
  [login('500 (No known Consul servers)'), 'has not joined'],
  [
    '[warning] envoy.config(15) DeltaAggregatedResources gRPC config stream to consul-dataplane closed: 8, this server has too many xDS streams open, please try another',
    'at a limit',
  ],
  [at('ERROR', 'Unable to get Agent services: error="Unexpected response code: 403 (ACL not found)"'), 'does not know'],
  [connection('rpc error: code = Unauthenticated desc = An ACL token must be provided'), 'whether ACLs are on'],
  [
    `failed to get envoy bootstrap params: rpc error: code = PermissionDenied desc = token lacks permission 'service:read' on "web"`,
    'lacks a permission',
  ],
  [login('403 (rpc error making call: Permission denied)'), 'denies the ACL login'],
  [
    at(
      'ERROR',
      'consul-server-connection-manager: ACL auth method login failed: error="rpc error: code = PermissionDenied desc = Permission denied"',
    ),
    'denies the ACL login',
  ],
  [at('ERROR', 'unable to complete login: error="unable to read bearer token file: /var/run/token"'), 'not mounted'],
  [at('ERROR', 'error applying traffic redirection rules:'), 'iptables'],
  [
    `[warning] gRPC config for type.googleapis.com/envoy.config.listener.v3.Listener rejected: cannot bind '0.0.0.0:20000': Address already in use`,
    'is taken',
  ],
  ['flag provided but not defined: -graceful-port', 'versions'],
  [
    '[warning] gRPC config for type.googleapis.com/envoy.config.cluster.v3.Cluster rejected: invalid value',
    'Envoy rejects',
  ],
  [
    'failed to get bootstrap config: failed to get envoy bootstrap params: rpc error: code = NotFound desc = Service not found',
    'no longer in',
  ],
  [REFUSED, 'is refused'],
  ['{"@level":"error","@message":"connection error","error":"dial tcp 10.0.0.1:8502: i/o timeout"}', 'NetworkPolicy'],
  ['[warning] gRPC config stream closed: 7, permission denied', 'ACLs deny'],
  [WAITING, 'waits for consul-k8s'],
  [
    at(
      'ERROR',
      'setup: unable to register field indexes: no matches for kind "Gateway" in version "gateway.networking.k8s.io/v1beta1"',
    ),
    "Gateway API's CRDs",
  ],
  [
    at('ERROR', 'ACLs already bootstrapped but unable to find the bootstrap token in the secrets backend.'),
    'bootstrapped before',
  ],
  ['[warning] gRPC config stream closed: 14, upstream connect error or disconnect/reset before headers', 'cannot keep'],
];

describe('the cause in a log', () => {
  test.for(MESSAGES)('%s', ([line, cause]) =>
    expect(causeOf(at('INFO', 'starting'), line, at('INFO', 'stopping'))).toContain(cause),
  );

  test('each has a message above that reaches it, and a command', () => {
    expect(new Set(MESSAGES.map(([line]) => causeOf(line))).size).toBe(LOG_CAUSES.length);
    for (const { advice } of LOG_CAUSES)
      expect(advice({ namespace: 'shop', pod: 'web', installation: {} }).command).toBeDefined();
  });

  test('is not hidden by the errors of the shutdown that it causes', () => {
    const fatal =
      'ERROR\tsetup\tunable to register field indexes\t{"error": "gateway.networking.k8s.io/v1beta1: not found"}';
    expect(causeOf(fatal, connection('rpc error: code = Unauthenticated desc = ACL not found'))).toContain('CRDs');
  });

  test('comes with the parts that are listed below it', () => {
    const { line } = clueIn('==> failed to parse extra.json: 1 error occurred:\n\t* invalid config key log_levle\n\n');
    expect(line).toMatch(/failed to parse .* log_levle$/);
  });

  test('is not hidden by the retries that follow it', () => {
    expect(causeOf(MESSAGES[1]![0], WAITING, WAITING)).toContain('More than one Service');
  });

  test('is not one that the container has got over', () => {
    expect(causeOf(REFUSED, at('INFO', 'connected to Consul server: address=10.0.0.1:8502'), WAITING)).toContain(
      'waits for',
    );
  });

  test.for([
    'consul-dataplane.metrics: failed to scrape metrics: error="dial tcp 10.1.2.3:8080: connect: connection refused"',
    'consul-dataplane.metrics: failed to scrape metrics: error="context deadline exceeded (Client.Timeout exceeded)"',
    'envoy: failed to drain listeners: error="dial tcp 127.0.0.1:19000: connect: connection refused"',
  ])('is not a failure of a port in the Pod itself: %s', (text) => {
    expect(causeOf(at('ERROR', text))).toBeUndefined();
    expect(causeOf(WAITING, at('ERROR', text))).toContain('waits for');
  });

  test("can be Consul's own port on the same host", () => {
    expect(causeOf(dial('dial tcp 127.0.0.1:8502: connect: connection refused'))).toContain('is refused');
  });

  test('is not made up', () => {
    expect(clueIn([at('ERROR', 'something new'), at('INFO', 'stopping')].join('\n'))).toEqual({
      line: at('ERROR', 'something new'),
      worth: 1,
    });
    expect(clueIn('\n')).toBeUndefined();
  });
});

describe('a line that is quoted', () => {
  const UUID = '3f1c9a52-7b0e-4d6a-9c11-5e2f8a7b6c4d';
  test.for([
    [`logged in with ${UUID}`, '5e2f8a7b6c4d'],
    [`split 3f1c9a52-7b0e\u001b[0m-4d6a-9c11\u200b-5e2f8a7b6c4d`, '5e2f8a7b6c4d'],
    ['got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2lnbmF0dXJl', 'c2lnbmF0dXJl'],
    ['Authorization: Bearer hunter2', 'hunter2'],
    ['X-Consul-Token: hunter2', 'hunter2'],
    ['GET /v1/agent?token=hunter2&x=1', 'hunter2'],
    ['{"SecretID":"hunter2"}', 'hunter2'],
    ['body="{\\"BearerToken\\":\\"hunter2\\"}"', 'hunter2'],
    ['consul-dataplane -static-token hunter2', 'hunter2'],
    ['dial https://me:hunter2@proxy', 'hunter2'],
    ['vault said hvs.CAESIabcdefghijklmnopqrs', 'CAESI'],
    ['gossip pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s=', 'XkvDwy7Cu5s'],
    ['gossip pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s=', 'pUqJrVy'],
    ['with -----BEGIN EC PRIVATE KEY-----\\nMHcCAQ', 'MHcCAQ'],
    ['-----BEGIN EC PRIVATE KEY-----\nMHcCAQ/x\n', 'MHcCAQ'],
    [`${'x '.repeat(1990)}${UUID}`, '3f1c9a52'],
  ])('hides the secret of case %#', ([log, secret]) => {
    expect(excerpt(clueIn(log!)!.line)).not.toContain(secret);
  });

  test('keeps what is no secret', () => {
    const line =
      'lookup consul-server.consul.svc on 10.96.0.10:53 for web-6d4cf56db6-x7k2p: bearer token file /var/run/secrets/kubernetes.io/serviceaccount/token';
    expect(excerpt(at('ERROR', line))).toBe(`[ERROR] ${line}`);
  });

  test('has nothing for a terminal to act on, and keeps its end', () => {
    expect(excerpt('\u001b]0;title\u0007\u001b[31mred\u001b[0m\r\u009b\u202e.')).toBe('red.');
    expect(excerpt(`failed: ${'because '.repeat(300)}the cause`)).toMatch(/^failed: .{40,50}….{100,130}the cause$/);
  });
});
