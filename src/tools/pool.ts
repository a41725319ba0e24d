import type { Piscina } from 'piscina';
import { abortable } from '../core/async.js';
import type { Tool, ToolContext } from '../core/engine.js';
import { RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { ToolOutcome } from '../core/steps.js';
import { Isolate } from './isolation/isolate.js';
import { openProcess } from './isolation/process.js';
import type { Report, ToolDescription } from './isolation/protocol.js';
import { Slots } from './isolation/slots.js';
import { createThreads, openThread } from './isolation/thread.js';
import type { Origin, ToolModule } from './origin.js';
import { cancelledOutcome, errorOutcome, timeoutOutcome } from './outcome.js';

export interface ModuleCall {
  tool: Pick<Tool, 'name' | 'timeoutMs'>;
  origin: Origin;
  args: unknown;
  context: Omit<ToolContext, 'spawnChild'>;
  onStart?: () => void;
}

/** Threads and processes beyond `size`: for calls that have run long, and to keep several modules warm. */
const EXTRA_ISOLATES = 32;
/** A call with a timeout is left alone for longer, because sharing its core could make it miss that. */
const LONG_CALL_MS = { untimed: 1_000, timed: 5_000 };
/** Longer than most model calls, so that a thread is still warm for the next round. */
const IDLE_MS = 60_000;

/** The threads and processes that module tools run on. It starts none until a call needs one. */
export class ToolPool {
  readonly #logger: Logger;
  readonly #maxIsolates: number;
  readonly #slots: Slots;
  readonly #all = new Set<Isolate>();
  /** Each with the timer that retires it, the longest idle first. */
  readonly #idle = new Map<Isolate, NodeJS.Timeout>();
  #threads: Promise<Piscina> | undefined;
  #closed = false;

  /** `size` is how many calls run at once, not counting those that have run long. */
  constructor({ size, logger }: { size: number; logger: Logger }) {
    this.#logger = logger;
    this.#maxIsolates = size + EXTRA_ISOLATES;
    this.#slots = new Slots(Math.max(1, size), this.#maxIsolates);
  }

  /** Loads the module to learn what it exports. */
  async describe(module: ToolModule): Promise<ToolDescription[]> {
    const isolate = this.#take(module);
    try {
      return await isolate.loaded;
    } finally {
      this.#putBack(isolate);
    }
  }

  /** Never rejects. By the time a timeout or a cancellation is reported, the tool has been ended. */
  async run(call: ModuleCall): Promise<ToolOutcome> {
    const { signal } = call.context;
    const slot = await this.#slots.take(signal);
    if (!slot) return cancelledOutcome(call.tool.name, false);
    let isolate: Isolate | undefined;
    try {
      isolate = this.#take(call.origin.module);
      await abortable(isolate.loaded, signal);
      slot.lendAfter(LONG_CALL_MS[call.tool.timeoutMs === undefined ? 'untimed' : 'timed']);
      return await supervise(isolate, call);
    } catch (error) {
      return signal.aborted ? cancelledOutcome(call.tool.name, false) : errorOutcome(error);
    } finally {
      if (isolate) this.#putBack(isolate);
      slot.release();
    }
  }

  /** Ends every thread and process, with any call on it. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#all].map((isolate) => this.#retire(isolate)));
    // Not awaited: a thread that is blocked in native code ends only when that returns.
    this.#threads?.then((threads) => threads.destroy()).catch(() => {});
  }

  #take(module: ToolModule): Isolate {
    if (this.#closed) throw new RookeryError('closed', 'The runtime is closed.');
    let warmest: Isolate | undefined;
    for (const isolate of this.#idle.keys()) {
      if (!isolate.usable) void this.#retire(isolate);
      else if (isSame(isolate.module, module)) warmest = isolate;
    }
    if (!warmest) return this.#start(module);
    this.#wake(warmest);
    return warmest;
  }

  #start(module: ToolModule): Isolate {
    const [coldest] = this.#idle.keys();
    if (coldest && this.#all.size >= this.#maxIsolates) void this.#retire(coldest);
    const open = (onReport: (report: Report) => void) => {
      if (module.isolation === 'process') return openProcess(module.url, module.memoryMb, onReport);
      this.#threads ??= createThreads(this.#maxIsolates, this.#logger);
      return openThread(this.#threads, module.url, onReport);
    };
    const isolate = new Isolate(module, open, this.#logger);
    this.#all.add(isolate);
    return isolate;
  }

  #putBack(isolate: Isolate): void {
    if (isolate.usable) this.#idle.set(isolate, setTimeout(() => this.#retire(isolate), IDLE_MS).unref());
    else void this.#retire(isolate);
  }

  #wake(isolate: Isolate): void {
    clearTimeout(this.#idle.get(isolate));
    this.#idle.delete(isolate);
  }

  async #retire(isolate: Isolate): Promise<void> {
    this.#wake(isolate);
    await isolate.kill();
    this.#all.delete(isolate);
  }
}

/** By value, so that calling `toolsFrom` once per engine does not start threads once per engine. */
function isSame(a: ToolModule, b: ToolModule): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}

function supervise(isolate: Isolate, { tool, origin, args, context, onStart }: ModuleCall): Promise<ToolOutcome> {
  const { name, timeoutMs } = tool;
  const { signal, idempotencyKey, engineId } = context;
  signal.throwIfAborted();
  const answer = isolate.call({ type: 'call', name: origin.name, args, idempotencyKey, engineId });

  return new Promise((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    let over = false;
    const finish = (outcome: () => ToolOutcome | Promise<ToolOutcome>) => {
      if (over) return;
      over = true;
      clearTimeout(timer);
      signal.removeEventListener('abort', cancel);
      resolve(outcome());
    };
    const interrupt = (outcome: ToolOutcome, reason: unknown) =>
      finish(() => isolate.interrupt(reason).then(() => outcome));
    const cancel = () => interrupt(cancelledOutcome(name, true), signal.reason);

    signal.addEventListener('abort', cancel);
    if (timeoutMs !== undefined) {
      const expire = () => {
        const outcome = timeoutOutcome(name, timeoutMs);
        interrupt(outcome, { name: 'TimeoutError', message: outcome.content });
      };
      // After a stall of the main thread, timers run first: an answer that came in time gets its turn.
      timer = setTimeout(() => setImmediate(expire), timeoutMs);
    }
    void answer.then((outcome) => finish(() => outcome));
    onStart?.();
  });
}
