import { abortable, onAbort } from '../core/async.js';
import { closedError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { Isolate, Isolates } from './isolation/isolate.js';
import { toolProcesses } from './isolation/process.js';
import { toolThreads } from './isolation/thread.js';
import type { ToolModule } from './origin.js';

/** Threads or processes beyond `size`, so that calls which wait or are stuck do not starve the rest. */
const SPARE_ISOLATES = 32;
/** When every usual place has been taken for this long, the calls at the front of the queue move to spare ones. */
const STUCK_MS = 1_000;
const MOVED = Symbol('moved');

/** One module's threads or processes. */
interface Places {
  usual: Isolates;
  spare?: Isolates;
  /** The calls that are queued for a usual place, oldest first. */
  queued: Set<AbortController>;
  /** When each call in a usual place began. */
  running: Map<object, number>;
  watch?: NodeJS.Timeout;
}

/** The threads and processes that module tools run on. It starts none until a call needs one. */
export class ToolPool {
  readonly #size: number;
  readonly #logger: Logger;
  /** By the module's value, so that calling `toolsFrom` once per engine does not start threads once per engine. */
  readonly #modules = new Map<string, Places>();
  readonly #closing = new AbortController();

  /** `size` is the number of cores that tools may keep busy. */
  constructor({ size, logger }: { size: number; logger: Logger }) {
    this.#size = size;
    this.#logger = logger;
  }

  /** Waits for a thread or process with the module loaded. If `work` interrupts it, it is killed before this settles. */
  async use<T>(module: ToolModule, signal: AbortSignal, work: (isolate: Isolate) => Promise<T>): Promise<T> {
    const places = this.#placesOf(module);
    const wait = new AbortController();
    places.queued.add(wait);
    places.watch ??= setInterval(() => this.#relieve(places), STUCK_MS).unref();
    try {
      return await this.#useOne(places.usual, signal, wait, (isolate) => {
        places.queued.delete(wait);
        places.running.set(wait, performance.now());
        return work(isolate);
      });
    } catch (error) {
      if (error !== MOVED) throw error;
    } finally {
      places.queued.delete(wait);
      places.running.delete(wait);
    }
    places.spare ??= this.#open(module, SPARE_ISOLATES);
    return this.#useOne(places.spare, signal, new AbortController(), work);
  }

  /** Ends every thread and process, with any call on it. */
  async close(): Promise<void> {
    this.#closing.abort(closedError());
    const all = [...this.#modules.values()];
    for (const { watch } of all) clearInterval(watch);
    await Promise.all(all.flatMap(({ usual, spare }) => [usual.close(), spare?.close()]));
  }

  async #useOne<T>(
    isolates: Isolates,
    signal: AbortSignal,
    wait: AbortController,
    work: (isolate: Isolate) => Promise<T>,
  ) {
    const unwatch = [signal, this.#closing.signal].map((each) => onAbort(each, () => wait.abort(each.reason)));
    try {
      return await isolates.use(async (isolate) => {
        await abortable(isolate.load(), wait.signal).catch((error) => {
          isolate.usable = false;
          throw error;
        });
        return work(isolate);
      }, wait.signal);
    } finally {
      for (const each of unwatch) each();
    }
  }

  #relieve(places: Places): void {
    const stuck = [...places.running.values()].filter((since) => performance.now() - since >= STUCK_MS);
    if (stuck.length >= this.#size) for (const wait of [...places.queued].slice(0, this.#size)) wait.abort(MOVED);
    if (places.queued.size > 0) return;
    clearInterval(places.watch);
    places.watch = undefined;
  }

  #placesOf(module: ToolModule): Places {
    const key = JSON.stringify(module);
    const places = this.#modules.get(key) ?? {
      usual: this.#open(module, this.#size),
      queued: new Set(),
      running: new Map(),
    };
    this.#modules.set(key, places);
    return places;
  }

  #open(module: ToolModule, max: number): Isolates {
    this.#closing.signal.throwIfAborted();
    const settings = { max, logger: this.#logger, url: module.url };
    return module.isolation === 'process' ? toolProcesses(settings, module.memoryMb) : toolThreads(settings);
  }
}
