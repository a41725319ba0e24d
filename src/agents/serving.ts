// A runtime that serves named agents. The ledger says what is due; on Postgres, BullMQ spreads that among processes.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../core/errors.js';
import { type Parting, servingKey } from '../ledger/jobs.js';
import type { Lease, Signal } from '../ledger/protocol.js';
import { type Broker, type Consumer, openBroker, type Peers } from './broker.js';
import { Desk, type DeskOptions } from './desk.js';
import { Dispatcher } from './dispatch.js';
import { emptyContext } from './empty-context.js';
import { isItemAgent } from './options.js';
import { Recorder } from './recorder.js';
import type { Workplace } from './shift.js';
import type { WorkerConfig } from './types.js';

const ORPHANS_MS = 1000;
const EVENTS_KEPT_MS = 10 * 60_000;
const EXPIRE_MS = 60_000;

export interface ServingOptions extends Required<Pick<WorkerConfig, 'agents' | 'concurrency'>> {
  /** Given if the ledger is on Postgres. */
  postgres: { url: string; peers: Peers } | undefined;
  leaseMs: number;
  onParting?(id: string, parting: Parting): void;
}

export class Serving {
  readonly desks = new Map<string, Desk>();
  readonly #dispatchers = new Map<string, Dispatcher>();
  readonly #leases = new Map<string, Lease>();
  readonly #consumers: Consumer[] = [];
  readonly #stopped = new AbortController();
  #broker: Broker | undefined;

  constructor(
    private readonly place: Omit<Workplace, 'recorder'>,
    private readonly options: ServingOptions,
  ) {}

  async start(): Promise<void> {
    const inEmptyContext = await emptyContext();
    await inEmptyContext(() => this.#start(inEmptyContext));
  }

  /** Takes no more work, and resolves once what it has is handed back. Ending that work is the runtime's part. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    // The leases go first, so that what is handed back is announced to other processes.
    const releases = [...this.#leases.values()].map((lease) => lease.release());
    const parts = [...this.desks.values(), ...this.#dispatchers.values(), ...this.#consumers];
    await Promise.allSettled([...releases, ...parts.map((part) => part.close())]);
    await this.#broker?.close();
  }

  async #start(inEmptyContext: DeskOptions['inEmptyContext']): Promise<void> {
    const { agents, concurrency, postgres, leaseMs, onParting } = this.options;
    const { ledger, logger } = this.place.services;
    const names = Object.keys(agents);
    const place = { ...this.place, recorder: new Recorder(ledger, logger) };
    if (postgres) this.#broker = await openBroker(postgres.peers, postgres.url, logger, names.length);
    for (const [name, given] of Object.entries(agents)) {
      const { description: _, ...agent } = {
        description: '',
        ...(typeof given === 'function' ? { run: given } : given),
      };
      const overflow = async () => this.#dispatchers.get(name)?.run();
      const desk = new Desk(place, name, agent, { concurrency, inEmptyContext, overflow, onParting });
      this.desks.set(name, desk);
      await this.#enrol(desk);
      if (this.#broker) await this.#consume(this.#broker, desk);
    }

    if (this.#broker) await this.#broker.listen((name) => void this.#dispatchers.get(name)?.run());
    else void this.#repeat(0, () => this.#lookWhenDue());
    void this.#repeat(Math.min(ORPHANS_MS, leaseMs / 4), () => this.#adoptOrphans());
    void this.#repeat(EXPIRE_MS, () => ledger.call('expireEvents', { olderThanMs: EVENTS_KEPT_MS }));
    for (const desk of this.desks.values()) void (this.#dispatchers.get(desk.name)?.run() ?? desk.look());
  }

  /** A lease shows other processes that the agent is served, for as long as this one lives. */
  async #enrol(desk: Desk): Promise<void> {
    const { ledger } = this.place.services;
    const { name, agent } = desk;
    await ledger.call('enrol', { agent: name, kind: isItemAgent(agent) ? 'item' : 'engine' });
    // It is lost if this process was frozen while another started.
    const lost = () => void this.#leases.delete(name);
    const signal = (word: Signal) => desk.look(word.kind === 'due' ? word.job : undefined);
    this.#leases.set(name, await ledger.claim(servingKey(name, ledger.ownerId), { signal, lost }));
  }

  async #consume(broker: Broker, desk: Desk): Promise<void> {
    const { services } = this.place;
    const { concurrency, leaseMs: lockMs } = this.options;
    this.#dispatchers.set(desk.name, new Dispatcher(services, broker, desk.name, (id) => desk.has(id)));
    let consumer: Consumer | undefined;
    consumer = await broker.consume(
      desk.name,
      async (ticket) => {
        const id = await services.ledger.call('jobFor', ticket);
        if (id === undefined) return;
        await desk.admit(id).catch((error) => {
          // Local posts can fill the desk without BullMQ knowing. Pause the consumer, or it would redeliver the ticket
          // at once.
          if (desk.whileFull) consumer?.pauseUntil(desk.whileFull);
          throw error;
        });
      },
      { concurrency, lockMs },
    );
    this.#consumers.push(consumer);
  }

  async #lookWhenDue(): Promise<void> {
    await this.place.services.ledger.untilDue([...this.desks.keys()]);
    for (const desk of this.desks.values()) desk.look();
  }

  async #adoptOrphans(): Promise<void> {
    const adoptions = [...this.desks.values()].map(async (desk) => {
      if (!this.#leases.has(desk.name)) await this.#enrol(desk);
      for (const id of await this.place.services.ledger.call('orphans', { agent: desk.name }))
        if (!desk.has(id)) desk.admit(id).catch(() => {});
    });
    await Promise.all(adoptions);
  }

  async #repeat(everyMs: number, chore: () => Promise<unknown>): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      let pauseMs = everyMs;
      await chore().catch((error) => {
        this.place.services.logger.debug(
          { reason: messageOf(error) },
          'A background check of the ledger failed, and will be retried',
        );
        pauseMs = Math.max(everyMs, ORPHANS_MS);
      });
      // With no other timer alive, a runtime that has no threads would let its process end.
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }
}
