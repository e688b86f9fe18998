import type { Source } from '../../source.ts';
import { Losses } from '../../../model/kubernetes/losses.ts';
import type { Service } from '../../../model/kubernetes/service.ts';
import { Store } from '../../../util/store.ts';
import { readObjects, watchObjects } from '../objects.ts';
import { servicesOf } from './projection.ts';

const DELETED_KEPT = 2000;

export interface Services {
  readonly store: Store<Service>;
  /** Oldest first. Only a watch knows of any. */
  readonly recentlyDeleted: readonly Service[];
  /** Only the leader knows of any, since only it can tell its own deletions. */
  readonly losses?: Losses;
}

export const SERVICES: Source<Services, Service> = {
  name: 'services',
  title: 'the cluster',
  first: true,
  permissions: [{ group: '', resources: ['services'], verbs: ['list', 'watch'] }],
  watch(clients, changed) {
    const watch = watchObjects(servicesOf(clients.settings.operatorName), clients, changed);
    const recentlyDeleted: Service[] = [];
    watch.value.on('delete', (deleted) => recentlyDeleted.push(deleted) > DELETED_KEPT && recentlyDeleted.shift());
    return { ...watch, value: { store: watch.value, recentlyDeleted, losses: new Losses() } };
  },
  read: async (clients, reading) => ({
    store: await readObjects(servicesOf(clients.settings.operatorName), clients, reading),
    recentlyDeleted: [],
  }),
  declared: ({ services }) => ({ store: new Store(services, 'uid'), recentlyDeleted: [] }),
};
