import type { Sources } from '../contracts/input.ts';
import type { Writer } from '../contracts/repair.ts';
import type { Policy } from '../model/settings.ts';
import type { Report } from '../report/index.ts';
import type { Metrics } from '../report/metrics.ts';
import type { RepairRecords } from '../report/repair-records.ts';
import type { Clock } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import type { Inputs } from './inputs.ts';
import type { Ledger } from './ledger.ts';

/** All that the engine touches of the world. A test gives it a clock and inputs of its own. */
export interface Context {
  readonly clock: Clock;
  readonly policy: Policy;
  readonly inputs: Inputs;
  readonly sources: Sources;
  readonly writer: Writer;
  readonly ledger: Ledger;
  readonly report: Pick<Report, 'spec' | 'persist' | 'findings' | 'repair' | 'touch'>;
  readonly records: Pick<RepairRecords, 'undone' | 'undoRequests' | 'update' | 'open' | 'close' | 'verified'>;
  readonly metrics: Metrics;
  readonly log: Logger;
}
