import type { EngineMachineEvent, Waiting } from '../../machines/engine.js';
import { abortable, deferred } from '../core/async.js';
import { describeError } from '../core/errors.js';
import type { Message } from '../core/messages.js';
import { type Ending, failure, SUSPENDED } from '../core/result.js';
import type { Step } from '../core/steps.js';
import type { Ledger, Wait } from '../ledger/protocol.js';
import type { Link } from '../threads/link.js';
import type { CallPlan, MainApi, Report } from '../threads/protocol.js';
import type { Conversation } from './conversation.js';
import { Journal } from './journal.js';
import { type Strategy, strategyFor } from './strategy.js';

export interface HostServices {
  ledger: Ledger;
  link: Link<MainApi>;
  limited: Int32Array;
  activity: Int32Array;
  report(ticket: number, what: Report): void;
  /** Resolves once the reports so far have been sent. */
  reported(): Promise<void>;
}

type Service = Exclude<keyof MainApi, 'report'>;
type Args<K extends Service> = MainApi[K] extends (ticket: number, ...args: infer A) => unknown ? A : never;
type Answer<K extends Service> = Promise<Awaited<ReturnType<MainApi[K]>>>;

/** One attempt at a call, on its host: the state that the phases share. */
export class Attempt {
  readonly journal: Journal;
  readonly strategy: Strategy;
  /** An earlier attempt may have shown text that this one will not repeat. */
  readonly recovered: boolean;
  /** Set once the call has been interrupted. The first interrupt wins. */
  ending: Ending | undefined;
  draining = false;
  hasMail: boolean;
  opened = false;
  /** The latest reply or round has not yet been judged. */
  unreviewed = false;
  /** The round that `task_progressed` last announced. */
  announced = 0;
  /** Failed model requests since the last good one. */
  failures = 0;
  /** Requests that overflowed the context since the last reply. Each calls for a deeper summary. */
  overflows = 0;
  /** What the server said of the latest. */
  overflow: string | undefined;
  mustCompact = false;
  /** The model's context window, as given or as its server reports it. */
  window: number | undefined;
  /** The ledger has said that a budget applies. */
  budgeted = false;

  readonly #abort = new AbortController();
  readonly #ended = deferred<Ending>();
  #wait: Wait | undefined;

  constructor(
    readonly ticket: number,
    readonly plan: CallPlan,
    readonly host: HostServices,
    readonly conversation: Conversation,
    private readonly tellMachine: (event: EngineMachineEvent) => void,
  ) {
    this.hasMail = plan.hasMail;
    this.recovered = plan.attempt > 1 || plan.steps.length > 0;
    this.strategy = strategyFor(plan);
    this.journal = new Journal(plan, host.ledger, {
      report: (what) => host.report(ticket, what),
      broken: (error) => this.fail(error),
    });
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** Resolves once all that the call did is in the ledger. */
  get ended(): Promise<Ending> {
    return this.#ended.promise;
  }

  emit(what: Report): void {
    this.journal.emit(what);
  }

  /** The only way into the conversation. It takes whole rounds, so the history is valid whatever interrupts. */
  closeRound(steps: Step[]): void {
    this.journal.append(steps);
    this.journal.openReply = undefined;
    this.conversation.add(
      this.plan.taskId,
      steps.map((step) => step.message as Message),
    );
  }

  /** Calls the main thread, after the events so far. */
  request<K extends Service>(service: K, ...args: Args<K>): Answer<K> {
    const { host, ticket } = this;
    return host
      .reported()
      .then(() => host.link.call(service, ...([ticket, ...args] as unknown as Parameters<MainApi[K]>)));
  }

  notify<K extends Service>(service: K, ...args: Args<K>): void {
    this.request(service, ...args).catch(() => {});
  }

  /** Asks one of the user's policies, once the main thread has heard of every step. An interrupt ends the wait. */
  async consult<K extends Service>(service: K, ...args: Args<K>): Answer<K> {
    await this.journal.settled();
    this.signal.throwIfAborted();
    return await abortable(this.request(service, ...args), this.signal);
  }

  /** Says what the call is waiting for now. The ledger hears only of the waits that it cannot work out for itself. */
  waitFor(what: Waiting | 'backoff'): void {
    if (what !== 'backoff') this.tellMachine({ type: `wait.${what}` });
    this.#recordWait(what === 'limiter' || what === 'budget' || what === 'backoff' ? what : undefined);
    if (this.draining) this.drain();
  }

  stopWaiting(): void {
    if (this.#wait) this.waitFor('model');
  }

  #recordWait(wait: Wait | undefined): void {
    if (wait !== this.#wait) this.journal.noteWait(wait);
    this.#wait = wait;
  }

  noteMail(): void {
    this.hasMail = true;
  }

  interrupt(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.#abort.abort();
    this.tellMachine({ type: 'interrupt' });
  }

  /** Ends the call because the ledger or the main thread has let it down, so that its round cannot be closed. */
  fail(error: unknown): undefined {
    this.interrupt({ ...failure(describeError(error)), open: true });
    return undefined;
  }

  drain(): void {
    this.draining = true;
    if (this.#wait) this.interrupt(SUSPENDED);
  }

  end(ending: Ending): void {
    this.#recordWait(undefined);
    // A step that could not be recorded outranks whatever the call made of it.
    this.journal.settled().then(() => {
      const { error } = this.journal;
      this.#ended.resolve(error ? failure(describeError(error)) : ending);
    });
  }
}
