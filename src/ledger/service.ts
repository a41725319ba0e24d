// The one writer of this process: on the ledger thread, or on the main thread when there is none.
import { setInterval as every, setImmediate as nextTurn } from 'node:timers/promises';
import type { MessagePort } from 'node:worker_threads';
import { type Deferred, deferred } from '../core/async.js';
import { isStoreFailure } from '../core/errors.js';
import type { Step } from '../core/steps.js';
import { Link } from '../threads/link.js';
import { type Committed, committer, storageError } from './commit.js';
import { isWrite } from './operations/table.js';
import { thisProcess } from './process.js';
import type { Fence } from './protocol.js';
import { type Answered, Receipts } from './receipts.js';
import { migrate } from './schema.js';
import { openSqlite } from './sqlite.js';
import type { Store } from './store.js';
import { describeTarget, isPostgres } from './target.js';
import type { Answer, Invocation, Listener, Service, Settings } from './wire.js';

/** How often to poll for notifications from other processes. */
const POLL_MS = 200;
/** How soon work is seen that another process has made due, or whose time has come. */
const DUE_POLL_MS = 70;

/** A frozen process holds up the others for at most this long, and never for so long that their leases run out. */
const MAX_STALL_MS = 5000;

/** Keeps a transaction short enough for other processes to get their turn. One port's batch is never split. */
const MAX_GROUP = 2000;

async function openStore(target: string | Store, { create, upgrade, leaseMs }: Settings): Promise<Store> {
  let store: Store | undefined;
  try {
    if (typeof target !== 'string') store = target;
    else if (!isPostgres(target)) store = await openSqlite(target, create);
    else store = await (await import('./postgres.js')).openPostgres(target, Math.min(MAX_STALL_MS, leaseMs / 3));
    await migrate(store, typeof target === 'string' ? describeTarget(target) : 'the given store', create, { upgrade });
    return store;
  } catch (error) {
    await store?.close();
    throw storageError(error);
  }
}

function releases(fences: Map<string, Fence>): Invocation[] {
  return [...fences.values()].map((fence) => ['release', fence]);
}

/**
 * The call that frees the hold which this failed one would have freed. If the store as a whole failed, that is the same
 * call. If only this one did, it may never succeed, so its step is given up as lost.
 */
function makeGood([operation, args, fence]: Invocation, storeFailed = false): Invocation[] {
  const { nodeId, step } = (args ?? {}) as { nodeId: string; step?: Step };
  // Without its writer, whose later calls are refused once one has failed.
  const lease = fence && { key: fence.key, token: fence.token };
  if (operation === 'abandon') return [[operation, args, lease]];
  if (operation !== 'finish' || (step?.kind !== 'model' && step?.kind !== 'summary')) return [];
  return [storeFailed ? [operation, args, lease] : ['abandon', { nodeId, n: step.n }, lease]];
}

const failedInStore = (answer: Answer): boolean => 'error' in answer && isStoreFailure(answer.error.code);

interface Waiting {
  calls: Invocation[];
  id?: string;
  resolve(answers: Answer[]): void;
}

/** `answers` are for the calls of all the group's batches, from `offset` on. */
function answersToWrites(group: Waiting[], answers: Answer[], offset: number): Answered {
  let next = offset;
  const pick = (call: Invocation) => {
    const answer = answers[next++];
    return (isWrite(call) && answer) || null;
  };
  return group.map(({ id = '', calls }) => [id, calls.map(pick)]);
}

async function start(
  store: Store,
  isOwn: boolean,
  settings: Settings,
  main: Link<Listener>,
): Promise<Omit<Service, 'ready'>> {
  const { leaseMs, ownerId, succession } = settings;
  const owner = { id: ownerId, process: thisProcess(), leaseMs };
  const receipts = succession && new Receipts(succession.memory);
  const earlier = await receipts?.recover(store, owner);
  const commit = committer(store, owner, isOwn, earlier?.transaction ?? 0);
  const waiting: Waiting[] = [];
  const links = new Set<Link<object>>();
  const leases = new Map<string, Fence>();
  /** Unwanted leases that may still be in the store, since the store failed as they were claimed or released. */
  const strays = new Map<string, Fence>();
  /** Calls that free the holds which failed writes left behind. They are sent ahead of the next write. */
  const owed: Invocation[] = [];
  /** This owner may have a row to remove. */
  let hasRow = Boolean(earlier?.transaction);
  let draining: Promise<void> | undefined;
  let isClosed = false;
  let ownWrites = 0;
  /** The scrub that has been asked for. It may rewrite the whole store, so deletions that come together share one. */
  let scrubbing: Deferred<void> | undefined;

  const wanted = new Set(succession?.tokens);
  for (const fence of earlier?.leases ?? []) (wanted.has(fence.token) ? leases : strays).set(fence.token, fence);
  if (earlier?.notices.length) main.tell('notices', earlier.notices);
  receipts?.delivered();

  function track([operation, args]: Invocation, answer: Answer): void {
    if (operation !== 'claim' && operation !== 'release') return;
    const fence = args as Fence;
    hasRow = true;
    leases.delete(fence.token);
    strays.delete(fence.token);
    if (failedInStore(answer)) strays.set(fence.token, fence);
    else if ('value' in answer && operation === 'claim') leases.set(fence.token, fence);
  }

  async function commitGroup(): Promise<void> {
    let size = 0;
    const last = waiting.findIndex(({ calls }) => {
      size += calls.length;
      return size >= MAX_GROUP;
    });
    const group = waiting.splice(0, last < 0 ? waiting.length : last + 1);
    const asked = group.flatMap((each) => each.calls);
    const overdue = strays.size > 0 && asked.some(([operation]) => operation === 'claim' || operation === 'renew');
    const writes = asked.some(isWrite);
    const due = writes ? owed.splice(0) : [];
    const calls = [...due, ...(overdue ? releases(strays) : []), ...asked];
    const leaveReceipt = (number: number, result: Committed) => {
      hasRow = true;
      receipts?.write(number, answersToWrites(group, result.answers, calls.length - asked.length), result.notices);
    };
    const { answers, notices, storeFailed } = await commit(calls, receipts && leaveReceipt);
    if (writes) ownWrites++;
    for (const [index, call] of calls.entries()) {
      const answer = answers[index] as Answer;
      if (failedInStore(answer)) owed.push(...makeGood(call, storeFailed));
      track(call, answer);
    }
    answers.splice(0, calls.length - asked.length);
    for (const { token, signal } of notices) if (!signal) leases.delete(token);
    if (notices.length > 0) main.tell('notices', notices);
    receipts?.delivered();
    for (const { calls, resolve } of group) resolve(answers.splice(0, calls.length));
  }

  async function drain(): Promise<void> {
    do {
      // Lets every port hand in what it has, to share the commit.
      await nextTurn();
      await commitGroup();
      const scrub = scrubbing;
      scrubbing = undefined;
      if (scrub)
        await (async () => store.scrub?.())().then(scrub.resolve, (cause) => scrub.reject(storageError(cause)));
    } while (waiting.length > 0 || scrubbing);
    draining = undefined;
  }

  /** Answers a batch that an earlier thread committed. */
  async function repeat(calls: Invocation[], id: string, known: (Answer | null)[]): Promise<Answer[]> {
    const reads = await batch(calls.filter((_, index) => !known[index]));
    receipts?.inherited.delete(id);
    return known.map((answer) => answer ?? (reads.shift() as Answer));
  }

  function batch(calls: Invocation[], id?: string): Promise<Answer[]> {
    const known = id && receipts?.inherited.get(id);
    if (known) return repeat(calls, id, known);
    return new Promise((resolve) => {
      waiting.push({ calls, id, resolve });
      draining ??= drain();
    });
  }

  /** Repeats a chore while any lease is held, one at a time. One that fails is retried at the next interval. */
  function whileOwning(everyMs: number, chore: () => Promise<unknown>): NodeJS.Timeout {
    let busy = false;
    return setInterval(async () => {
      if (busy || leases.size === 0) return;
      busy = true;
      await chore();
      busy = false;
    }, everyMs).unref();
  }

  /** Returns a check of whether anything may have been written since it was last made, which costs far less than a read. */
  function writeDetector(): () => boolean {
    let seen: unknown[] = [];
    return () => {
      const [before, version] = [seen, store.version?.()];
      seen = [version, ownWrites];
      return version === undefined || version !== before[0] || ownWrites !== before[1];
    };
  }

  const mayHaveNotices = writeDetector();
  const timers = [
    whileOwning(leaseMs / 4, () => batch([['renew', {}]])),
    whileOwning(POLL_MS, async () => {
      const [found] = mayHaveNotices() ? await batch([['hasNotices', {}]]) : [];
      if (found && 'value' in found && found.value && leases.size > 0) await batch([['takeNotices', {}]]);
    }),
  ];

  return {
    batch,
    async serve(port) {
      const link = new Link<object>(port, { batch });
      links.add(link);
      await link.closed;
      links.delete(link);
      if (draining) await batch([]);
    },
    async untilDue(agents) {
      const looks = agents.map((agent): Invocation => ['nextDueAt', { agent }]);
      const timeIn = (answer: Answer) => ('value' in answer ? ((answer.value as number | undefined) ?? Infinity) : 0);
      const mayHaveChanged = writeDetector();
      let dueAt = Infinity;
      for await (const _ of every(DUE_POLL_MS, undefined, { ref: false })) {
        if (!isClosed && mayHaveChanged()) dueAt = Math.min(...(await batch(looks)).map(timeIn));
        if (isClosed || dueAt <= Date.now()) return;
      }
    },
    scrub() {
      scrubbing ??= deferred();
      draining ??= drain();
      return scrubbing.promise;
    },
    async close() {
      isClosed = true;
      for (const timer of timers) clearInterval(timer);
      await draining;
      for (const link of links) link.close();
      await Promise.all([...links].map((link) => link.closed));
      await draining;
      // If this fails, the leases end with the process or run out.
      if (hasRow) await batch([...releases(leases), ...releases(strays), ['retire', {}]]);
      await draining;
      await store.close();
    },
  };
}

/** Opens the store and serves the main thread over `port`. */
export function serveLedger(port: MessagePort, target: string | Store, settings: Settings): void {
  const opening = openStore(target, settings).then((store) => start(store, typeof target === 'string', settings, main));
  // The main thread gets the error from its first call.
  opening.catch(() => {});
  const service: Service = {
    ready: async () => void (await opening),
    batch: async (calls, id) => (await opening).batch(calls, id),
    serve: async (port) => (await opening).serve(port),
    untilDue: async (agents) => (await opening).untilDue(agents),
    scrub: async () => (await opening).scrub(),
    close: async () => (await opening).close(),
  };
  const main: Link<Listener> = new Link(port, service);
}
