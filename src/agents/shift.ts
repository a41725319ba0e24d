// One worker's turn at one job: it takes the job, runs it until it ends or has to wait, and lets go of it.

import { engineOf, runAgent } from '../batch/agent.js';
import type { EngineAgent } from '../core/engine.js';
import { describeError, isStoreFailure, RookeryError, reviveError } from '../core/errors.js';
import type { EngineEvent } from '../core/events.js';
import { nameOf, runIdOf } from '../core/ids.js';
import { failure, SUSPENDED } from '../core/result.js';
import type { ItemService } from '../items/index.js';
import { storable } from '../items/values.js';
import type { JobEnding, JobRow, Parting } from '../ledger/jobs.js';
import type { Fence } from '../ledger/protocol.js';
import type { Forest } from '../runtime/tree/node.js';
import { spawnRoot } from '../runtime/tree/spawn.js';
import { isItemAgent } from './options.js';
import type { Recorder } from './recorder.js';
import type { ItemAgent, JobResult } from './types.js';

/** A job has one task, so running it again continues it. */
const TASK_ID = 'job';

/** What all of a worker's shifts share. */
export interface Workplace {
  services: Forest;
  items: ItemService;
  recorder: Recorder;
  draining: boolean;
}

/** Trouble that says nothing about the job, which another try may not meet. */
function isHindrance(code = ''): boolean {
  return isStoreFailure(code) || ['run_owned', 'ownership_lost', 'closed'].includes(code);
}

function endingOf({ status, reason, error, text, output, outcome }: Omit<JobResult, 'id'>): JobEnding {
  if (error && isHindrance(error.code)) throw reviveError(error);
  const degraded = status === 'completed' ? outcome.reason : undefined;
  return { status, reason, error, text, output: storable(output, 'The output'), degraded };
}

export class Shift {
  /** The job's count of takes, which is this shift's right to report on it. */
  #takes: number;
  /** Open from the take until the task ends. A root is spawned before that, so its first event waits in `#early`. */
  #tape: ReturnType<Recorder['open']> | undefined;
  readonly #early: EngineEvent[] = [];

  constructor(
    private readonly place: Workplace,
    private readonly job: JobRow,
  ) {
    this.#takes = job.takes;
  }

  /** Rejects if the job has to be handed out again. */
  async work(agent: EngineAgent | ItemAgent): Promise<Parting | undefined> {
    let parting: Parting;
    try {
      parting = await (isItemAgent(agent) ? this.#runItem(agent) : this.#runTree(agent));
    } catch (thrown) {
      const error = describeError(thrown);
      if (error.code === 'ticket_void') return undefined;
      if (isHindrance(error.code)) throw thrown;
      parting = failure(error);
    }
    const { ref, turn, id } = this.job;
    await this.place.services.ledger.call('partWithJob', { ref, turn, id, takes: this.#takes, parting });
    return parting;
  }

  /** Only under the job's lease, so that a cancel is either found here or heard afterwards. */
  async #take(fence: Fence): Promise<void> {
    const { ref, turn, id } = this.job;
    const takes = await this.place.services.ledger.call('takeJob', { ref, turn, id }, fence);
    if (takes === undefined) throw new RookeryError('ticket_void', `The job ${id} is not to be run.`);
    this.#takes = takes;
    this.#tape = this.place.recorder.open(id, takes);
    for (const event of this.#early.splice(0)) this.#tape.hear(event);
  }

  async #runItem({ run, ...settings }: ItemAgent): Promise<Parting> {
    const { id, input, again } = this.job;
    const runId = runIdOf(id);
    const result = await this.place.items.runAlone(
      {
        ...settings,
        runId,
        id: nameOf(id),
        input,
        rerun: again ? 'failed' : [],
        listener: (event) => this.#hear(event),
      },
      (item) => run(input, item),
      (fence) => this.#take(fence),
    );
    // If it was a cancel that came during the drain, the ledger knows.
    const drained = result.status === 'cancelled' && this.place.draining;
    return this.#closingTape(() => (drained ? 'drained' : endingOf(result)));
  }

  #hear(event: EngineEvent): void {
    if (this.#tape) this.#tape.hear(event);
    else this.#early.push(event);
  }

  #closingTape(partingOf: () => Parting): Parting {
    let parting: Parting | undefined;
    try {
      parting = partingOf();
      return parting;
    } finally {
      this.#tape?.close(typeof parting === 'object');
      this.#tape = undefined;
    }
  }

  async #runTree(agent: EngineAgent): Promise<Parting> {
    const { place, job } = this;
    const root = await spawnRoot(place.services, engineOf(agent), {
      id: job.id,
      parksOnApproval: true,
      listener: (event) => this.#hear(event),
    });
    let isOpen = true;
    try {
      await this.#take(root.node.tree.lease.fence);
      if (place.draining) return 'drained';
      // After the take, so that a prompt function which brings the worker down counts against its job.
      const assignment = { attempt: TASK_ID, taskName: job.agent, mayRestart: job.again };
      const { result, ending } = await runAgent(root, agent, job.input, assignment);
      isOpen = ending?.waitsFor !== undefined;
      const parked = isOpen && result.status === 'cancelled';
      return this.#closingTape(() => (parked ? (place.draining ? 'drained' : 'parked') : endingOf(result)));
    } finally {
      await root.node.stop('its job has ended', isOpen ? SUSPENDED : undefined);
    }
  }
}
