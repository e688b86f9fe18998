import { componentFailing } from './component-failing.ts';
import { consulNoLeader } from './consul-no-leader.ts';
import { injectorDown } from './injector-down.ts';

/** Without servers, a leader or a controller, nothing is registered, synced or deleted. */
export const OUTAGES = [componentFailing, consulNoLeader, injectorDown];
