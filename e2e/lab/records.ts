import { eventually } from './eventually.ts';
import type { KubeApi, Stored } from './kubernetes/kube-api.ts';

export const MESHREPAIRS = '/apis/meshhealth.dev/v1alpha1/meshrepairs';

export type MeshRepair = Stored<object> & {
  record: {
    repair: string;
    subject: { name: string };
    plan: string;
    removed?: string[];
    leftOut?: string[];
    approval?: object;
  };
  spec?: object;
  status?: { outcome?: string; message?: string; undo?: string; undoMessage?: string };
};

export function repairsBy(api: KubeApi, operatorName: string): Promise<MeshRepair[]> {
  return api.list(`${MESHREPAIRS}?labelSelector=meshhealth.dev/instance=${operatorName}`);
}

/** The record of a repair on this subject, once it has ended well. */
export function waitForRecord(api: KubeApi, operatorName: string, subject: string): Promise<MeshRepair> {
  return eventually(`the record of ${subject}`, async () =>
    (await repairsBy(api, operatorName)).find(
      ({ record, status }) => record.subject.name === subject && status?.outcome === 'succeeded',
    ),
  );
}
