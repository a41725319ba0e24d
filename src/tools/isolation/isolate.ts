import { type Deferred, deferred, settlesWithin } from '../../core/async.js';
import { describeError, RookeryError, reviveError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { ToolOutcome } from '../../core/steps.js';
import { THREAD_START_MS } from '../../threads/entry.js';
import type { ToolModule } from '../origin.js';
import { errorOutcome } from '../outcome.js';
import type { CallRequest, Channel, Report, ToolDescription } from './protocol.js';

/** How long a tool whose signal has aborted gets to clean up before it is ended. */
const GRACE_MS = 100;

/** One thread or process with one module loaded. It runs one call at a time. */
export class Isolate {
  readonly module: ToolModule;
  /** False once it has died, been killed, or had an uncaught error. */
  usable = true;
  readonly #channel: Channel;
  readonly #logger: Logger;
  readonly #loaded = deferred<ToolDescription[]>();
  #answer: Deferred<ToolOutcome> | undefined;
  #killed: Promise<void> | undefined;

  constructor(module: ToolModule, open: (onReport: (report: Report) => void) => Channel, logger: Logger) {
    this.module = module;
    this.#logger = logger;
    this.#channel = open((report) => this.#hear(report));
    void this.#channel.ended.then((error) => {
      this.#failToLoad(error);
      this.#answer?.resolve(errorOutcome(error));
    });
    void settlesWithin(this.loaded, THREAD_START_MS).then((settled) => {
      if (!settled) this.#failToLoad(new Error(`it took more than ${THREAD_START_MS / 1000} s.`));
    });
  }

  get loaded(): Promise<ToolDescription[]> {
    return this.#loaded.promise;
  }

  /** Never rejects. */
  call(request: CallRequest): Promise<ToolOutcome> {
    this.#answer = deferred();
    this.#channel.send(request);
    return this.#answer.promise;
  }

  /** Aborts the running call's signal, and kills the isolate whether or not the tool heeds it. */
  async interrupt(reason: unknown): Promise<void> {
    this.usable = false;
    this.#channel.send({ type: 'abort', reason: describeError(reason) });
    if (this.#answer) await settlesWithin(this.#answer.promise, GRACE_MS);
    await this.kill();
  }

  kill(): Promise<void> {
    this.usable = false;
    this.#killed ??= this.#channel.kill();
    return this.#killed;
  }

  #hear(report: Report): void {
    // A tool may use `process.send` for messages of its own.
    switch (report?.type) {
      case 'loaded':
        this.#loaded.resolve(report.tools);
        break;
      case 'load_failed':
        this.#failToLoad(reviveError(report.error));
        break;
      case 'outcome':
        if (report.spent) this.usable = false;
        this.#answer?.resolve(report.outcome);
        break;
      case 'stray_error':
        this.usable = false;
        this.#logger.error({ err: report.error, module: this.module.url }, 'a tool threw after its call had ended');
        break;
    }
  }

  #failToLoad(cause: Error): void {
    const message = `The tools of ${this.module.url} could not be loaded: ${cause.message}`;
    this.#loaded.reject(new RookeryError('tool_load_failed', message, { cause }));
    void this.kill();
  }
}
