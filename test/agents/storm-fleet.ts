// The storm's three serving processes, and the faults that strike them.
import { fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { onTestFinished } from 'vitest';
import { latch } from '../support/harness.js';

const LEASE_MS = 1500;
/** Only so that a takeover which never comes is reported as that. */
const TAKEOVER_MS = 30_000;

/** What a call to a process comes to if that process is killed first. */
export const LOST = Symbol('lost');

/** `onReport` answers a process's report of a closure's call, and `onFailure` hears of a process that went wrong by itself. */
export function startFleet({ ledger, model, random, onReport, onFailure }) {
  const members = new Map();
  let isOver = false;

  function add() {
    const name = `p${members.size}`;
    const input = { name, ledger, model, leaseMs: LEASE_MS, threads: random.pick(0, 0, 1) };
    const child = fork(new URL('fixtures/storm-server.js', import.meta.url), [JSON.stringify(input)], {
      execArgv: [],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    const [ready, closed] = [latch(), latch()];
    const calls = [];
    const send = (message) => child.send(message, () => {});
    const member = {
      name,
      child,
      state: 'starting',
      ready: ready.opened,
      closed: closed.opened,
      call: (action, args, as, onEvent) =>
        Promise.race([
          new Promise((resolve, reject) =>
            send({ call: calls.push({ resolve, reject, onEvent }) - 1, action, args, as }),
          ),
          closed.opened.then(() => LOST),
        ]),
    };
    child.stderr.setEncoding('utf8').on('data', (text) => onFailure(new Error(`${name} wrote: ${text}`)));
    child.on('close', (code, signal) => {
      if (member.state !== 'killed') onFailure(new Error(`${name} ended by itself, with ${signal ?? code}.`));
      closed.open();
    });
    child.on('message', ({ isReady, call, value, event, error, ref, ...report }) => {
      if (isOver) return;
      if (isReady) ready.open(Object.assign(member, { state: 'up' }));
      else if (ref) onReport(member, report).then(() => send({ ref }), onFailure);
      else if (event) calls[call].onEvent(event);
      else if (error) calls[call].reject(new Error(`In ${name}: ${error}`));
      else calls[call].resolve(value);
    });
    members.set(name, member);
    return member;
  }

  function end(member) {
    member.state = 'killed';
    member.child.kill('SIGKILL');
    return member.closed;
  }

  /** Holds SQLite's write lock, so that a process which is stopped meanwhile is not stopped with it. */
  async function whileLocked(work) {
    if (ledger.startsWith('postgres:')) return work();
    const database = new Database(ledger, { timeout: 0 });
    try {
      while (!isOver && !database.inTransaction) {
        try {
          database.exec('BEGIN IMMEDIATE');
        } catch (error) {
          if (!error.code.startsWith('SQLITE_BUSY')) throw error;
          await sleep(1);
        }
      }
      work();
      // A signal takes a moment to reach every thread.
      await sleep(50);
    } finally {
      database.close();
    }
  }

  onTestFinished(async () => {
    isOver = true;
    await Promise.all([...members.values()].map(end));
  });

  return {
    ready: Promise.all([add(), add(), add()].map((member) => member.ready)),
    named: (name) => members.get(name),
    up: () => [...members.values()].filter(({ state }) => state === 'up'),

    /** Each fault resolves once it has struck, with `over`, a promise that the fleet is whole again. */
    async kill(member) {
      await end(member);
      return { over: isOver || add().ready };
    },

    /** Without `takenOver` it strikes at once, perhaps in the middle of a write. With it, it lasts until that resolves. */
    async freeze(member, takenOver?) {
      member.state = 'frozen';
      const stop = () => member.child.kill('SIGSTOP');
      await (takenOver ? whileLocked(stop) : stop());
      const patience = takenOver && Promise.race([takenOver, sleep(TAKEOVER_MS, undefined, { ref: false })]);
      const over = Promise.all([sleep(1.5 * LEASE_MS), patience]).then(() => {
        if (isOver) return;
        member.state = 'up';
        member.child.kill('SIGCONT');
      });
      return { over };
    },
  };
}
