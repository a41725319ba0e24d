import type { Order } from '../../machines/supervisor.js';
import { deferred } from '../core/async.js';
import { type Ending, failure } from '../core/result.js';
import { isRetryable } from '../models/errors.js';
import { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { Host } from './host.js';
import { UNSAID } from './narrator.js';
import { CANCELLED } from './node.js';
import { planFor } from './plan.js';
import { Supervisor } from './supervisor.js';
import type { Progress } from './task.js';

/** A call that has lost this many hosts is set apart, and is blamed if it then loses one that it has to itself. */
const SUSPECT_DEATHS = 2;

/** Steps stay open and tools run on, so that a restart finds them as they were. */
const HALTED: Ending = { status: 'cancelled', open: true };

/** Carries a call through as many attempts as it takes: past dead hosts, and past the failures that its supervisor forgives. */
export class Recovery {
  attempt: Attempt | undefined;
  /** Why the present attempt, or the next if there is none, is to end. The call itself may go on. */
  #breaking: Ending | undefined;
  /** What the supervisor will say, once it has this call in hand. */
  #order: Promise<Order> | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #deaths = 0;
  readonly #interrupted = deferred<undefined>();

  constructor(private readonly call: Call) {}

  async run(first: Progress): Promise<Ending> {
    const { call } = this;
    for (let progress = first; ; ) {
      const running = this.#onAnyHost(progress);
      this.#running = running;
      const ending = await running;
      this.#breaking = undefined;
      if (call.ending) return call.ending;

      const halted = this.#order && ending.status === 'cancelled' && ending.open;
      if (!halted) {
        const { parent } = call.node;
        const failed = ending.status === 'failed' || ending.status === 'step_timeout';
        if (!failed || !parent || call.settings.restart === 'never') return ending;
        parent.supervisor ??= new Supervisor(parent);
        this.#order = parent.supervisor.failed(call.node, this.#isCurable(ending));
      }
      const order = await Promise.race([this.#order, this.#interrupted.promise]);
      this.#order = undefined;
      if (call.ending) return call.ending;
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
      const host = await node.place(ward);
      const early = call.ending ?? this.#breaking ?? (call.narrator.midReply ? UNSAID : undefined);
      if (early) return early;
      this.attempt = new Attempt(call, host);
      const ending = await this.attempt.run(planFor(call, progress));
      this.attempt = undefined;
      if (ending) return ending;

      await host.gone;
      node.enter('idle');
      await node.write('abandon', { nodeId: node.id });
      progress = await this.#catchUp();
      if (call.ending ?? this.#breaking) return (call.ending ?? this.#breaking) as Ending;
      if (++this.#deaths > SUSPECT_DEATHS && host.busy === 1) {
        const message = `The engine's host thread died ${this.#deaths} times, the last time with no other engine on it: ${host.death}`;
        return failure({ name: 'RookeryError', code: 'host_lost', message });
      }
      ward = this.#deaths >= SUSPECT_DEATHS ? node.services.hosts.ward(host) : undefined;
      this.#announce(`its host was lost: ${host.death}`);
    }
  }

  async #catchUp(): Promise<Progress> {
    const progress = await this.call.task.read();
    this.call.narrator.catchUp(progress.steps);
    return progress;
  }

  async #restart(reason: string): Promise<Progress> {
    const { node, task, tools, narrator, delegations, settings } = this.call;
    if (settings.restartFrom === 'start') {
      tools.abort(CANCELLED);
      await delegations.stop(CANCELLED);
      await node.write('rewind', task.key);
      narrator.recall([]);
    }
    this.#breaking = this.#order ? HALTED : undefined;
    if (!this.call.ending) tools.reopen();
    this.#announce(reason);
    return this.#catchUp();
  }

  #announce(reason: string): void {
    const { call } = this;
    call.attempt++;
    call.node.services.logger.info({ engineId: call.node.id, reason }, 'An engine restarted');
    call.node.emit({ type: 'engine_restarted', reason }, call);
  }

  #isCurable({ status, error }: Ending): boolean {
    const { narrator, settings } = this.call;
    if (narrator.midReply || (narrator.delivered && settings.restartFrom === 'start')) return false;
    const code = error?.code ?? status;
    return isRetryable(code) || ['step_timeout', 'adapter_error', 'child_failed', 'internal'].includes(code);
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
    call.stopsEngine = true;
    if (escalate) node.parent?.escalate(node, cause);
    else void node.stop('its restarts ran out');
    return ending;
  }
}
