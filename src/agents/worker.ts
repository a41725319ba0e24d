// A process that serves named agents: BullMQ hands it tickets, and the ledger says what each is worth.
import { setTimeout as sleep } from 'node:timers/promises';
import { deferred, settlesWithin } from '../core/async.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { SUSPENDED } from '../core/result.js';
import type { Parting, Ticket } from '../ledger/jobs.js';
import { LEASE_MS } from '../ledger/open.js';
import { openRuntime, type RuntimeOptions } from '../open.js';
import { type Consumer, loadPeers, openBroker } from './broker.js';
import { dispatch } from './dispatch.js';
import { postgresUrl } from './options.js';
import { Recorder } from './recorder.js';
import { Shift, type Workplace } from './shift.js';
import type { WorkerConfig } from './types.js';

/** Jobs mostly wait for a model. */
const DEFAULT_CONCURRENCY = 32;
/** Inside the 30 s that Kubernetes allows by default. */
const DEFAULT_DRAIN_MS = 25_000;
/** How soon a job goes on after a decision or a new budget. */
const DISPATCH_MS = 200;
const EVENTS_KEPT_MS = 10 * 60_000;
const EXPIRE_MS = 60_000;
/** If Postgres is away, what was not handed back is recovered as after a crash. */
const HAND_BACK_MS = 4_000;

export interface Worker {
  /** Takes no more jobs, lets the steps in flight finish, and hands its jobs back. */
  stop(): Promise<void>;
  /** Gives the steps in flight no more time. */
  cutShort(): void;
}

export async function startWorker(
  { agents, concurrency = DEFAULT_CONCURRENCY, drainMs = DEFAULT_DRAIN_MS }: WorkerConfig,
  options: RuntimeOptions,
  onParting: (id: string, parting: Parting) => void,
): Promise<Worker> {
  const url = postgresUrl(options.ledger);
  const names = Object.keys(agents);
  const peers = await loadPeers();
  const { runtime, services, items } = await openRuntime(options);
  const { ledger, logger } = services;
  const broker = await openBroker(peers, url, logger, names.length).catch(async (error) => {
    await runtime.close();
    throw error;
  });
  const place: Workplace = { services, items, recorder: new Recorder(ledger, logger), draining: false };
  /** By the job's `ref`. */
  const shifts = new Map<number, Promise<void>>();
  const chores = new AbortController();

  async function work(name: string, ticket: Ticket): Promise<void> {
    if (place.draining) throw new RookeryError('closed', 'The worker is stopping.');
    const job = await ledger.call('jobFor', ticket);
    const agent = job?.agent === name && agents[name];
    if (!job || !agent) return;
    const parting = await new Shift(place, job).work(typeof agent === 'function' ? { run: agent } : agent);
    if (parting) onParting(job.id, parting);
  }

  /** A ticket whose lock ran out may come back to the very worker that is still at the job. */
  async function handle(name: string, ticket: Ticket): Promise<void> {
    while (shifts.has(ticket.ref)) await shifts.get(ticket.ref)?.catch(() => {});
    const shift = work(name, ticket).finally(() => shifts.delete(ticket.ref));
    shifts.set(ticket.ref, shift);
    await shift.catch((error) => {
      logger.info({ reason: messageOf(error) }, 'A job will be handed out again');
      throw error;
    });
  }

  async function repeat(everyMs: number, chore: () => Promise<unknown>): Promise<void> {
    const { signal } = chores;
    while (!signal.aborted) {
      await chore().catch((error) => logger.debug({ reason: messageOf(error) }, 'A chore failed, and is due again'));
      await sleep(everyMs, undefined, { signal }).catch(() => {});
    }
  }

  const consumers: Consumer[] = [];
  const cutShort = deferred();
  const roots = () => [...services.nodes.values()].filter((node) => !node.parent);
  const shiftsDone = () => Promise.allSettled(shifts.values());

  async function stop(): Promise<void> {
    place.draining = true;
    chores.abort();
    const closed = Promise.allSettled(consumers.map((consumer) => consumer.close()));
    void items.drain();
    for (const root of roots()) void root.drain();
    await settlesWithin(Promise.race([shiftsDone(), cutShort.promise]), drainMs);

    for (const root of roots()) void root.interrupt(SUSPENDED);
    void items.close();
    const handBack = async () => {
      await shiftsDone();
      await closed;
      await dispatch(ledger, broker, names).catch(() => {});
      await Promise.all([runtime.close(), broker.close()]);
    };
    if (!(await settlesWithin(handBack(), HAND_BACK_MS)))
      logger.warn({ jobs: shifts.size }, 'The worker is leaving before it has handed back every job');
  }

  try {
    const settings = { concurrency, lockMs: options.leaseMs ?? LEASE_MS };
    for (const name of names) consumers.push(await broker.consume(name, (ticket) => handle(name, ticket), settings));
  } catch (error) {
    await stop();
    throw error;
  }
  void repeat(DISPATCH_MS, () => dispatch(ledger, broker, names));
  void repeat(EXPIRE_MS, () => ledger.call('expireEvents', { olderThanMs: EVENTS_KEPT_MS }));

  return { stop, cutShort: cutShort.resolve };
}
