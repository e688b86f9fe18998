import type { Severity, Subject } from '../../api/finding.ts';
import { formatVersion, type Version } from '../../consul-k8s/releases.ts';

/** Something in the way of a step. With no severity, it is only worth knowing. */
export interface UpgradeConcern {
  readonly severity?: Severity;
  readonly subject: Subject;
  readonly message: string;
  readonly first: string;
}

export function releaseSubject(version: Version): Subject {
  return { kind: 'Release', name: formatVersion(version) };
}

/** By its path in the chart's values. */
export function valueSubject(name: string): Subject {
  return { kind: 'Value', name };
}
