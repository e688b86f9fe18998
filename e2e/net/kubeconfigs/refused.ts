// Kubeconfigs that kubectl cannot connect with, and what we say of each. Every secret in them holds "SECRET".
import { type Arrange, certificateData, EXPIRED_JWT, NO_CA, oidc } from './accepted.ts';
import type { Desk } from './desk.ts';

const token = (d: Desk) => ({ token: d.lab.tokens.alice });
const withUser = (user: (d: Desk) => object) => (d: Desk) => d.config({ user: user(d) });
const withCluster = (cluster: (d: Desk) => object | Promise<object>) => async (d: Desk) =>
  d.config({ cluster: await cluster(d) });
const withTop = (top: object) => (d: Desk) => d.config({ top });

export const REFUSED: [said: RegExp, arrange: Arrange][] = [
  [/found no kubeconfig at .*\.kube.config.*Pass --kubeconfig/, () => {}],
  [/found no kubeconfig at .*absent/, (d) => d.config() && (d.env.KUBECONFIG = `${d.home}/absent`)],
  [/it is a folder/, (d) => (d.env.KUBECONFIG = d.home)],
  [/invalid YAML.*line 3/, (d) => d.file('.kube/config', 'users:\n- token: SECRET\n   x: [')],
  [/kind is malformed: it must be Config/, withTop({ kind: 'Secret' })],
  [/current-context is malformed.*quote a number/, withTop({ 'current-context': 2024 })],
  [/no current context. Pass --context; it has "lab"/, withTop({ 'current-context': '' })],
  [/no context "gone"/, withTop({ 'current-context': 'gone' })],
  [/cluster "lab" of context "lab" is not defined/, withTop({ clusters: [] })],
  [/user "me" is not defined/, withTop({ users: [] })],
  [/two users are named "me"/, (d) => d.config({ top: { users: [...d.document().users, ...d.document().users] } })],

  [/server is not an https/, withCluster((d) => ({ server: `ftp://me:SECRET@${d.lab.nowhere}` }))],
  [/ECONNREFUSED.*server address/, withCluster((d) => ({ server: `https://me:SECRET@${d.lab.nowhere}` }))],
  [/self.signed certificate.*certificates/, withCluster(() => NO_CA)],
  [/self.signed certificate/, withCluster((d) => ({ 'certificate-authority-data': btoa(d.lab.otherCa) }))],
  [/altnames/, withCluster(() => ({ 'tls-server-name': 'other.example' }))],
  [/IP: 192.0.2.1 is not in/, withCluster(() => ({ 'tls-server-name': '192.0.2.1' }))],
  [
    /certificate-authority-data is malformed: it is not base64/,
    withCluster((d) => ({ 'certificate-authority-data': d.ca })),
  ],
  [/not a PEM certificate/, withCluster(() => ({ 'certificate-authority-data': btoa('SECRET') }))],
  [/no such file.*certificate-authority/, withCluster(() => ({ ...NO_CA, 'certificate-authority': 'absent' }))],
  [/both certificate-authority and/, withCluster((d) => ({ 'certificate-authority': d.file('ca', d.ca) }))],
  [/both a certificate-authority and insecure/, withCluster(() => ({ 'insecure-skip-tls-verify': true }))],

  [
    /proxy-url is not the address of a proxy/,
    withCluster((d) => ({ 'proxy-url': `ftp://me:SECRET@${d.lab.nowhere}` })),
  ],
  [/through the proxy .*ECONNREFUSED/, withCluster((d) => ({ 'proxy-url': `http://me:SECRET@${d.lab.nowhere}` }))],
  [
    /the proxy answered 403. Check the proxy/,
    withCluster(async (d) => ({ 'proxy-url': `http://me:SECRET@${await d.servers.httpProxy({ login: true })}` })),
  ],
  [
    /through the proxy .*0\.0\.0\.0 is not in/,
    withCluster(async (d) => ({
      server: `https://${await d.servers.farAddress()}`,
      'proxy-url': `http://${await d.servers.httpProxy()}`,
    })),
  ],

  [/401.*credentials/, withUser(() => ({ token: 'SECRET' }))],
  [/has no credentials/, withUser(() => ({}))],
  [/token holds a line break/, withUser(() => ({ token: 'SECRET\nSECRET' }))],
  [/token file .* is empty/, withUser((d) => ({ tokenFile: d.file('token', '\n') }))],
  [/both a token and a username/, withUser((d) => ({ ...token(d), username: 'me', password: 'SECRET' }))],
  [/has no client-key/, withUser((d) => ({ ...certificateData(d), 'client-key-data': undefined }))],
  [/not a PEM pair/, withUser((d) => ({ ...certificateData(d), 'client-key-data': btoa('SECRET') }))],
  [/need a user in "as"/, withUser((d) => ({ ...token(d), 'as-groups': ['system:masters'] }))],
  [/no auth-provider "gcp".*exec plugin/, withUser(() => ({ 'auth-provider': { name: 'gcp', config: {} } }))],
  [
    /answered 400 invalid_grant. Log in again/,
    async (d) => {
      const issuer = `https://${await d.servers.identityProvider('')}`;
      const tokens = { 'id-token': EXPIRED_JWT, 'refresh-token': 'SECRET-spent' };
      d.config({
        user: oidc({ 'idp-issuer-url': issuer, 'idp-certificate-authority': d.file('ca', d.ca), ...tokens }),
      });
    },
  ],

  [
    /no such file. Ask the help desk/,
    withUser((d) => d.plugin({}, { command: 'absent', installHint: 'Ask the help desk' })),
  ],
  [
    /login\.sh" failed: it exited with 3: session expired/,
    withUser((d) => d.plugin({}, {}, 'echo session expired >&2; exit 3')),
  ],
  [/its ExecCredential is malformed/, withUser((d) => d.plugin({}, {}, 'echo SECRET; exit'))],
  [/neither a token nor a certificate/, withUser((d) => d.plugin({}))],
  [/only one of a certificate and its key/, withUser((d) => d.plugin({ clientKeyData: 'SECRET' }))],
  [
    /apiVersion of exec must be/,
    withUser((d) => d.plugin(token(d), { apiVersion: 'client.authentication.k8s.io/v1alpha1' })),
  ],
  [/interactiveMode of exec must be/, withUser((d) => d.plugin(token(d), { interactiveMode: undefined }))],
  [/standard input is not a terminal/, withUser((d) => d.plugin(token(d), { interactiveMode: 'Always' }))],
];
