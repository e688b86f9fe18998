// The chart's alerts that go by a finding's reason. Their names start with MeshHealth.
import type { Severity } from './finding.ts';

const PAGES = [
  'ComponentFailing',
  'ConsulNoLeader',
  'CertificateExpired',
  'InjectorFailing',
  'NodeAtRisk',
  'CatalogWrong',
  'GhostInstances',
  'PodsUnregistered',
] as const;

type Ticket = 'ConsulAtRisk' | 'ConsulLeftovers' | 'WorkloadBroken' | 'ConfigNotApplied';

/** The alert that a finding of each severity raises, where that is not the default one. False is none. */
export type Alerts = Readonly<Partial<Record<Severity, (typeof PAGES)[number] | Ticket | false>>>;

export const DEFAULT_ALERTS = { error: 'ErrorFindings', warning: 'WarningFindings' } as const;

export function isPage(alert: Alerts[Severity]): boolean {
  return PAGES.some((page) => page === alert);
}
