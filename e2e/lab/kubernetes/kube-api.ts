import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubernetesObject, V1ObjectMeta } from '@kubernetes/client-node';

/** An object as the API server returns it. `namespace` is absent on cluster-scoped kinds. */
export type Stored<T extends KubernetesObject> = T & {
  metadata: V1ObjectMeta & { name: string; namespace: string; uid: string; resourceVersion: string };
};

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

export function collectionPath({ apiVersion = 'v1', kind = '', metadata }: KubernetesObject): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const scope = metadata?.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `${root}${scope}/${kind.toLowerCase().replace(/y$/, 'ie').replace(/s?$/, 's')}`;
}

export function objectPath(object: KubernetesObject): string {
  return `${collectionPath(object)}/${object.metadata?.name}`;
}

/** A raw client that shares no code with the operator's, so that one fault cannot hide in both. */
export class KubeApi {
  readonly #url: string;
  readonly #token: string;
  readonly #agent: Agent;
  #closed = false;

  constructor(url: string, ca: string, token: string) {
    this.#url = url;
    this.#token = token;
    this.#agent = new Agent({ ca, keepAlive: true, maxSockets: 32, ecdhCurve: 'X25519' });
  }

  /** Sends a request, and gives the unread response if it is a success. */
  async open(
    method: string,
    path: string,
    body?: unknown,
    type = 'application/json',
    accept = '*/*',
  ): Promise<IncomingMessage> {
    if (this.#closed) throw new Error('the lab has stopped');
    const headers = { authorization: `Bearer ${this.#token}`, accept, 'content-type': type };
    const payload = body === undefined ? '' : JSON.stringify(body);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(this.#url + path, { method, headers, agent: this.#agent }, resolve)
        .setHeader('content-length', Buffer.byteLength(payload))
        .on('error', reject)
        .end(payload);
    });
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new ApiError(status, `${method} ${path}: ${status} ${await text(response)}`);
    return response;
  }

  async request<T>(method: string, path: string, body?: unknown, type?: string): Promise<T> {
    return JSON.parse(await text(await this.open(method, path, body, type)));
  }

  get<T extends KubernetesObject>(path: string): Promise<Stored<T>> {
    return this.request('GET', path);
  }

  /** Like `get`, but an absent object is undefined. */
  async find<T extends KubernetesObject>(path: string): Promise<Stored<T> | undefined> {
    try {
      return await this.get<T>(path);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list<T extends KubernetesObject>(path: string): Promise<Stored<T>[]> {
    const { apiVersion, kind, items } = await this.request<{ apiVersion: string; kind: string; items: Stored<T>[] }>(
      'GET',
      path,
    );
    // Items of built-in kinds come without their type, which `objectPath` needs.
    return items.map((item) => ({ apiVersion, kind: kind.replace(/List$/, ''), ...item }));
  }

  create<T extends KubernetesObject>(object: T): Promise<Stored<T>> {
    return this.request('POST', collectionPath(object), object);
  }

  /** Creates or updates by server-side apply. */
  apply<T extends KubernetesObject>(object: T): Promise<Stored<T>> {
    const path = `${objectPath(object)}?fieldManager=lab&force=true`;
    return this.request('PATCH', path, object, 'application/apply-patch+yaml');
  }

  patch<T extends KubernetesObject>(path: string, mergePatch: unknown): Promise<Stored<T>> {
    return this.request('PATCH', path, mergePatch, 'application/merge-patch+json');
  }

  async token(namespace: string, account: string): Promise<string> {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
    const spec = { expirationSeconds: 7 * 24 * 3600 };
    return (await this.request<{ status: { token: string } }>('POST', path, { spec })).status.token;
  }

  /** Ends its watches, and refuses further requests. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  /** Dependents go too, as with kubectl. */
  async delete(path: string, options: object = {}): Promise<void> {
    await this.request('DELETE', path, { propagationPolicy: 'Background', ...options });
  }
}
