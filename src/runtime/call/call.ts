import type { Order } from '../../../machines/supervisor.js';
import { type Deferred, deferred, onAbort, settlesWithin } from '../../core/async.js';
import { refuse } from '../../core/check.js';
import type { Gate } from '../../core/engine.js';
import { describeError, RookeryError } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import { harmless } from '../../core/logger.js';
import { type Ending, failure, type Result, SUSPENDED } from '../../core/result.js';
import { SINK_GRACE_MS } from '../../task/audience.js';
import { Backlog, Sink } from '../../task/backlog.js';
import type { CallTrace } from '../../tracing/types.js';
import { modelNameOf, type Settings, toolsOf } from '../options/settings.js';
import { combineStops } from '../options/stop-conditions.js';
import { delegationTools } from '../tools/delegation-tools.js';
import { Delegations } from '../tools/delegations.js';
import { type BuiltInTool, Toolbox } from '../tools/toolbox.js';
import { CANCELLED, type EngineNode } from '../tree/node.js';
import { Narrator } from './narrator.js';
import { type Progress, Task } from './record.js';
import { Recovery } from './recovery.js';
import { type CallRequest, withImages } from './requests.js';

const MAX_QUEUED_CALLS = 1_000;

/** The errors from opening a task that are the caller's doing, and so reject. */
const MISUSE = ['task_changed', 'tool_missing'];

/** One call of a run method, from its place in the engine's queue to its `turn_complete`. */
export class Call {
  readonly result: Promise<Result>;
  readonly settings: Settings;
  /** The ancestors' gates and the engine's own. The strictest answer wins. */
  readonly gates: Gate[] = [];
  readonly stops: ReturnType<typeof combineStops>;
  readonly sink: Sink<EngineEvent> | undefined;
  readonly task: Task;
  readonly trace: CallTrace | undefined;
  readonly narrator = new Narrator(this);
  readonly tools = new Toolbox(this);
  attempt = 1;
  /** How the call ends, once that is decided. The first decision stands. */
  ending: Ending | undefined;
  draining = false;
  /** Steering mail may have come since the task was read. */
  mailed = false;
  /** The engine stops because of this call, so the caller should find it stopped. */
  stopsEngine = false;

  /** The parent's call that this one serves. */
  readonly #origin: Call | undefined;
  #delegations: Delegations | undefined;
  readonly #recovery = new Recovery(this);
  /** Set only while the call waits behind another. */
  #turn: Deferred<void> | undefined;
  readonly #ended = deferred();

  constructor(
    readonly node: EngineNode,
    readonly request: CallRequest,
  ) {
    node.refuseIfStopped();
    if (node.calls.size > MAX_QUEUED_CALLS) {
      throw new RookeryError(
        'queue_full',
        `${MAX_QUEUED_CALLS} calls are already waiting for ${node.id}. Spawn children to work in parallel.`,
      );
    }
    this.settings = node.settings;
    this.#origin = node.origin?.working ? node.origin : undefined;
    for (let above: EngineNode | undefined = node; above; above = above.parent) {
      if (above.settings.gate) this.gates.unshift(above.settings.gate);
    }
    this.stops = combineStops(this.settings.stopConditions ?? []);
    this.sink = request.sink && new Sink(request.sink, node.services.logger, 'An event sink', new Backlog());
    this.task = new Task(this);
    if (request.toolsEnabled !== false) this.#gatherTools();
    this.trace = node.services.traceCall?.({
      engine: node,
      modelName: modelNameOf(this.settings),
      request,
      origin: this.#origin && { trace: this.#origin.trace, step: node.originStep },
    });
    node.calls.add(this);
    this.result = this.#live();
  }

  /** Resolves once the call has left the engine's queue, however it went. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** Made on first use, as are a few other parts of a call, since thousands of calls may wait at once. */
  get delegations(): Delegations {
    this.#delegations ??= new Delegations(this, (node, request) => new Call(node, request));
    return this.#delegations;
  }

  get working(): boolean {
    return !this.ending;
  }

  /** Stops or restarts the clock of this call, and of those above that have nothing to do but wait for it. */
  awaitApproval(change: 1 | -1): void {
    this.task.holdClock(change);
    if (this.node.background) this.#origin?.delegations.noteWaits({ approvals: change });
    else this.#origin?.awaitApproval(change);
  }

  /** Ends the call, and what it has running. */
  interrupt(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    // The host hears first, so that it knows what to make of the answers that the tools now give.
    this.#recovery.interrupt(ending);
    this.tools.abort(ending);
    void this.#delegations?.stop(ending);
    this.#turn?.resolve();
  }

  /** Fails the attempt in progress, as if the failure were its own. */
  fail(ending: Ending): void {
    this.#recovery.break(ending);
    this.tools.abort(ending);
  }

  halt(order: Promise<Order>): Promise<unknown> {
    if (this.settings.restart !== 'never') return this.#recovery.halt(order);
    this.interrupt({ status: 'cancelled', reason: "A sibling failed, and this child is set to restart: 'never'." });
    return this.ended;
  }

  drain(): void {
    this.draining = true;
    if (!this.#recovery.attempt) this.interrupt(SUSPENDED);
    this.tell('drain');
    this.tools.dropWaits();
  }

  tell(word: 'drain' | 'mail' | 'share'): void {
    if (word === 'mail') this.mailed = true;
    this.#recovery.attempt?.tell(word);
  }

  #gatherTools(): void {
    const { tools, settings, node } = this;
    for (const [name, tool] of toolsOf(settings)) tools.byName.set(name, tool);
    const builtIns: BuiltInTool[] = [...delegationTools(settings.subAgents)];
    const { code } = node;
    if (code) {
      tools.code = code;
      builtIns.push({
        name: 'execute',
        description: '',
        perform: async (args, { signal }) => ({ outcome: await code.execute(args, signal) }),
      });
    }
    for (const tool of builtIns) {
      if (tools.byName.has(tool.name)) refuse(`tools has a tool named ${tool.name}, which Rookery needs for its own.`);
      tools.byName.set(tool.name, tool);
    }
  }

  async #live(): Promise<Result> {
    const { node, request } = this;
    const { signal, onCompletion } = request;
    const cancel = () => this.interrupt(CANCELLED);
    const unwatch = signal && onAbort(signal, cancel);
    let result: Result;
    try {
      if (node.current !== this && !this.ending) {
        this.#turn = deferred();
        await this.#turn.promise;
      }
      this.trace?.begin();
      result = await this.#run();
      node.emit({ type: 'turn_complete', taskId: request.taskId, result }, this);
    } finally {
      unwatch?.();
      this.trace?.end();
      this.ending ??= CANCELLED;
      node.calls.delete(this);
      const next = node.current;
      if (next) next.#turn?.resolve();
      this.#ended.resolve();
    }
    if (this.stopsEngine) await node.stopping;
    const behind = [this.sink?.idle(), this.narrator.idle()];
    if (behind.some(Boolean)) await settlesWithin(Promise.all(behind), SINK_GRACE_MS);
    if (onCompletion) await harmless(node.services.logger, 'onCompletion', () => onCompletion(result as never));
    return result;
  }

  async #run(): Promise<Result> {
    const { node, request, task, narrator } = this;
    if (request.images?.length) request.prompt = await withImages(request.prompt, request.images.splice(0));
    if (this.ending) return task.close(this.ending);

    let ending: Ending;
    try {
      ending = await this.#work(await task.open());
      if (ending.status === 'completed') ending = await task.judge();
    } catch (error) {
      const info = describeError(error);
      if (MISUSE.includes(info.code ?? '')) throw error;
      ending = this.ending ?? failure(info);
    }
    // Open steps wait for background children, who may yet finish. Otherwise no one is left to hear from them.
    if (ending.open && ending.status !== 'failed') await this.#delegations?.settled();
    this.interrupt(ending);
    ending = this.ending ?? ending;
    await this.#delegations?.stop(ending);
    // Should the ledger be failing, closing the task will say so.
    if (task.known && task.clock && !ending.open) await this.delegations.giveUp().catch(() => {});

    node.enter('idle');
    if (node.host && node.services.hosts.isWard(node.host)) node.unplace();
    const result = await task.close(ending);
    if (task.clock) node.unfinished.record(request, result.status, ending.open);
    if (!narrator.delivered && result.status === 'completed' && result.text) narrator.read(result.text);
    return result;
  }

  async #work(progress: Progress): Promise<Ending> {
    const { node, request, task } = this;
    const { taskId, taskName } = request;
    if (request.enableEvents !== false)
      node.emit({ type: 'task_started', taskId, ...(taskName && { taskName }) }, this);
    if (task.known?.status === 'completed') return { status: 'completed' };
    if (task.known && this.settings.subAgents) await this.delegations.revive();
    return this.#recovery.run(progress);
  }
}
