import { readFileSync } from 'node:fs';

/** Holds the operators' ServiceAccounts; only they are audited. */
export const OPERATOR_NAMESPACE = 'meshhealth';

export const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    // A permission check is a POST, but it stores nothing.
    { level: 'None', resources: [{ group: 'authorization.k8s.io' }] },
    {
      level: 'Request',
      userGroups: [`system:serviceaccounts:${OPERATOR_NAMESPACE}`],
      verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'],
    },
  ],
};

/** An attempted write, as the API server recorded it. */
export interface Write {
  verb: string;
  /** Such as "services" or "meshhealths/status". */
  resource: string;
  namespace?: string;
  name?: string;
  code: number;
  body: unknown;
}

interface AuditEvent {
  verb: string;
  user: { username: string };
  objectRef: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus: { code: number };
  requestObject?: unknown;
}

export function readWrites(auditLog: string, user: string): Write[] {
  // The last piece is empty, or a line still being written.
  const lines = readFileSync(auditLog, 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line): AuditEvent => JSON.parse(line))
    .filter((event) => event.user.username === user)
    .map(({ verb, objectRef, responseStatus, requestObject }) => ({
      verb,
      resource: objectRef.subresource ? `${objectRef.resource}/${objectRef.subresource}` : objectRef.resource,
      namespace: objectRef.namespace,
      name: objectRef.name,
      code: responseStatus.code,
      body: requestObject,
    }));
}
