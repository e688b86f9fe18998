import { expect, test } from 'vitest';
import { parseBindAddress, parseDuration, parseNames } from '../../src/cli/shared/values.ts';
import { parseAddress } from '../../src/net/consul/settings.ts';

test.for([
  [parseDuration, '1m30s', 90_000],
  [parseDuration, '1.5s', 1500],
  [parseDuration, '250ms', 250],
  [parseDuration, '0', 0],
  [parseNames, 'a, b,a', ['a', 'b']],
  [parseBindAddress, ':8080', { host: undefined, port: 8080 }],
  [parseBindAddress, '[::1]:1', { host: '::1', port: 1 }],
  [parseBindAddress, '0', false],
  [parseAddress, 'consul:8500', new URL('http://consul:8500')],
  [parseAddress, 'https://consul/prefix', new URL('https://consul/prefix')],
])('reads %$', ([parse, text, value]) => expect(parse(text)).toEqual(value));

test.for([
  [parseDuration, ['', '5', '-1s', '5 s', '1d', '25h', 's']],
  [parseNames, ['', 'a,', 'A', 'a*', 'a/b']],
  [parseBindAddress, ['', '8080', ':70000', 'a b:1']],
  [parseAddress, ['', 'ftp://consul', 'consul:port', 'http://consul?token=x']],
])('refuses %$', ([parse, texts]) => {
  for (const text of texts) expect(() => parse(text), text).toThrow(/give|use/i);
});

test('a secret in a Consul address is not repeated', () => {
  for (const text of ['http://user:hunter2@consul', 'consul?token=hunter2']) {
    expect(() => parseAddress(text)).toThrow(/^(?!.*hunter2)/);
  }
});
