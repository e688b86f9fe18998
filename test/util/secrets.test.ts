import { expect, test } from 'vitest';
import { describeError } from '../../src/util/errors.ts';
import { redact, withoutSecrets } from '../../src/util/secrets.ts';
import { quoted, truncate } from '../../src/util/text.ts';
import { CANARY, CREDENTIAL_FORMS } from '../support/credentials.ts';

test.for(Object.entries(CREDENTIAL_FORMS))('%s is hidden', ([, form]) => {
  const text = form(CANARY);
  for (const shown of [
    redact(text),
    redact(`It said ${JSON.stringify(text)}, and no more.`),
    quoted(text),
    describeError(new Error(`refused: ${text}`)),
    JSON.stringify(withoutSecrets({ Meta: { note: text }, Tags: [text] })),
  ]) {
    expect(shown).not.toContain(CANARY);
  }
  expect(redact(redact(text))).toBe(redact(text));
});

test('a URL that was cut before its at sign is hidden too', () => {
  expect(redact(truncate(`https://app:${CANARY}${'a'.repeat(50)}@db`, 40))).not.toContain(CANARY);
});

test.for([
  'auth-token:8080,secret:443',
  'Deployment shop/token-service: its Pods cannot be created',
  'Consul refused the token: ACL not found',
  'cannot read /var/run/secrets/kubernetes.io/serviceaccount/token: ENOENT',
  'the bearer token is not valid. Use basic authentication',
  'curl -sS -H "X-Consul-Token: $CONSUL_HTTP_TOKEN" "$CONSUL_HTTP_ADDR"/v1/txn',
  'consul acl token delete -id 0b7c1c5e-8a55-4f0e-9a3b-1f2e3d4c5b6a',
  'kubectl get pods -l app=secret,uses-token=true',
  'registry.example.com:5000/consul-dataplane:1.9@sha256:0123456789abcdef0123456789abcdef',
  'Post "https://consul-connect-injector.consul.svc:443/mutate?timeout=10s": context deadline exceeded',
  'Pod web-7c9f8d6b5-x2k4q on aks-nodepool1-12345678-vmss000000 at [2001:db8::1]:8300',
  'ContainerCreatingV2alpha1ConfigurationError',
  'With acl = "write", delete them',
])('%s is left as it is', (text) => {
  expect(redact(text)).toBe(text);
});

test('what surrounds a secret stays', () => {
  expect(redact('see postgres://app:x@db:5432/shop?password=y&ssl=true now')).toBe(
    'see postgres://[hidden]@db:5432/shop?password=[hidden]&ssl=true now',
  );
});

test('data loses its secrets, and says where they were', () => {
  const Service = { ID: 'web', Tags: ['v1', 'token=x'], Meta: { 'db-pass': 'x', passing: 'yes', secret: '' } };
  expect(withoutSecrets({ Service, Output: 'ok' }, (name) => name === 'Output')).toEqual({
    kept: { Service: { ID: 'web', Tags: ['v1'], Meta: { passing: 'yes' } } },
    omitted: ['Service.Tags[1]', 'Service.Meta.db-pass', 'Output'],
  });
});
