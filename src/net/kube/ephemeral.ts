// Runs one command in a Pod's network. Kubernetes never removes an ephemeral container from the Pod's spec.
import { randomBytes } from 'node:crypto';
import { PatchStrategy } from '@kubernetes/client-node/dist/patch.js';
import * as z from 'zod';
import { pause, SYSTEM_CLOCK } from '../../util/clock.ts';
import { validate } from '../http.ts';
import type { KubeClient } from './client.ts';
import { many, objectPath, optional } from './resource.ts';

/** For the image to be pulled, and a name to be looked up. */
const START_MS = 45_000;
const POLL_MS = 250;

const ended = z.object({ exitCode: z.number(), message: optional(z.string(), '') });
const state = z.object({
  waiting: z.object({ reason: optional(z.string(), '') }).nullish(),
  terminated: ended.nullish(),
});
const pod = z.object({ status: z.object({ ephemeralContainerStatuses: many(z.object({ name: z.string(), state })) }) });

export interface EphemeralCommand {
  readonly image: string;
  readonly command: readonly string[];
  readonly user: number;
}

export type EphemeralEnd = z.infer<typeof ended>;

export async function runEphemeral(
  client: KubeClient,
  { namespace, name: podName, uid }: { namespace: string; name: string; uid: string },
  { image, command, user }: EphemeralCommand,
  runMs: number,
): Promise<EphemeralEnd> {
  const name = `meshhealth-probe-${randomBytes(3).toString('hex')}`;
  const path = objectPath({ apiVersion: 'v1', plural: 'pods' }, { namespace, name: podName });
  const container = {
    name,
    image,
    // Kubernetes would put a variable's value for $(NAME), and one dollar for two.
    command: command.map((word) => word.replaceAll('$', () => '$$')),
    // It passes the restricted Pod Security Standard.
    securityContext: {
      runAsUser: user,
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
  // The UID keeps it out of a later Pod of the same name.
  const body = { metadata: { uid }, spec: { ephemeralContainers: [container] } };
  await client.call('PATCH', `${path}/ephemeralcontainers`, {
    body,
    headers: { 'content-type': PatchStrategy.StrategicMergePatch },
  });
  for (const end = SYSTEM_CLOCK.now() + START_MS + runMs; SYSTEM_CLOCK.now() < end; await pause(POLL_MS)) {
    const statuses = validate(pod, await client.get(path)).status.ephemeralContainerStatuses;
    const { waiting, terminated } = statuses.find((each) => each.name === name)?.state ?? {};
    if (terminated) return terminated;
    if (/Err|BackOff|Invalid/.test(waiting?.reason ?? ''))
      throw new Error(`${image} does not start: ${waiting?.reason}`);
  }
  throw new Error(`the container ${name} did not finish in ${(START_MS + runMs) / 1000} s`);
}
