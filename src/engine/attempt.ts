import type { EngineMachineEvent, Finding, Phase, RequestFailed, Tally, Waiting, Work } from '../../machines/engine.js';
import { abortable, deferred } from '../core/async.js';
import { describeError } from '../core/errors.js';
import type { EngineState } from '../core/events.js';
import type { Message, UserMessage } from '../core/messages.js';
import { type Ending, hindrance } from '../core/result.js';
import type { Offer, Step } from '../core/steps.js';
import type { Ledger, WaitingFor } from '../ledger/protocol.js';
import type { Link } from '../threads/link.js';
import type { CallPlan, MainApi, PlannedModel, Policies, Report } from '../threads/protocol.js';
import type { Conversation } from './conversation.js';
import { Journal } from './journal.js';
import { type Strategy, strategyFor } from './strategy.js';

export interface HostServices {
  ledger: Ledger;
  link: Link<MainApi>;
  activity: Int32Array;
  report(ticket: number, what: Report): void;
  /** Resolves once the reports so far have been sent. */
  reported(): Promise<void>;
  /** How many batches have gone to the ledger. */
  batches: number;
}

type Service = Exclude<keyof MainApi, 'report' | 'policy' | 'reconnect'>;
type Args<K extends Service> = MainApi[K] extends (ticket: number, ...args: infer A) => unknown ? A : never;
type Answer<K extends Service> = Promise<Awaited<ReturnType<MainApi[K]>>>;

/** One attempt at a call, on its host: the state that the phases share. */
export class Attempt implements Work {
  readonly journal: Journal;
  readonly strategy: Strategy;
  /** An earlier attempt may have shown text that this one will not repeat. */
  readonly recovered: boolean;
  /** Set once the call has been interrupted. The first interrupt wins. */
  ending: Ending | undefined;
  draining = false;
  hasMail: boolean;
  failed = false;
  /** What the model is to be told before its next request. */
  nudge: { nudge: string; text: string } | undefined;
  /** Another task has run since this one stopped, so the prompt must be added again. */
  overtaken = false;
  /** The round that `task_progressed` last announced. */
  announced = 0;
  /** The model that the machine has chosen for the next request. */
  target: PlannedModel;
  /** The models whose servers have refused an image or a PDF that was not in the prompt. */
  textOnly: Set<PlannedModel> | undefined;
  /** Cleared once a reply's step has recorded it. */
  offer: Offer | undefined;
  /** The round that has just closed gave the conversation to another agent. */
  handedOff = false;
  /** The model's context window, as given or as its server reports it. */
  window: number | undefined;
  /** The ledger has said that a budget applies. */
  budgeted = false;
  /** It is this engine's turn to summarise a shared conversation. */
  summarising = false;
  /** What the model is told after this summary, whatever the summary says. */
  reminder: { summary: Message | undefined; message: Message | undefined } | undefined;

  readonly #abort = new AbortController();
  readonly #ended = deferred<Ending>();
  #state: EngineState = 'idle';

  constructor(
    readonly ticket: number,
    readonly plan: CallPlan,
    readonly host: HostServices,
    readonly conversation: Conversation,
    private readonly machine: { send(event: EngineMachineEvent): void },
    private readonly runPhase: (attempt: Attempt, phase: Phase, tally: Tally) => Promise<Finding>,
  ) {
    this.hasMail = plan.hasMail;
    this.offer = plan.offer;
    this.target = plan.models[0] as PlannedModel;
    this.recovered = !plan.handedOff && (plan.attempt > 1 || plan.steps.length > 0);
    this.strategy = strategyFor(plan);
    this.journal = new Journal(plan, host, {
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

  get rounds(): number {
    return this.journal.rounds;
  }

  run(phase: Phase, tally: Tally): Promise<Finding> {
    this.target = this.plan.models[tally.model] as PlannedModel;
    return this.runPhase(this, phase, tally);
  }

  /** Passes the machine's state on, to listeners and to the ledger. */
  show(state: EngineState, waitingFor: WaitingFor | undefined): void {
    if (state !== this.#state) this.emit({ type: 'state', state });
    this.#state = state;
    if (state === 'reasoning' || state === 'acting') this.journal.show({ state, waitingFor });
  }

  /** Adds a message from the user, or from Rookery in the user's place. `mail` is the steering message that it uses up. */
  say(label: string, message: UserMessage, mail?: number): void {
    this.journal.finish(this.journal.newStep('input', label), { message }, { mail, isRound: true });
    this.conversation.add(this.plan.taskId, [message]);
  }

  /** Adds the pending steering messages to the conversation. Returns false if there were none. */
  async takeMail(): Promise<boolean> {
    this.hasMail = false;
    const mail = await this.host.ledger.call('mail', { nodeId: this.plan.engineId });
    for (const { id, text } of mail) this.say('steer', { role: 'user', content: text }, id);
    return mail.length > 0;
  }

  /** Adds unread steering messages from an earlier task, labelled so that they do not seem to belong to the new prompt. */
  async takeOverdueMail(): Promise<void> {
    for (const { id, text, overdue } of await this.host.ledger.call('mail', { nodeId: this.plan.engineId })) {
      const content = `[Sent during your previous task, which ended before you read it]\n${text}`;
      if (overdue) this.say('notice', { role: 'user', content }, id);
    }
  }

  emit(what: Report): void {
    this.journal.emit(what);
  }

  /** A reply enters the conversation only with all its results, so the history is valid whatever interrupts. */
  closeRound(steps: Step[]): void {
    const { journal } = this;
    const handoff = steps.find(({ data }) => data?.handoff)?.data?.handoff;
    // Only now, when the old agent's tools are no longer needed, and before the round, so that no crash can lose it.
    if (handoff && journal.steps.at(-1)?.kind !== 'handoff') {
      journal.finish(journal.newStep('handoff', handoff.to), { data: { handoff } });
      this.handedOff = true;
    }
    this.journal.append(steps);
    this.journal.openReply = undefined;
    this.conversation.add(
      this.plan.taskId,
      steps.map((step) => step.message as Message),
    );
  }

  withholdUnanswered(): void {
    const { conversation, plan } = this;
    // An earlier task's prompt may be the cause, if that task ended before the server had seen it.
    const rounds = [...conversation.unanswered(), ...conversation.unanswered(plan.taskId)];
    // Without the notice, the model might make an interrupted task's calls again.
    const suspects = rounds.filter(({ messages }) => messages[0]?.content !== plan.notice);
    this.journal.withhold([...new Set(suspects.map(({ position }) => position))]);
    conversation.outdated = true;
  }

  endSummaryTurn(): void {
    if (this.summarising) this.notify('endSummaryTurn');
    this.summarising = false;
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

  /** Asks the main thread, where the user's closures are. */
  ask<K extends keyof Policies>(policy: K, ...args: Parameters<Policies[K]>): ReturnType<Policies[K]> {
    const { host, ticket } = this;
    return host.reported().then(() => host.link.call('policy', ticket, policy, args[0])) as ReturnType<Policies[K]>;
  }

  /** Like `ask`, but first waits until the main thread has been notified of every step. An interrupt ends the wait. */
  async consult<K extends keyof Policies>(
    policy: K,
    ...args: Parameters<Policies[K]>
  ): Promise<Awaited<ReturnType<Policies[K]>>> {
    await this.journal.settled();
    this.signal.throwIfAborted();
    return (await abortable<unknown>(this.ask(policy, ...args), this.signal)) as never;
  }

  waitFor(what: Waiting): void {
    this.machine.send({ type: `wait.${what}` });
  }

  announceRedo({ error, delayMs, shown, begun }: RequestFailed, retry?: number): void {
    if (shown || (begun && retry)) this.emit({ type: 'text_reset' });
    if (retry) this.emit({ type: 'model_retry', retry, delayMs, error });
  }

  announceFallback({ error, shown, begun }: RequestFailed, from: number, to: number): void {
    const [was, now] = [from, to].map((index) => this.plan.models[index]?.model.name) as [string, string];
    if (shown || begun) this.emit({ type: 'text_reset' });
    this.emit({ type: 'model_fallback', from: was, to: now, error });
  }

  leaveOutAttachments(): void {
    this.textOnly = new Set(this.textOnly).add(this.target);
  }

  noteMail(): void {
    this.hasMail = true;
  }

  interrupt(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    this.#abort.abort();
  }

  /** Ends the call because the ledger or the main thread has failed, so that its round cannot be closed. */
  fail(error: unknown): undefined {
    this.interrupt(hindrance(describeError(error)));
    return undefined;
  }

  drain(): void {
    this.draining = true;
    this.machine.send({ type: 'drain' });
  }

  end(ending: Ending): void {
    this.failed = ending.status === 'failed';
    // A failed ledger write overrides the call's own ending.
    this.journal.settled().then(() => {
      const { error } = this.journal;
      this.#ended.resolve(error ? hindrance(describeError(error)) : ending);
    });
  }
}
