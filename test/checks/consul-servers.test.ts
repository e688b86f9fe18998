import { describe, expect, test } from 'vitest';
import { ConsulClient } from '../../src/net/consul/client.ts';
import { consulSettings } from '../../src/net/consul/settings.ts';
import { CONNECT_ROOTS, SHOWN_CERTIFICATES } from '../../src/sources/consul/certificates.ts';
import { MEMBERS } from '../../src/sources/consul/members.ts';
import { LEADERLESS, PEERS } from '../../src/sources/consul/servers.ts';
import { INJECTORS } from '../../src/sources/kubernetes/injectors.ts';
import { moduleFor } from '../support/modules.ts';
import { evaluated, rendered, WALL } from '../support/rules.ts';
import { fakeServer, scratchFile } from '../support/server.ts';

const certificateExpiring = moduleFor('CertificateExpiring');
const consulNoLeader = moduleFor('ConsulNoLeader');
const memberFailed = moduleFor('MemberFailed');
const quorumAtRisk = moduleFor('QuorumAtRisk');

async function findings(module, ...values) {
  return (await evaluated(module, 'all', new Map(values))).problems.map((problem) => rendered(problem).finding);
}

function clients(addresses, { graceMs = 0, ...flags } = {}) {
  const client = new ConsulClient(consulSettings({ consulAddress: addresses.join(), ...flags }, {}), () => {});
  return { consul: () => client, settings: { graceMs } };
}

describe('ConsulNoLeader', () => {
  const LEADER = '192.0.2.1:8300';
  const answering = (leader) =>
    fakeServer(({ json, response }) => (leader === null ? response.destroy() : json(leader)));

  test.for([
    ['every server has one', [LEADER, LEADER], 0],
    ['the first is cut off from the rest', ['', LEADER, LEADER], 0],
    ['none has one', ['', '', ''], 3],
    ['the one that answers has none', [null, '', null], 1],
  ])('%s', async ([, leaders, leaderless]) => {
    expect(await LEADERLESS.read(clients(await Promise.all(leaders.map(answering))))).toHaveLength(leaderless);
  });

  test('servers that do not answer are unknown, and not leaderless', async () => {
    await expect(LEADERLESS.read(clients([await answering(null)]))).rejects.toThrow('cannot read Consul');
  });

  test('a check sits out an election', async () => {
    const answers = ['', ''];
    const server = await fakeServer(({ json }) => json(answers.shift() ?? LEADER));
    expect(await LEADERLESS.read(clients([server], { graceMs: 60_000 }))).toEqual([]);
  });

  test('it is seen though no login can succeed', async () => {
    const server = await fakeServer(({ url, json }) => json('', url.pathname === '/v1/acl/login' ? 500 : 200));
    const login = { consulAuthMethod: 'k8s', consulLoginTokenFile: scratchFile('jwt', 'jwt') };
    expect(await LEADERLESS.read(clients([server], login))).toHaveLength(1);
  });

  test('it waits for the grace, and names the installation', async () => {
    const values = new Map([
      [LEADERLESS, ['192.0.2.1:8500']],
      [INJECTORS, [{ namespace: 'mesh' }]],
    ]);
    const [problem] = (await evaluated(consulNoLeader, 'all', values)).problems.map(rendered);
    expect(problem.forMs).toBe(60_000);
    expect(problem.finding.advice).toContain('kubectl -n mesh get pods');
  });
});

describe('QuorumAtRisk', () => {
  const STATUS = { a: 'alive', f: 'failed', l: 'left' };
  /** A letter for each server's status. A capital is a read replica. */
  const servers = (letters, expected) =>
    [...letters].map((letter, index) => ({
      name: `s${index}`,
      address: `192.0.2.${index}`,
      server: true,
      status: STATUS[letter.toLowerCase()],
      raft: { port: 8300, expected, votes: letter in STATUS },
    }));
  const peers = (length, last) =>
    Array.from({ length }, (_, index) => ({
      address: `192.0.2.${index}:8300`,
      health: index === length - 1 ? last : undefined,
    }));
  const sixes = servers('aaa', 3).map((each, index) => ({ ...each, address: `2001:db8::${index + 1}` }));

  test.for([
    ['three sound', [servers('aaa', 3)], peers(3), undefined],
    ['three on IPv6', [sixes], sixes.map(({ address }) => ({ address: `[${address}]:8300` })), undefined],
    ['a single server', [servers('a')], peers(1), undefined],
    ['three cut down to one on purpose', [servers('all')], peers(1), undefined],
    [
      'two of three left',
      [servers('all', 3)],
      peers(1),
      'its 1 voter, and cannot lose another: Raft is 2 voters short',
    ],
    ['two of three left, and gossip has forgotten them', [servers('a', 3)], peers(1), 'Raft is 2 voters short'],
    ['one of five left', [servers('aaaal', 5)], peers(4), 'can lose only 1 more: Raft is 1 voter short'],
    ['two of five left', [servers('aaall', 5)], peers(3), 'Raft is 2 voters short'],
    ['five cut down to three on purpose', [servers('aaall', 3)], peers(3), undefined],
    ['two that are meant to be two', [servers('aal', 2)], peers(2), undefined],
    ['one of five failed', [servers('aaaaf', 5)], peers(5), undefined],
    ['a replaced server', [servers('aaaf', 3)], peers(3), undefined],
    ['a failed read replica', [servers('aaaF', 3)], peers(4), undefined],
    ['a dead peer with no vote', [servers('aaa', 3)], peers(4, { votes: false, healthy: false }), undefined],
    ['one server doubts another', [servers('aaf', 3), servers('aaa', 3)], peers(3), undefined],
    ['one of three failed', [servers('aaf', 3)], peers(3), '"s2" at 192.0.2.2:8300 has failed'],
    ['two of five failed', [servers('aaaff', 5)], peers(5), 'needs 3 of its 5 voters'],
    ['autopilot dropped the third', [servers('aal', 3)], peers(2), 'Raft is 1 voter short'],
    ['the same with no bootstrap_expect', [servers('aal')], peers(2), 'Raft is 1 voter short'],
    ['a stale fourth', [servers('aaa', 3)], peers(4), '192.0.2.3:8300 is a stale peer'],
    ['one lags', [servers('aaa', 3)], peers(3, { votes: true, healthy: false }), 'is alive, but out of touch'],
  ])('%s', async ([, gossip, raft, words]) => {
    const found = await findings(quorumAtRisk, [MEMBERS, gossip], [PEERS, raft]);
    expect(found.map(({ message }) => message)).toEqual(words ? [expect.stringContaining(words)] : []);
  });

  test('a partition with no servers is unchecked', async () => {
    const values = new Map([
      [MEMBERS, [[]]],
      [PEERS, peers(3)],
    ]);
    expect(await evaluated(quorumAtRisk, 'all', values)).toMatchObject({ problems: [], unchecked: [{}] });
  });

  test.for([
    [true, { votes: true, healthy: false }],
    [false, undefined],
  ])("with operator:read %s, autopilot's 429 gives %j", async ([Allow, health]) => {
    const server = await fakeServer(({ url: { pathname }, json }) => {
      if (pathname.endsWith('/peers')) json(['a:8300', 'b:8300']);
      else if (pathname.endsWith('/authorize')) json([{ Allow }]);
      else json({ Servers: [{ Address: 'b:8300', Voter: true, Healthy: false }] }, 429);
    });
    expect(await PEERS.read(clients([server]))).toEqual([{ address: 'a:8300' }, { address: 'b:8300', health }]);
  });
});

describe('MemberFailed', () => {
  const member = (name, status, server = false) => ({ name, status, server, address: '192.0.2.1' });

  test.for([
    ['members that left', [[member('a', 'left'), member('b', 'leaving')]]],
    ['one that another server sees alive', [[member('a', 'failed')], [member('a', 'alive')]]],
  ])('is quiet for %s', async ([, gossip]) => {
    expect(await findings(memberFailed, [MEMBERS, gossip])).toEqual([]);
  });

  test('counts each member once, keeps a name a name, and forces no server out', async () => {
    const view = [member('-prune x', 'failed'), member('s', 'failed', true)];
    const [{ message, advice }, ...more] = await findings(memberFailed, [MEMBERS, [view, view]]);
    expect([message, more]).toEqual([expect.stringContaining('2 members'), []]);
    expect(advice).toMatch(/: consul force-leave -- '-prune x'$/);
  });
});

describe('CertificateExpiring', () => {
  const DAY = 86_400_000;
  const certificate = (life, left, more) => ({
    name: 'n',
    issuer: 'Company CA',
    from: WALL + (left - life) * DAY,
    until: WALL + left * DAY,
    ...more,
  });

  test.for([
    ['a month and a day left', [certificate(730, 31)], [], []],
    ["cert-manager's, at its renewal", [certificate(90, 29)], [], []],
    ["Vault's, of an hour", [certificate(1 / 24, 1 / 240)], [], []],
    ['one whose renewal is overdue', [certificate(90, 4)], [], ['server warning']],
    ['a short one by consul tls', [certificate(9, 9, { issuer: 'Consul Agent CA 12' })], [], ['server warning']],
    ['three servers near the end', [1, 2, 3].map((left) => certificate(730, left)), [], ['server warning']],
    ['one expired among them', [certificate(730, 5), certificate(730, -1)], [], ['server error']],
    ['their CA', [certificate(730, 700), certificate(1825, 9, { authority: true })], [], ['server-ca warning']],
    ['the Connect root', [], [certificate(3650, -1)], ['connect-ca error']],
  ])('%s', async ([, shown, roots, expected]) => {
    const found = await findings(certificateExpiring, [SHOWN_CERTIFICATES, shown], [CONNECT_ROOTS, roots]);
    expect(found.map(({ subject, severity }) => `${subject.name} ${severity}`)).toEqual(expected);
  });

  test('is evaluated again when the notice starts, and at the expiry', async () => {
    const wait = async (left) =>
      (await evaluated(certificateExpiring, 'all', new Map([[SHOWN_CERTIFICATES, [certificate(730, left)]]])))
        .againInMs;
    expect([await wait(0.5), await wait(700)]).toEqual([DAY / 2, 670 * DAY]);
  });

  test('a Consul with no TLS and no Connect has nothing to expire', async () => {
    const plain = clients([await fakeServer(({ json }) => json('Connect must be enabled in order to use this', 500))]);
    expect([await SHOWN_CERTIFICATES.read(plain), await CONNECT_ROOTS.read(plain)]).toEqual([[], []]);
  });
});
