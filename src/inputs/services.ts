import type { Input } from '../contracts/input.ts';
import { Losses } from '../model/losses.ts';
import type { Service } from '../model/service.ts';
import { Store } from '../util/store.ts';
import { readObjects, watchObjects } from './kubernetes.ts';
import { servicesOf } from './service-projection.ts';

const DELETED_KEPT = 2000;

export interface Services {
  readonly store: Store<Service>;
  /** Oldest first. Only a watch knows of any. */
  readonly recentlyDeleted: readonly Service[];
  /** Only the leader knows of any, since only it can tell its own deletions. */
  readonly losses?: Losses;
}

export const SERVICES: Input<Services, Service> = {
  name: 'services',
  title: 'the cluster',
  permissions: [{ group: '', resources: ['services'], verbs: ['list', 'watch'] }],
  watch(sources, changed) {
    const watch = watchObjects(servicesOf(sources.settings.operatorName), sources, changed);
    const recentlyDeleted: Service[] = [];
    watch.value.on('delete', (deleted) => recentlyDeleted.push(deleted) > DELETED_KEPT && recentlyDeleted.shift());
    return { ...watch, value: { store: watch.value, recentlyDeleted, losses: new Losses() } };
  },
  read: async (sources, reading) => ({
    store: await readObjects(servicesOf(sources.settings.operatorName), sources, reading),
    recentlyDeleted: [],
  }),
  declared: ({ services }) => ({ store: new Store(services, 'uid'), recentlyDeleted: [] }),
};
