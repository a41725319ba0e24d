import { randomId } from '../core/ids.js';
import type { Ending } from '../core/result.js';
import { isReply, type Step } from '../core/steps.js';
import type { Activity, Fence, Ledger, TaskKey } from '../ledger/protocol.js';
import type { Bill } from '../task/bill.js';
import { reserve } from '../task/reserve.js';
import type { CallPlan, Report } from '../threads/protocol.js';

/** Together these name an attempt to the ledger. */
const HOST = randomId('host');
let journals = 0;

/** What is committed with a step's end. */
export interface Also {
  /** The steering message that the step uses up. */
  mail?: number;
  /** The step enters the conversation, as a round of its own. */
  isRound?: boolean;
}

interface Listener {
  report(what: Report): void;
  broken(error: unknown): void;
}

/**
 * A task's steps, here and in the ledger. Only `begin` is waited for: the ledger keeps order, and takes none of an attempt's
 * writes after one that failed. So once a step has begun, all earlier writes are committed, and a round costs two
 * commits. Reports queue behind writes, so none runs ahead of the ledger.
 */
export class Journal {
  readonly steps: Step[];
  /** Replies so far. */
  rounds: number;
  /** The reply whose calls are not yet all answered and in the conversation. */
  openReply: Step | undefined;
  /** The first write that failed. */
  error: unknown;

  readonly #key: TaskKey;
  readonly #fence: Fence;
  #last: number;
  #written: Promise<unknown> = Promise.resolve();
  #held: Report[] | undefined;
  /** The latest update of the engine's state, and the number of the batch that carries it. */
  #shown: { args: { id: string; activity: Activity }; batch: number } | undefined;

  constructor(
    private readonly plan: CallPlan,
    private readonly host: { ledger: Ledger; batches: number },
    private readonly listener: Listener,
  ) {
    this.#key = { nodeId: plan.engineId, taskId: plan.taskId };
    this.#fence = { ...plan.fence, writer: `${HOST}.${++journals}` };
    this.#last = plan.lastStep;
    this.steps = plan.steps;
    this.rounds = plan.steps.filter(isReply).length;
  }

  /** Finds the round that an earlier attempt left open. */
  async reopen(): Promise<void> {
    const reply = this.steps.findLast(isReply);
    if (reply && !(await this.host.ledger.call('appended', this.#key)).includes(reply.n)) this.openReply = reply;
  }

  newStep(kind: Step['kind'], label: string, data?: Step['data']): Step {
    return { n: ++this.#last, kind, label, status: 'begun', attempt: this.plan.attempt, beganAt: Date.now(), data };
  }

  /** False if the task has been cancelled. The step must then be finished without being carried out. */
  async begin(step: Step): Promise<boolean> {
    this.steps.push(step);
    return !(await this.host.ledger.call('begin', { ...this.#key, step }, this.#fence));
  }

  /** Begins a model step if the budgets allow, waiting if it is blocked only by other calls' holds. */
  async reserve(step: Step, bill: Bill, waiting: { signal: AbortSignal; onWait(): void }): Promise<Ending | undefined> {
    const { accounts, parks } = this.plan;
    const pause = await reserve(this.host.ledger, { ...this.#key, step, accounts }, bill, {
      ...waiting,
      fence: this.#fence,
    });
    if (pause) return pause;
    this.steps.push(step);
    if (parks) this.emit({ type: 'replying', n: step.n });
    return undefined;
  }

  /** Ends a step, begun or not, as `done` unless `fields` say otherwise. */
  finish(begun: Step, fields: Partial<Step>, { mail, isRound }: Also = {}): Step {
    const step: Step = { ...begun, status: 'done', endedAt: Date.now(), ...fields };
    const index = this.steps.lastIndexOf(begun);
    this.steps[index < 0 ? this.steps.length : index] = step;
    if (isReply(step)) this.rounds++;
    const conversation = isRound ? this.plan.conversation : undefined;
    this.#write(this.host.ledger.call('finish', { ...this.#key, step, mail, conversation }, this.#fence));
    this.emit({ type: 'step', step });
    return step;
  }

  append(steps: Step[]): void {
    const round = { ...this.#key, conversation: this.plan.conversation, steps: steps.map(({ n }) => n) };
    this.#write(this.host.ledger.call('append', round, this.#fence));
  }

  /** Marks rounds of the conversation as refused by the server. */
  withhold(positions: number[]): void {
    const { engineId: nodeId, conversation } = this.plan;
    this.#write(this.host.ledger.call('withhold', { nodeId, conversation, positions }, this.#fence));
  }

  /** Takes that mark off the task's rounds. */
  readmit(): void {
    this.#write(this.host.ledger.call('readmit', this.#key, this.#fence));
  }

  /** Records the engine's state for those who watch the run. Of the states that it passes in one batch, only the last goes. */
  show(activity: Activity): void {
    const { ledger, batches } = this.host;
    if (this.#shown?.batch === batches) this.#shown.args.activity = activity;
    else {
      this.#shown = { args: { id: this.plan.engineId, activity }, batch: batches };
      // If the ledger is broken, the steps' own writes will say so.
      ledger.call('updateNode', this.#shown.args, this.plan.fence).catch(() => {});
    }
  }

  emit(what: Report): void {
    if (this.#held) this.#held.push(what);
    else this.listener.report(what);
  }

  /** Resolves when the writes so far have landed or failed, and the reports behind them are out. */
  settled(): Promise<unknown> {
    return this.#written;
  }

  #write(write: Promise<unknown>): void {
    const held: Report[] = [];
    this.#held = held;
    const release = () => {
      for (const what of held) this.listener.report(what);
      if (this.#held === held) this.#held = undefined;
    };
    this.#written = write.then(release, (error) => {
      this.error ??= error;
      release();
      this.listener.broken(error);
    });
  }
}
