import { clusterCheck } from '../../engine/check.ts';
import type { Upgrade } from '../../model/mesh/upgrade.ts';
import { UPGRADE } from '../../sources/files.ts';
import { changesCrossed, returningAgents } from './changes.ts';
import type { UpgradeConcern } from './concern.ts';
import { versionsOutOfRange } from './versions.ts';

export const upgradeUnsupported = clusterCheck({
  reason: 'UpgradeUnsupported',
  summary: 'A step to another release of consul-k8s would not work as it stands.',
  severity: 'error',
  // The operator never reports it.
  alerts: { error: false, warning: false },
  needs: [UPGRADE],
  find: (view) =>
    concernsOf(view.get(UPGRADE)).flatMap(({ severity, subject, message, first }) =>
      severity ? { severity, subject, message, advice: [`${first}.`], identity: [message] } : [],
    ),
});

/** What else changes on the way, which nothing here shows to do harm. */
export function upgradeNotes(upgrade: Upgrade): string[] {
  return concernsOf(upgrade).flatMap(({ severity, message, first }) => (severity ? [] : `${message} ${first}.`));
}

function concernsOf(upgrade: Upgrade): UpgradeConcern[] {
  return [...versionsOutOfRange(upgrade), ...changesCrossed(upgrade), ...returningAgents(upgrade)];
}
