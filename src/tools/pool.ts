import { abortable, onAbort } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { Isolate, Isolates } from './isolation/isolate.js';
import { toolProcesses } from './isolation/process.js';
import { toolThreads } from './isolation/thread.js';
import type { ToolModule } from './origin.js';

/** Threads or processes beyond `size`, so that calls which wait or are stuck do not starve the rest. */
const EXTRA_ISOLATES = 32;

/** The threads and processes that module tools run on. It starts none until a call needs one. */
export class ToolPool {
  readonly #settings: { max: number; logger: Logger };
  /** By the module's value, so that calling `toolsFrom` once per engine does not start threads once per engine. */
  readonly #modules = new Map<string, Isolates>();
  readonly #closing = new AbortController();

  /** `size` is the number of cores that tools may keep busy. */
  constructor({ size, logger }: { size: number; logger: Logger }) {
    this.#settings = { max: size + EXTRA_ISOLATES, logger };
  }

  /** Waits for a thread or process with the module loaded. If `work` interrupts it, it is killed before this settles. */
  async use<T>(module: ToolModule, signal: AbortSignal, work: (isolate: Isolate) => Promise<T>): Promise<T> {
    const wait = new AbortController();
    const unwatch = [signal, this.#closing.signal].map((each) => onAbort(each, () => wait.abort(each.reason)));
    try {
      return await this.#isolatesOf(module).use(async (isolate) => {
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

  /** Ends every thread and process, with any call on it. */
  async close(): Promise<void> {
    this.#closing.abort(new RookeryError('closed', 'The runtime is closed.'));
    await Promise.all([...this.#modules.values()].map((isolates) => isolates.close()));
  }

  #isolatesOf(module: ToolModule): Isolates {
    this.#closing.signal.throwIfAborted();
    const key = JSON.stringify(module);
    const settings = { ...this.#settings, url: module.url };
    const isolates =
      this.#modules.get(key) ??
      (module.isolation === 'process' ? toolProcesses(settings, module.memoryMb) : toolThreads(settings));
    this.#modules.set(key, isolates);
    return isolates;
  }
}
