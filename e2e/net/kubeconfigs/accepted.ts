// Kubeconfigs that kubectl connects with, and as whom.
import { dirname } from 'node:path';
import { dump } from 'js-yaml';
import { ALICE, BOB, CERTIFIED, type Desk } from './desk.ts';
import { PROXY_LOGIN } from './servers.ts';

export type Arrange = (desk: Desk) => unknown;
type Case = [name: string, user: string, arrange: Arrange];

export const NO_CA = { 'certificate-authority-data': undefined };
export const EXPIRED_JWT = `e30.${Buffer.from('{"exp":1}').toString('base64url')}.SECRET`;

const bob = (d: Desk) => ({ token: d.lab.tokens.bob });
const text = (d: Desk) => dump(d.document(), { lineWidth: -1 });
export const certificateData = ({ lab: { client } }: Desk) => ({
  'client-certificate-data': btoa(client.cert),
  'client-key-data': btoa(client.key),
});
export const oidc = (config: object) => ({
  'auth-provider': { name: 'oidc', config: { 'client-id': 'kubectl', 'client-secret': 'SECRET', ...config } },
});

const FILES: Case[] = [
  ['~/.kube/config', ALICE, (d) => d.config()],
  [
    "~/.kube/config beside a Pod's variables",
    ALICE,
    (d) => {
      const [host = '', port = ''] = d.lab.nowhere.split(':');
      Object.assign(d.env, { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port });
      d.config();
    },
  ],
  [
    '--kubeconfig over KUBECONFIG',
    BOB,
    (d) => {
      d.env.KUBECONFIG = d.config();
      d.args.push('--kubeconfig', d.config({ user: bob(d) }, 'flag'));
    },
  ],
  ['an empty KUBECONFIG', ALICE, (d) => d.config() && (d.env.KUBECONFIG = '')],
  [
    'a KUBECONFIG list with gaps, whose first entry of a name wins whole',
    BOB,
    (d) => {
      const first = d.file('a/config', dump({ users: [{ name: 'me', user: { tokenFile: 'token' } }] }));
      d.file('a/token', d.lab.tokens.bob);
      const second = d.config({ user: certificateData(d) }, 'b/config');
      d.env.KUBECONFIG = ['', `${d.home}/absent`, d.file('empty', ''), first, second, first].join(':');
    },
  ],
  [
    '--context, beside entries that are broken',
    ALICE,
    (d) => {
      const { contexts, clusters, users } = d.document();
      const top = {
        'current-context': 'gone',
        contexts: [{ name: 'bare' }, ...contexts],
        clusters: [{ name: 'bare', cluster: { 'certificate-authority': 'absent' } }, ...clusters],
        users: [{ name: 'bare', user: null }, ...users],
      };
      d.config({ top });
      d.args.push('--context', 'lab');
    },
  ],
  ['JSON', ALICE, (d) => d.file('.kube/config', JSON.stringify(d.document(), null, '\t'))],
  ['CRLF and a byte order mark', ALICE, (d) => d.file('.kube/config', `\ufeff${text(d).replaceAll('\n', '\r\n')}`)],
  ['UTF-16', ALICE, (d) => d.file('.kube/config', Buffer.from(`\ufeff${text(d)}`, 'utf16le'))],
  ['a second document', ALICE, (d) => d.file('.kube/config', `${text(d)}---\ncurrent-context: other\n`)],
  [
    'no kind, unknown fields and nulls',
    ALICE,
    (d) =>
      d.config({
        cluster: { 'proxy-url': null, 'disable-compression': true, extensions: [{ name: 'x', extension: { a: 1 } }] },
        top: { apiVersion: undefined, kind: undefined, preferences: { colors: true }, unheard: 1 },
      }),
  ],
];

const SERVERS: Case[] = [
  ['a slash after the address', ALICE, (d) => d.config({ cluster: { server: `${d.lab.controlPlane.url}/` } })],
  [
    'a path after the address',
    ALICE,
    async (d) => d.config({ cluster: { server: `https://${await d.servers.gateway('')}/clusters/lab/` } }),
  ],
  ['kubectl proxy', BOB, async (d) => d.config({ cluster: { server: `http://${await d.kubectlProxy()}` } })],
  [
    'kubectl proxy, with no scheme and no user',
    BOB,
    async (d) => d.config({ cluster: { ...NO_CA, server: await d.kubectlProxy() }, top: { users: [] } }),
  ],
  [
    'a CA file beside the kubeconfig, with text around its certificates',
    ALICE,
    (d) => {
      d.file('.kube/ca.pem', `Other\n${d.lab.otherCa}\nOurs\n${d.ca}`);
      d.config({ cluster: { ...NO_CA, 'certificate-authority': 'ca.pem' } });
    },
  ],
  [
    'CA data in lines',
    ALICE,
    (d) => d.config({ cluster: { 'certificate-authority-data': btoa(d.ca).replaceAll(/.{64}/g, '$&\n') } }),
  ],
  [
    "the server's own certificate as the CA",
    ALICE,
    (d) => d.config({ cluster: { 'certificate-authority-data': btoa(d.ca.split(/(?=-----BEGIN)/)[0]!) } }),
  ],
  ['a CA in SSL_CERT_FILE', ALICE, (d) => d.config({ cluster: NO_CA }) && (d.env.SSL_CERT_FILE = d.file('ca', d.ca))],
  [
    'a CA in SSL_CERT_DIR',
    ALICE,
    (d) => d.config({ cluster: NO_CA }) && (d.env.SSL_CERT_DIR = dirname(d.file('certs/ca.pem', d.ca))),
  ],
  ['insecure-skip-tls-verify', ALICE, (d) => d.config({ cluster: { ...NO_CA, 'insecure-skip-tls-verify': true } })],
  [
    'tls-server-name, with a final dot',
    ALICE,
    async (d) =>
      d.config({ cluster: { server: `https://${await d.servers.farAddress()}`, 'tls-server-name': 'kubernetes.' } }),
  ],
];

const USERS: Case[] = [
  ['a client certificate', CERTIFIED, (d) => d.config({ user: certificateData(d) })],
  [
    'a client certificate and its key in one file',
    CERTIFIED,
    (d) => {
      d.file('both.pem', d.lab.client.key + d.lab.client.cert);
      d.config({ user: { 'client-certificate': '../both.pem', 'client-key': '../both.pem' } });
    },
  ],
  [
    'tokenFile over token',
    BOB,
    (d) => d.config({ user: { token: d.lab.tokens.alice, tokenFile: d.file('token', `${d.lab.tokens.bob}\n`) } }),
  ],
  ['token, where tokenFile is missing', BOB, (d) => d.config({ user: { ...bob(d), tokenFile: 'absent' } })],
  [
    'username and password',
    BOB,
    async (d) => {
      const server = `https://${await d.servers.gateway(d.lab.tokens.bob)}/clusters/lab`;
      d.config({ cluster: { server }, user: { username: 'me', password: 'SECRET' } });
    },
  ],
  [
    'a password in the address',
    BOB,
    async (d) =>
      d.config({ cluster: { server: `https://me:SECRET@${await d.servers.gateway(d.lab.tokens.bob)}/clusters/lab` } }),
  ],
  ['impersonation', 'zoë', (d) => d.config({ user: { token: d.lab.tokens.admin, as: 'zoë' } })],
  [
    'an OpenID token that is still good',
    BOB,
    (d) => d.config({ user: oidc({ 'idp-issuer-url': `https://${d.lab.nowhere}`, 'id-token': d.lab.tokens.bob }) }),
  ],
];

const PLUGINS: Case[] = [
  ['a plugin beside the kubeconfig', BOB, (d) => d.config({ user: d.plugin(bob(d)) })],
  [
    'a plugin in PATH, with arguments and a PATH of its own',
    BOB,
    (d) => {
      d.env.PATH = `${d.home}/.kube`;
      const exec = { command: 'login.sh', args: ['a b', ''], env: [{ name: 'PATH', value: '/absent' }] };
      d.config({ user: d.plugin(bob(d), exec, '[ "$#,$1,$PATH" = "2,a b,/absent" ] || exit 1') });
    },
  ],
  [
    'a v1beta1 plugin with no interactiveMode, which talks',
    BOB,
    (d) => {
      const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', interactiveMode: undefined, env: null };
      d.config({ user: d.plugin(bob(d), exec, 'echo logging in >&2') });
    },
  ],
  [
    'a plugin that gives a certificate',
    CERTIFIED,
    (d) => d.config({ user: d.plugin({ clientCertificateData: d.lab.client.cert, clientKeyData: d.lab.client.key }) }),
  ],
  [
    'a plugin whose token is past its date',
    BOB,
    (d) => d.config({ user: d.plugin({ ...bob(d), expirationTimestamp: '2001-01-01T00:00:00.5+02:00' }) }),
  ],
  ['a token over a plugin', BOB, (d) => d.config({ user: { ...d.plugin({}, {}, 'exit 1'), ...bob(d) } })],
  [
    'a certificate over a plugin',
    CERTIFIED,
    (d) => d.config({ user: { ...d.plugin({}, {}, 'exit 1'), ...certificateData(d) } }),
  ],
];

export const ACCEPTED = [...FILES, ...SERVERS, ...USERS, ...PLUGINS];

async function behindProxy(d: Desk, variables: (proxy: string, far: string) => object, login = false) {
  const [proxy, far] = await Promise.all([d.servers.httpProxy({ login }), d.servers.farAddress()]);
  d.config({ cluster: { server: `https://${far}`, 'tls-server-name': d.lab.controlPlane.address } });
  Object.assign(d.env, variables(proxy, far));
}

const except = (list: (far: string) => string) => (d: Desk) =>
  behindProxy(d, (proxy, far) => ({ HTTPS_PROXY: proxy, NO_PROXY: list(far) }));

export const PROXIED: [name: string, route: 'proxy' | 'direct', arrange: Arrange][] = [
  ['HTTPS_PROXY', 'proxy', (d) => behindProxy(d, (proxy) => ({ HTTPS_PROXY: `http://${proxy}` }))],
  ['https_proxy with no scheme', 'proxy', (d) => behindProxy(d, (proxy) => ({ https_proxy: proxy }))],
  ['a proxy login', 'proxy', (d) => behindProxy(d, (host) => ({ HTTPS_PROXY: `http://${PROXY_LOGIN}@${host}` }), true)],
  ['HTTP_PROXY and ALL_PROXY', 'direct', (d) => behindProxy(d, (proxy) => ({ HTTP_PROXY: proxy, ALL_PROXY: proxy }))],
  ['NO_PROXY with a star', 'direct', except(() => 'example.com, *')],
  ['NO_PROXY with a range', 'direct', except(() => '10.0.0.0/8,0.0.0.0/8')],
  ['NO_PROXY with its port', 'direct', except((far) => far)],
  ['NO_PROXY with another port and range', 'proxy', except(() => '0.0.0.0:1,10.0.0.0/8,.0')],
  [
    'HTTPS_PROXY and a loopback server',
    'direct',
    async (d) => d.config() && (d.env.HTTPS_PROXY = await d.servers.httpProxy()),
  ],
  [
    'proxy-url over the variables',
    'proxy',
    async (d) => {
      Object.assign(d.env, { HTTPS_PROXY: d.lab.nowhere, NO_PROXY: '*' });
      d.config({ cluster: { 'proxy-url': `http://${await d.servers.httpProxy()}` } });
    },
  ],
  [
    'an https:// proxy-url, and a client certificate',
    'proxy',
    async (d) =>
      d.config({
        cluster: { 'proxy-url': `https://${await d.servers.httpProxy({ secure: true })}` },
        user: certificateData(d),
      }),
  ],
  [
    'a socks5:// proxy-url',
    'proxy',
    async (d) => {
      const server = `https://localhost:${(await d.servers.farAddress()).split(':')[1]}`;
      const proxy = `socks5://${await d.servers.socksProxy()}`;
      d.config({ cluster: { server, 'tls-server-name': 'kubernetes', 'proxy-url': proxy } });
    },
  ],
  [
    'a proxy-url for an http:// server',
    'proxy',
    async (d) => {
      const proxy = await d.servers.httpProxy({ plain: `http://${await d.kubectlProxy()}` });
      d.config({ cluster: { server: `http://${d.lab.nowhere}`, 'proxy-url': `http://${proxy}` } });
    },
  ],
];
