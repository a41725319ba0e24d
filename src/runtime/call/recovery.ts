import type { Order } from '../../../machines/supervisor.js';
import { deferred } from '../../core/async.js';
import { CANCELLED, type Ending, failure, SUSPENDED } from '../../core/result.js';
import { isReply } from '../../core/steps.js';
import { isRetryable } from '../../models/errors.js';
import type { CallPlan } from '../../threads/protocol.js';
import type { Host } from '../hosts/host.js';
import type { Delegations } from '../tools/delegations.js';
import type { EngineNode } from '../tree/node.js';
import { Supervisor } from '../tree/supervisor.js';
import { type Narrator, UNSAID } from './narrator.js';
import { type PlannedCall, planFor } from './plan.js';
import type { Progress } from './record.js';
import { RemoteAttempt } from './remote-attempt.js';
import { lastReply } from './transcript.js';

/** After this many host deaths a call moves to a separate host. It fails if a host then dies with no other call on it. */
const SUSPECT_DEATHS = 2;

/**
 * The supervisor's window catches only frequent failures. This also bounds slow ones in a row with no reply between
 * them.
 */
const MAX_BARREN_RESTARTS = 10;

/** Steps stay open and tools run on, so that a restart finds them as they were. */
const HALTED: Ending = { status: 'cancelled', waitsFor: 'process' };

interface RecoveredCall extends PlannedCall {
  attempt: number;
  narrator: Narrator;
  delegations: Delegations;
}

/** Runs a call's attempts until one ends it, starting another after a host dies or the supervisor orders a restart. */
export class Recovery {
  attempt: RemoteAttempt | undefined;
  /** The engine stops because of this call, so the caller should find it stopped. */
  stopsEngine = false;
  /** Why the present attempt, or the next if there is none, is to end. The call itself may go on. */
  #breaking: Ending | undefined;
  /** The supervisor's pending order, while it is handling this call. */
  #order: Promise<Order> | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #deaths = 0;
  #barren = { restarts: 0, replies: 0 };
  /** The last attempt may have left a round open. */
  #unfinished = false;
  readonly #interrupted = deferred<undefined>();

  constructor(private readonly call: RecoveredCall) {}

  async run(progress: Progress): Promise<Ending> {
    this.#unfinished = progress.steps.length > 0;
    const ending = await this.#supervised(progress);
    if (this.#unfinished && !ending.waitsFor && ending.error?.code !== 'host_lost') await this.#closeRound(ending);
    return ending;
  }

  async #supervised(first: Progress): Promise<Ending> {
    const { call } = this;
    for (let progress = first; ; ) {
      const running = this.#onAnyHost(progress);
      this.#running = running;
      const ending = await running;
      this.#breaking = undefined;
      if (call.task.ending) return call.task.ending;

      const halted = this.#order && ending.status === 'cancelled' && ending.waitsFor;
      if (!halted) {
        const { parent } = call.node;
        const failed = ending.status === 'failed' || ending.status === 'step_timeout';
        if (!failed || !parent || call.settings.restart === 'never') return ending;
        parent.supervisor ??= new Supervisor(parent);
        this.#order = parent.supervisor.failed(call.node, this.#isCurable(ending) && !this.#isBarren(parent));
      }
      if (halted || this.#isCurable(ending))
        call.node.note('updateNode', { id: call.node.id, activity: { state: 'reasoning', waitingFor: 'restart' } });
      const order = await Promise.race([this.#order, this.#interrupted.promise]);
      this.#order = undefined;
      if (call.task.ending) return call.task.ending;
      if (order !== 'restart') return this.#giveUp(ending, order === 'escalate');
      progress = await this.#restart(halted ? 'a sibling failed' : (ending.reason ?? ending.status));
    }
  }

  /** The call has been ended for good. */
  interrupt(ending: Ending): void {
    this.attempt?.interrupt(ending);
    this.#interrupted.resolve(undefined);
  }

  /** Ends the attempt in progress, and leaves the rest to the supervisor. */
  break(ending: Ending): void {
    this.#breaking ??= ending;
    this.attempt?.interrupt(ending);
  }

  /** Holds the call for a restart with its siblings. Resolves once nothing of it is running on a host. */
  halt(order: Promise<Order>): Promise<unknown> {
    if (!this.#order) this.break(HALTED);
    this.#order = order;
    return this.#running;
  }

  async #onAnyHost(first: Progress): Promise<Ending> {
    const { call } = this;
    const { node } = call;
    let ward: Host | undefined;
    for (let progress = first; ; ) {
      const host = await Promise.race([node.place(ward), this.#interrupted.promise]);
      const early = this.#reasonToEnd();
      if (early) return early;
      ward = undefined;
      if (!host) continue;
      const ending = await this.#attemptOn(host, planFor(call, progress));
      if (ending && !ending.handedOff) return ending;

      progress = { ...(await this.#catchUp()), handedOff: ending?.handedOff };
      if (ending) continue;
      const late = this.#reasonToEnd();
      if (late) return late;
      if (++this.#deaths > SUSPECT_DEATHS && host.busy === 1) {
        const message = `The engine's host thread died ${this.#deaths} times, the last time with no other engine on it: ${host.death}`;
        return failure({ name: 'RookeryError', code: 'host_lost', message });
      }
      if (this.#deaths >= SUSPECT_DEATHS) ward = node.services.hosts.ward(host);
      this.#announce(`its host was lost: ${host.death}`);
    }
  }

  #reasonToEnd(): Ending | undefined {
    const { narrator, task } = this.call;
    const { ending, draining } = task;
    return ending ?? this.#breaking ?? (narrator.midReply ? UNSAID : draining ? SUSPENDED : undefined);
  }

  /** Returns `undefined` if the host died, after the steps that it left in flight have been settled in the ledger. */
  async #attemptOn(host: Host, plan: CallPlan): Promise<Ending | undefined> {
    const { node } = this.call;
    this.attempt = new RemoteAttempt(this.call, host);
    const ending = await this.attempt.run(plan);
    this.attempt = undefined;
    this.#unfinished = !ending || Boolean(ending.waitsFor);
    if (ending) return ending;
    await host.gone;
    node.enter('idle');
    await node.write('abandon', { nodeId: node.id });
    return undefined;
  }

  /** Only a host can put a round in the conversation, and without it the model would not know what its tools had done. */
  async #closeRound(ending: Ending): Promise<void> {
    const { call } = this;
    call.interrupt(ending);
    const progress = await this.#catchUp();
    if (!lastReply(progress.steps)?.toolCalls) return;
    const closed = await this.#attemptOn(await call.node.place(), { ...planFor(call, progress), ending });
    if (!closed) await this.#catchUp();
  }

  async #catchUp(): Promise<Progress> {
    const progress = await this.call.record.read();
    this.call.narrator.catchUp(progress.steps);
    await this.call.followHandoffs();
    return progress;
  }

  async #restart(reason: string): Promise<Progress> {
    const { node, task, tools, log, delegations, settings } = this.call;
    if (settings.restartFrom === 'start') {
      tools.abort(CANCELLED);
      await delegations.stop(CANCELLED);
      const steers = log.steps.filter(({ kind, label }) => kind === 'input' && label === 'steer');
      const resent = steers.map(({ message }) => node.write('send', { nodeId: node.id, text: message?.content ?? '' }));
      await Promise.all([node.write('rewind', task.key), ...resent]);
      log.replace([]);
    }
    // A new halt, or an escalation from below, may have come during the backoff.
    if (this.#breaking === HALTED && !this.#order) this.#breaking = undefined;
    if (!this.call.task.ending && this.#breaking?.status !== 'failed') tools.reopen();
    this.#announce(reason);
    return this.#catchUp();
  }

  #announce(reason: string): void {
    const { call } = this;
    call.attempt++;
    call.node.services.logger.info({ engineId: call.node.id, reason }, 'An engine restarted');
    call.emit({ type: 'engine_restarted', reason });
  }

  #isCurable({ status, error }: Ending): boolean {
    const { narrator, settings } = this.call;
    if (narrator.midReply || (narrator.delivered && settings.restartFrom === 'start')) return false;
    const code = error?.code ?? status;
    return isRetryable(code) || ['step_timeout', 'adapter_error', 'child_failed', 'internal'].includes(code);
  }

  /** Counts this failure, and says whether too many have now come with no reply between them. */
  #isBarren(parent: EngineNode): boolean {
    const replies = this.call.settings.restartFrom === 'start' ? 0 : this.call.log.steps.filter(isReply).length;
    this.#barren = { replies, restarts: replies > this.#barren.replies ? 1 : this.#barren.restarts + 1 };
    return this.#barren.restarts > Math.max(MAX_BARREN_RESTARTS, parent.settings.supervision.maxRestarts);
  }

  #giveUp(last: Ending, escalate: boolean): Ending {
    const { call } = this;
    const { node } = call;
    const curable = this.#isCurable(last);
    if (!curable && !escalate) return last;
    const cause = last.error ?? { name: 'RookeryError', code: last.status, message: last.reason ?? last.status };
    const message = `${node.id} has run out of restarts: ${cause.message}`;
    const ending = curable ? failure({ name: 'RookeryError', code: 'restarts_exhausted', message, cause }) : last;
    call.interrupt(ending);
    this.stopsEngine = true;
    if (escalate) node.parent?.escalate(node, cause);
    else void node.stop('its restarts ran out');
    return ending;
  }
}
