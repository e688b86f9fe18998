// The user that the Pod runs as, and the token that it logs in with.
import * as z from 'zod';
import { fieldAt } from '../../model/kubernetes/field.ts';
import type { ForeseenRefusal } from '../../model/kubernetes/foreseen.ts';
import { declaredNames, isMultiPort } from '../../model/kubernetes/pod.ts';
import { many, optional } from '../../net/kube/resource.ts';
import { quoted } from '../../util/text.ts';
import { managesAcls } from '../admission.ts';
import type { Applicant } from './applicant.ts';

const PROXY_UID = 5995;
const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

const securityContext = z.object({ runAsUser: z.number().nullish() }).nullish();

const podSpec = z.object({
  securityContext,
  automountServiceAccountToken: z.boolean().nullish(),
  containers: z.array(
    z.object({
      name: optional(z.string(), ''),
      image: optional(z.string(), ''),
      securityContext,
      volumeMounts: many(z.object({ mountPath: z.string().nullish() })),
    }),
  ),
});

export function proxyUser({ spec: raw }: Applicant): ForeseenRefusal[] {
  const spec = podSpec.safeParse(raw).data;
  if (!spec) return [];
  const refusal = (who: string, ...path: readonly (string | number)[]): ForeseenRefusal => ({
    field: fieldAt('spec', ...path, 'securityContext', 'runAsUser'),
    cause: `${who} has runAsUser ${PROXY_UID}, which is the proxy's own`,
    remedy: 'Choose another runAsUser',
  });
  return [
    ...(spec.securityContext?.runAsUser === PROXY_UID ? [refusal('The Pod')] : []),
    // The webhook allows it in a container of the proxy's image.
    ...spec.containers.flatMap((container, index) =>
      container.securityContext?.runAsUser === PROXY_UID && !/consul-dataplane|envoy/.test(container.image)
        ? refusal(`Container ${quoted(container.name)}`, 'containers', index)
        : [],
    ),
  ];
}

export function missingToken({ spec: raw, settings, home, installation }: Applicant): ForeseenRefusal[] {
  const spec = podSpec.safeParse(raw).data;
  const { serviceAccount } = settings;
  // Each other name of a multi-port Pod logs in with a Secret.
  const needed =
    managesAcls(installation) && (!isMultiPort(settings) || declaredNames(settings).includes(serviceAccount));
  const own = spec?.automountServiceAccountToken === false;
  if (!spec || !needed || (spec.automountServiceAccountToken ?? !home.tokenless.has(serviceAccount))) return [];
  if (spec.containers.some(({ volumeMounts }) => volumeMounts.some(({ mountPath }) => mountPath === TOKEN_PATH)))
    return [];
  return [
    {
      field: own ? fieldAt('spec', 'automountServiceAccountToken') : fieldAt('spec', 'serviceAccountName'),
      cause: `${own ? 'The Pod' : `ServiceAccount ${serviceAccount}`} turns automountServiceAccountToken off, and with ACLs the Pod logs in to Consul with that token`,
      remedy: 'Mount the token',
      change: { spec: { automountServiceAccountToken: true } },
    },
  ];
}
