// The injector is a TLS server on loopback, with a certificate that openssl makes.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { CERTIFICATES } from '../../support/mesh.ts';
import { WALL } from '../../support/rules.ts';
import { expectFindings, uncheckedIn } from '../../support/whole-mesh.ts';

const DAYS_TO_WALL = Math.ceil((WALL - Date.now()) / 86_400_000);

/** Its key, and then a certificate that ends this many days after the tests' clock. */
function selfSigned(days) {
  const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=injector -keyout - -days ${DAYS_TO_WALL + days}`;
  return execFileSync('openssl', options.split(' '), { stdio: 'pipe' }).toString();
}

async function injector(pem, bundle) {
  const server = createServer({ key: pem, cert: pem }, (socket) => socket.on('error', () => {}).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  // The bundle outlasts the serving certificate, as a real CA does.
  const caBundle = [CERTIFICATES.valid, bundle?.slice(bundle.indexOf('-----BEGIN CERT'))].join('\n');
  return { server, webhookUrl: `https://127.0.0.1:${server.address().port}/mutate`, caBundle };
}

const FOUND = ['InjectorUntrusted consul-connect-injector'];

test.for([
  ['a sound certificate raises nothing', 30, true, []],
  ['one that has expired is known before a Pod is refused', -2, true, FOUND, 'serving certificate', 'expired at'],
  ['so is one that the bundle has not signed', 30, false, FOUND, 'has not signed'],
])('%s', async ([title, days, isSigned, ...expected]) => {
  const pem = selfSigned(days);
  await expectFindings([title, [await injector(pem, isSigned ? pem : undefined)], ...expected]);
});

test('an injector that cannot be reached from here is unchecked', async () => {
  const { server, ...part } = await injector(selfSigned(30));
  await once(server.close(), 'close');
  expect(await uncheckedIn([part], 'InjectorUntrusted')).toEqual({
    why: expect.stringContaining('cannot be read'),
    found: [],
  });
});
