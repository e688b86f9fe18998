// The real engine on a manual clock, with one made-up module: it removes each name that is put into `world`.
import { on } from '../../src/engine/module.ts';
import { Controller } from '../../src/engine/controller.ts';
import { Sources, sourcesOf } from '../../src/engine/sources.ts';
import { Ledger } from '../../src/engine/ledger.ts';
import { Metrics } from '../../src/operator/metrics.ts';
import { SourceStatus } from '../../src/util/source-status.ts';
import { known } from '../../src/util/result.ts';
import { ManualClock } from './clock.ts';

const metrics = new Metrics();
const log = { warn() {} };

export const SETTLE_MS = 20_000;

export class Rig {
  clock = new ManualClock();
  status = new SourceStatus('things');
  /** What the server has, by KEY/NAME. */
  world = new Map();
  /** What our watch has been told of it. */
  cache = new Map();
  spec = { suspend: false, approvals: [] };
  /** The ledger as it was last stored. */
  stored;
  /** Each write that was sent: its name, and when. */
  sent = [];
  outcomes = [];
  records = [];
  /** Each that a finding has had. */
  messages = new Set();
  /** Stands for the server's part in a write. It may throw or hang. */
  onWrite: (name: string) => unknown = () => {};
  onRecord: (draft: object) => unknown = () => {};
  onPersist: () => unknown = () => {};
  controller;
  resolved = [];
  muted = new Map();
  #entries = new Map();
  #changed: (names: string[]) => void = () => {};
  #limits;

  constructor({ budget = 100, breaker = 100, ...limits } = {}) {
    const removals = { budget, breaker, identify: (name) => ({ name, fingerprint: 'f' }) };
    this.#limits = { batch: 1, intervalMs: 1000, removals, ...limits };
    this.status.succeed();
  }

  start() {
    const { clock } = this;
    const source = {
      permissions: [],
      watch: (_, changed) => ((this.#changed = changed), { value: this.cache, statuses: [this.status] }),
      read: async () => new Map(this.world),
    };
    const modules = [this.#module(source)];
    const policy = { repairs: ['nodes'], waived: [], budget: { windowMs: 600_000 }, breaker: { percent: 20 } };
    const ledger = new Ledger(policy.budget.windowMs, clock);
    if (this.stored) ledger.absorb(this.stored);
    const report = {
      spec: () => known({ ...this.spec, approvals: ledger.cap(this.spec.approvals) }),
      silences: () => this.spec.silences ?? [],
      resolved: ({ finding }) => this.resolved.push(finding),
      persist: async () => {
        await this.onPersist();
        this.stored = ledger.toStored([]);
      },
      findings: (key, entries, muted) => {
        this.muted.set(key, muted);
        this.#entries.set(key, entries);
        for (const { finding } of entries) this.messages.add(finding.message);
      },
      repair: ({ outcome }) => this.outcomes.push(outcome),
      touch() {},
    };
    const records = {
      undone: known(new Map()),
      undoRequests: [],
      open: async (draft) => this.onRecord(draft),
      close: (draft, { outcome }) => this.records.push({ ...draft, outcome }),
    };
    const writer = {
      transact: async ([name]) => {
        this.sent.push({ name, at: clock.now() });
        await this.onWrite(name);
        this.delete(name);
      },
    };
    const clients = { settings: { operatorName: 'cluster' } };
    const sources = new Sources(sourcesOf(modules, false), clients);
    this.controller = new Controller(modules, {
      clock,
      policy,
      sources,
      clients,
      ledger,
      report,
      records,
      writer,
      metrics,
      log,
    });
    return this;
  }

  put(name, thing = {}) {
    for (const map of [this.world, this.cache]) map.set(name, thing);
    this.#changed([name]);
  }

  delete(name) {
    for (const map of [this.world, this.cache]) map.delete(name);
    this.#changed([name]);
  }

  setSpec(spec) {
    Object.assign(this.spec, spec);
    this.controller.decideAgain();
  }

  get written() {
    return this.sent.map(({ name }) => name);
  }

  get findings() {
    return [...this.#entries.values()].flat().map(({ finding }) => finding);
  }

  /** Each finding's hold, by its name. */
  get holds() {
    return Object.fromEntries(this.findings.map(({ subject, held }) => [subject.name, held]));
  }

  #module(source) {
    const keyOf = (name) => name.split('/')[0];
    return {
      name: 'things',
      requires: [source],
      lookups: [],
      keys: (view) => new Set([...view.get(source).keys()].map(keyOf)),
      triggers: [on(source, (name) => [keyOf(name)])],
      settleMs: () => SETTLE_MS,
      evaluate(view, key) {
        const things = [...view.get(source)].filter(([name]) => keyOf(name) === key);
        if (things.some(([, { malformed }]) => malformed)) throw new Error('a slip in a rule');
        const problems = things.map(([name, { evidence = '', reason = 'StaleNode', causedBy, ...plan }]) => ({
          id: name,
          causedBy,
          evidence,
          objects: [],
          finding: { reason, subject: { kind: 'Thing', name }, message: '', advice: [] },
          plan: { action: name, ...plan },
        }));
        return { problems, blastRadius: { affected: things.length, of: things.length } };
      },
      repair: {
        name: 'nodes',
        limits: () => this.#limits,
        target: (name) => name,
        rereads: [source],
        focus: () => ({}),
        describe: (name) => `Remove ${name}.`,
        write: async (name, writer) => {
          await writer.transact([name], { restore: [{ name }] });
          return { message: '', verified: true };
        },
      },
    };
  }
}
