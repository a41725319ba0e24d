// BullMQ, on the ledger's own server. Each agent has a queue, so a worker gets only the jobs that it can run.
import type * as BullMq from 'bullmq';
import type Pg from 'pg';
import { loadPeer, messageOf, RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { DUE_CHANNEL, type DueJob, type Ticket } from '../ledger/jobs.js';
import { describeTarget } from '../ledger/target.js';
import type { QueuePool } from './queue-pool.js';

/** How often a worker asks for work where notifications do not reach it. */
const POLL_MS = 250;
/** The delay before a job that could not be run is retried, and before reconnecting to the server. */
const RETRY_MS = 500;
/** An outage raises an error for every job, several times a second. */
const QUIET_MS = 5_000;
/** Effectively no limit on BullMQ's retries, since the ledger decides when a job has been lost too often. */
const ALWAYS = 1_000_000_000;

/** Not the current schema: the ledger may lie further along the search path, which can differ from user to user. */
const LEDGER_SCHEMA = `SELECT nspname AS name FROM pg_namespace
  WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = CAST('rookery_format' AS regclass))`;

const JOB_OPTIONS = {
  attempts: ALWAYS,
  backoff: { type: 'fixed', delay: RETRY_MS },
  stackTraceLimit: 1,
  removeOnComplete: true,
} satisfies BullMq.JobsOptions;

export interface Consumer {
  /** Takes no more jobs until `room` resolves. */
  pauseUntil(room: Promise<void>): void;
  /** Takes no more jobs, and resolves once those it has are done. */
  close(): Promise<void>;
}

export interface Broker {
  /** A ticket that is in the queue already is not added again. */
  add(agent: string, jobs: DueJob[]): Promise<void>;
  /** If `handle` rejects, or its process falls silent for `lockMs`, the ticket is handed out again. */
  consume(
    agent: string,
    handle: (ticket: Ticket) => Promise<void>,
    options: { concurrency: number; lockMs: number },
  ): Promise<Consumer>;
  /**
   * Calls `onDue` when another process has made work due. Notifications that are sent while the connection is down are
   * lost.
   */
  listen(onDue: (agent: string) => void): Promise<void>;
  close(): Promise<void>;
}

export interface Peers {
  pg: typeof Pg;
  bullmq: typeof BullMq;
}

export async function loadPeers(): Promise<Peers> {
  const feature = 'Serving agents on Postgres';
  const { default: pg } = await loadPeer('pg', feature, () => import('pg'));
  return { pg, bullmq: await loadPeer('bullmq', feature, () => import('bullmq')) };
}

/** Makes BullMQ's tables if they are missing or old, and returns the schema that the ledger's are in. */
async function prepare({ bullmq }: Peers, pool: QueuePool): Promise<string> {
  const client = await pool.borrow();
  try {
    // Asked first, since a migration needs rights that a worker may not have.
    await bullmq.assertSchemaCompatibility(client).catch(() => bullmq.runMigrations(client));
  } finally {
    client.release();
  }
  return (await pool.queryLedger(LEDGER_SCHEMA)).rows[0].name;
}

export async function openBroker(peers: Peers, url: string, logger: Logger, served: number): Promise<Broker> {
  const { pg, bullmq } = peers;
  let quietUntil = 0;
  const complain = (error: unknown) => {
    if (performance.now() < quietUntil) return;
    quietUntil = performance.now() + QUIET_MS;
    // Not the error itself, to which the driver attaches its connection.
    logger.warn({ reason: messageOf(error) }, 'A queue operation failed, and will be retried');
  };
  const { QueuePool } = await import('./queue-pool.js');
  // One connection listens for due work, and BullMQ keeps one for each agent.
  const connection = new QueuePool(pg, url, bullmq.DEFAULT_SCHEMA, 1 + served).on('error', complain);
  const cannotStart = (error: unknown) =>
    new RookeryError(
      'queue_unavailable',
      `The queue at ${describeTarget(url)} cannot be set up (${messageOf(error)}).`,
    );

  let schema: string;
  try {
    schema = await prepare(peers, connection);
    await connection.start();
  } catch (error) {
    await connection.end();
    throw cannotStart(error);
  }
  // Two ledgers in one database must not get each other's tickets.
  const nameOf = (agent: string) => `rookery.${schema === 'public' ? '' : `${encodeURIComponent(schema)}.`}${agent}`;

  const open = (agent: string) => new bullmq.Queue(nameOf(agent), { connection }, bullmq.createPostgresBackend);
  const queues = new Map<string, ReturnType<typeof open>>();

  async function queueOf(agent: string) {
    const queue = queues.get(agent) ?? open(agent).on('error', complain);
    queues.set(agent, queue);
    // One that was opened during an outage stays broken.
    await queue.waitUntilReady().catch((error) => {
      queues.delete(agent);
      throw error;
    });
    return queue;
  }

  const consumed: string[] = [];
  let listener: Pg.PoolClient | undefined;
  let poll: NodeJS.Timeout | undefined;
  let isClosed = false;

  async function listen(onDue: (agent: string) => void): Promise<void> {
    const again = () => void setTimeout(() => isClosed || listen(onDue), RETRY_MS).unref();
    const client = await connection.borrow().catch(again);
    if (!client || isClosed) return client?.release(true);
    listener = client;
    const drop = () => {
      if (listener !== client) return;
      listener = undefined;
      client.release(true);
      again();
    };
    client.on('notification', ({ payload = '' }) => onDue(payload)).on('error', drop);
    await client.query(`LISTEN ${DUE_CHANNEL}`).catch(drop);
  }

  return {
    async add(agent, jobs) {
      const entries = jobs.map(({ id, ref, turn }) => ({
        name: id,
        data: { ref, turn },
        opts: { ...JOB_OPTIONS, jobId: `${ref}-${turn}` },
      }));
      await (await queueOf(agent)).addBulk(entries);
    },

    async consume(agent, handle, { concurrency, lockMs }) {
      const options = {
        connection,
        concurrency,
        lockDuration: Math.ceil(lockMs),
        stalledInterval: Math.ceil(lockMs / 4),
        maxStalledCount: ALWAYS,
        runRetryDelay: RETRY_MS,
        ...(!connection.canListen && { drainDelay: POLL_MS / 1000 }),
      };
      const worker = new bullmq.Worker(nameOf(agent), (job) => handle(job.data), options, bullmq.createPostgresBackend);
      try {
        await worker.on('error', complain).waitUntilReady();
      } catch (error) {
        // Left open, it would try again for ever.
        await worker.close(true).catch(() => {});
        throw cannotStart(error);
      }
      consumed.push(agent);
      return {
        pauseUntil: (room) => void Promise.all([worker.pause(true), room]).then(() => worker.resume(), complain),
        close: () => worker.close(),
      };
    },

    async listen(onDue) {
      if (connection.canListen) await listen(onDue);
      else poll = setInterval(() => consumed.forEach(onDue), POLL_MS).unref();
    },

    async close() {
      isClosed = true;
      clearInterval(poll);
      listener?.release(true);
      listener = undefined;
      await Promise.allSettled([...queues.values()].map((queue) => queue.close()));
      await connection.end();
    },
  };
}
