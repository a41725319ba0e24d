// One process's turn at a job or a conversation: it takes it, runs one task until that ends or has to wait, and lets go.
import { engineOf, runAgent } from '../batch/agent.js';
import type { EngineAgent } from '../core/engine.js';
import { describeError, isStoreFailure, reviveError } from '../core/errors.js';
import type { EngineEvent } from '../core/events.js';
import { nameOf, runIdOf } from '../core/ids.js';
import { CANCELLED, type Ending, failure, SUSPENDED } from '../core/result.js';
import { storable } from '../core/storable.js';
import type { ItemService } from '../items/index.js';
import type { Parting, PartingNote, Taken } from '../ledger/jobs.js';
import type { Fence, Signal } from '../ledger/protocol.js';
import { requestFor } from '../runtime/call/requests.js';
import type { Forest, Spawned } from '../runtime/tree/node.js';
import { spawnRoot } from '../runtime/tree/spawn.js';
import { isItemAgent } from './options.js';
import type { Recorder, Tape } from './recorder.js';
import type { ItemAgent, JobResult } from './types.js';
import type { Watch } from './watch.js';

/** A job has one task, so running it again continues it. */
const TASK_ID = 'job';

/** The frequent events that leave nothing new in the ledger for a conversation's followers to read. */
const UNMARKED = new Set([
  'engine_spawned',
  'state_changed',
  'task_progressed',
  'thinking_step',
  'thinking_done',
  'engine_stopped',
]);

/** What all of a runtime's shifts share. */
export interface Workplace {
  services: Forest;
  items: ItemService;
  recorder: Recorder;
  watch: Watch;
}

/** Whoever has just posted a task in this process. */
export interface Poster {
  taskId: string;
  /** Runs a function in the poster's async context. */
  within<T>(fn: () => T): T;
}

type Outcome = { result: Omit<JobResult, 'id'>; ending: Ending<string> | undefined };

type Farewell = Pick<PartingNote, 'parting' | 'budgetOf' | 'renewsAt'>;

/** Whether this is a ledger or lease error. The job is not at fault, so it is retried. */
function isHindrance(code = ''): boolean {
  return isStoreFailure(code) || code === 'run_owned' || code === 'ownership_lost';
}

function farewellOf({ result, ending }: Outcome, isClosing: boolean): Farewell {
  const { status, reason, error, text, output, outcome } = result;
  if (error && (isHindrance(error.code) || (isClosing && error.code === 'closed'))) throw reviveError(error);
  // A cancel that was in the ledger outranks a suspension, and has another reason.
  if (status === 'cancelled' && ending?.waitsFor && reason === ending.reason)
    return { parting: ending.waitsFor === 'outside' ? 'parked' : 'drained' };
  const degraded = status === 'completed' ? outcome.reason : undefined;
  const parting = { status, reason, error, text, output: storable(output, 'The output'), degraded };
  return { parting, budgetOf: ending?.budgetOf, renewsAt: ending?.renewsAt };
}

export class Shift {
  #cancel = new AbortController();
  /** The job's count of wakes at each wait whose end this shift has acted on. */
  readonly #heard: number[] = [];
  #isParked = false;
  readonly #onPark = () => {
    this.#isParked = true;
  };

  constructor(
    private readonly place: Workplace,
    private readonly name: string,
    private readonly agent: EngineAgent | ItemAgent,
    private readonly id: string,
  ) {}

  /**
   * Resolves with undefined if there was no work after all. If it rejects, the work is still due or is left as an
   * orphan.
   */
  async work(poster?: Poster): Promise<Parting | undefined> {
    const { id } = this;
    const { services, recorder, watch } = this.place;
    let taking: Promise<Taken | undefined> | undefined;
    const take = (fence: Fence) => (taking ??= services.ledger.call('takeJob', { id }, fence));
    const holder = { nodeId: id, hear: (signal: Signal) => this.#hear(signal), lost() {} };
    const share = await services.leases.join(id, holder, (fence) => void take(fence).catch(() => {}));
    try {
      const taken = await take(share.fence);
      if (!taken) return undefined;
      const taskId = taken.post?.taskId;
      // A cancel received so far may have been for an earlier post. If it was for this one, opening its task finds that
      // out.
      if (taken.post) this.#cancel = new AbortController();
      watch.runningHere.add(id);
      const tape = recorder.open(id, taken.takes);
      const run = () => this.#run(taken, tape);
      const farewell = await (poster && poster.taskId === taskId ? poster.within(run) : run());
      const wakes = taken.wakes + this.#heard.filter((count) => count > taken.wakes).length;
      // Asked for together, they commit together, so whoever finds the job due finds it free.
      await Promise.all([
        services.ledger.call('partWithJob', { id, taskId, wakes, ...farewell }, share.fence),
        share.leave(),
      ]);
      return farewell.parting;
    } finally {
      watch.runningHere.delete(id);
      watch.drafts.delete(id);
      watch.ring(id);
      await share.leave();
    }
  }

  #hear(signal: Signal): void {
    if (signal.kind === 'wait_ended' && !this.#isParked) this.#heard.push(signal.wakes ?? 0);
    if (signal.kind === 'cancel' && signal.nodeId === this.id) this.#cancel.abort();
  }

  async #run(taken: Taken, tape: Tape): Promise<Farewell> {
    const { agent } = this;
    const { services } = this.place;
    let farewell: Farewell | undefined;
    try {
      if (this.#cancel.signal.aborted) farewell = { parting: CANCELLED };
      else if (!isItemAgent(agent)) farewell = farewellOf(await this.#runTree(agent, taken, tape), services.closing);
      else if (!taken.post) farewell = farewellOf(await this.#runItem(agent, taken, tape), services.closing);
      else
        throw new TypeError(
          `The agent ${this.name} is now defined as a function, which holds no conversations. Define it with engine options again.`,
        );
    } catch (thrown) {
      const error = describeError(thrown);
      if (isHindrance(error.code)) throw thrown;
      // The user's code may throw that code too, and work that is handed back is due again at once.
      farewell = { parting: services.closing && error.code === 'closed' ? 'drained' : failure(error) };
    } finally {
      if (taken.post) tape.discard();
      else tape.close(typeof farewell?.parting === 'object');
    }
    return farewell;
  }

  #runItem({ run, ...settings }: ItemAgent, { input, again, context, accounts }: Taken, tape: Tape): Promise<Outcome> {
    const { id } = this;
    const name = { runId: runIdOf(id), id: nameOf(id) };
    const customer = { context: context ?? settings.context, accounts: accounts ?? settings.accounts };
    return this.place.items.runAlone(
      {
        ...settings,
        ...name,
        ...customer,
        input,
        rerun: again ? 'failed' : [],
        listener: tape.hear,
        onPark: this.#onPark,
      },
      (item) => run(input, item),
    );
  }

  async #runTree(agent: EngineAgent, { post, input, again, context, accounts }: Taken, tape: Tape): Promise<Outcome> {
    const { id, name, place } = this;
    let root: Spawned | undefined;
    let isOver = false;
    const listener = (event: EngineEvent) => {
      if (post) this.#passOn(event, root?.node.current?.replying, post.owner, tape);
      else if (!isOver) tape.hear(event);
    };
    root = await spawnRoot(place.services, engineOf(agent), {
      id,
      agent: post && name,
      onPark: this.#onPark,
      listener,
    });
    let outcome: Outcome | undefined;
    try {
      const options = { context, accounts, signal: this.#cancel.signal };
      if (post) {
        const { output, completionPhrases } = agent;
        const request = requestFor(post.prompt, {
          ...options,
          taskId: post.taskId,
          output,
          completionPhrases,
          maxRounds: root.settings.maxRounds,
          automatic: true,
        });
        const call = place.services.startCall(root, request);
        // The ledger has its text among its steps.
        outcome = { result: { ...(await call.result), text: undefined }, ending: call.task.ending };
      } else
        outcome = await runAgent(root, agent, input, {
          ...options,
          attempt: TASK_ID,
          taskName: name,
          mayRestart: again,
        });
      return outcome;
    } finally {
      isOver = true;
      await root.node.stop('its job has ended', outcome && !outcome.ending?.waitsFor ? undefined : SUSPENDED);
    }
  }

  /** A conversation's followers read the ledger, so all that they need from here is the live text, and when to look. */
  #passOn(event: EngineEvent, step: number | undefined, owner: string | null, tape: Tape): void {
    const { watch } = this.place;
    if (UNMARKED.has(event.type)) return;
    // The reply's step has ended, so its text is in the ledger or has been taken back.
    if (event.type === 'usage' && event.engineId === this.id) tape.discard();
    if (event.type !== 'text_delta' && event.type !== 'reasoning_delta') watch.ring(this.id);
    else if (step !== undefined && event.engineId === this.id)
      tape.hear({ ...event, draft: { step, offset: watch.addToDraft(this.id, { step, owner }, event) } });
  }
}
