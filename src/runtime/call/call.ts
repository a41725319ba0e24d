import type { AsyncResource } from 'node:async_hooks';
import type { Order } from '../../../machines/supervisor.js';
import { type Deferred, deferred, onAbort, settlesWithin } from '../../core/async.js';
import { refuse } from '../../core/check.js';
import { type Customer, customerOf } from '../../core/customer.js';
import type { Gate } from '../../core/engine.js';
import { describeError, RookeryError } from '../../core/errors.js';
import type { EngineEvent, EventBody } from '../../core/events.js';
import { harmless } from '../../core/logger.js';
import { turnInLine } from '../../core/pace.js';
import { CANCELLED, type Ending, failure, isPause, PARKED, type Result, SUSPENDED } from '../../core/result.js';
import type { TaskRow } from '../../ledger/protocol.js';
import { loadAttachments } from '../../models/attachments/load.js';
import { factsOf } from '../../models/backend.js';
import { SINK_GRACE_MS } from '../../task/audience.js';
import { Backlog, Sink } from '../../task/backlog.js';
import type { HookLimits } from '../../task/hooks.js';
import { Task } from '../../task/task.js';
import { sdkFieldsOf } from '../../tools/ai-sdk.js';
import type { CallTrace } from '../../tracing/types.js';
import { gatesOn, settingsAt, trailIn } from '../options/agents.js';
import { dependsOnTask, settingsIn } from '../options/per-task.js';
import { backendsOf, type Settings, toolsOf } from '../options/settings.js';
import { combineStops } from '../options/stop-conditions.js';
import { changeTools } from '../tools/change-tools.js';
import { delegationTools } from '../tools/delegation-tools.js';
import { Delegations } from '../tools/delegations.js';
import { equip } from '../tools/sandbox.js';
import { type BuiltInTool, Toolbox } from '../tools/toolbox.js';
import { transferTools } from '../tools/transfer-tools.js';
import { ownCopy, toolIn } from '../tree/isolation.js';
import { type EngineNode, gatesOver, type Spawned } from '../tree/node.js';
import type { LiveCall } from '../tree/types.js';
import { type CallContext, conversationOf } from './context.js';
import { Narrator } from './narrator.js';
import { CallRecord, type Progress } from './record.js';
import { Recovery } from './recovery.js';
import type { CallRequest } from './requests.js';
import { StepLog } from './step-log.js';
import { keepSystemPrompt } from './system-prompt.js';

const MAX_QUEUED_CALLS = 1_000;

/** The errors from opening a task that are the caller's doing, and so reject. */
const MISUSE = ['task_changed', 'tool_missing'];

/** The customer of the task or the item that an engine, or the nearest above it, was started for. */
function inheritedBy({ origin, parent, tree }: EngineNode): Customer | undefined {
  if (origin) return origin.task.ending ? undefined : origin.customer;
  return parent ? inheritedBy(parent) : tree.payer?.customer;
}

/** One call of a run method, from its place in the engine's queue to its `turn_complete`. */
export class Call implements CallContext {
  readonly node: EngineNode;
  readonly result: Promise<Result>;
  /** Replaced before the task opens if some options are functions of its context, and at each handoff. */
  settings: Settings;
  customer: Customer;
  /** The ancestors' gates and the engine's own. The strictest answer wins. */
  gates: Gate[];
  readonly stops: ReturnType<typeof combineStops>;
  readonly task: Task;
  readonly trace: CallTrace | undefined;
  readonly log = new StepLog();
  readonly record: CallRecord = new CallRecord(this);
  readonly narrator: Narrator = new Narrator(this);
  readonly tools: Toolbox = new Toolbox(this);
  attempt = 1;
  /** Steering mail may have come since the task was read. */
  mailed = false;

  readonly #sink: Sink<EngineEvent> | undefined;
  /** The ancestor's call that this call's events are forwarded to. */
  readonly #serves: LiveCall | undefined;
  /** The parent's call that started this engine, if it was still running when this call was made. */
  readonly #origin: LiveCall | undefined;
  /** The engine as it was before any handoff, and the agents that have had the conversation since. */
  #handed: { engine: Spawned; trail: string[] } | undefined;
  #delegations: Delegations | undefined;
  #delegated: Set<string> | undefined;
  readonly #recovery: Recovery = new Recovery(this);
  /** Set only while the call waits behind another. */
  #queued: Deferred<void> | undefined;
  readonly #ended = deferred();
  /** How the call is to pause, once its background children have done what they can. */
  #pause: Ending | undefined;

  constructor(
    public spawned: Spawned,
    readonly request: CallRequest,
    readonly caller: AsyncResource,
  ) {
    const { node } = spawned;
    this.node = node;
    node.refuseIfStopped();
    if (node.calls.size > MAX_QUEUED_CALLS) {
      throw new RookeryError(
        'queue_full',
        `${MAX_QUEUED_CALLS} calls are already waiting for ${node.id}. Spawn children to work in parallel.`,
      );
    }
    this.settings = spawned.settings;
    this.#origin = node.origin?.task.ending ? undefined : node.origin;
    this.#serves = this.#origin ?? node.parent?.current ?? node.parent?.serving;
    this.customer = customerOf(request, inheritedBy(node));
    this.gates = gatesOver(spawned);
    this.stops = combineStops(this.settings.stopConditions ?? []);
    this.#sink = request.sink && new Sink(request.sink, node.services.logger, 'An event sink', new Backlog(node.id));
    this.task = new Task({ nodeId: node.id, taskId: request.taskId }, node.services.ledger, node.tree.lease.fence);
    this.#gatherTools();
    this.trace = node.services.traceCall?.({
      engine: node,
      models: () => backendsOf(this.settings).map(factsOf),
      request,
      origin: this.#origin && { trace: this.#origin.trace, step: node.originStep },
    });
    node.calls.add(this);
    this.result = this.#live();
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** Made on first use, as are a few other parts of a call, since thousands of calls may wait at once. */
  get delegations(): Delegations {
    this.#delegations ??= new Delegations(this);
    return this.#delegations;
  }

  get delegated(): Set<string> {
    this.#delegated ??= this.#origin?.delegated ?? new Set();
    return this.#delegated;
  }

  get isBlocked(): boolean {
    if (this.task.ending || this.task.draining || this.#delegations?.haveWork) return false;
    return (
      this.#pause !== undefined || (this.#recovery.attempt?.awaited?.every((id) => this.tools.isBlocked(id)) ?? false)
    );
  }

  get hookLimits(): HookLimits {
    return { stepMs: this.settings.timeouts.stepMs, logger: this.node.services.logger };
  }

  get engineSettings(): Settings {
    return this.#handed?.engine.settings ?? this.settings;
  }

  get replying(): number | undefined {
    return this.narrator.replying;
  }

  park(): void {
    this.interrupt(this.#pause ?? PARKED);
  }

  emit(body: EventBody): void {
    this.caller.runInAsyncScope(this.node.emit, this.node, body, this);
  }

  hear(event: EngineEvent): void {
    // A child's events that arrive after this call has returned are not forwarded.
    if (!this.node.calls.has(this)) return;
    this.#sink?.push(event);
    this.#serves?.hear(event);
  }

  adopt(childId: string, named: boolean): Promise<void> {
    return this.record.adopt(childId, named);
  }

  proceed(): void {
    this.#queued?.resolve();
  }

  /** Ancestors' clocks stop too, if their calls are only waiting for this one. */
  countWait(change: 1 | -1, inBackground = false): void {
    if (inBackground) this.delegations.noteWaits({ ofChildren: change });
    else {
      this.task.countWait(change);
      this.#origin?.countWait(change, this.node.background);
    }
    this.node.tree.parking?.look();
  }

  interrupt(ending: Ending): void {
    if (!this.task.end(ending)) return;
    // The host is notified first, so that it already has the ending when the aborted tools' results arrive.
    this.#recovery.interrupt(ending);
    this.tools.abort(ending);
    void this.#delegations?.stop(ending);
    this.proceed();
  }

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
    this.task.drain();
    if (!this.#recovery.attempt) this.interrupt(SUSPENDED);
    this.tell('drain');
    this.tools.dropWaits();
    this.#delegations?.letGo();
  }

  tell(word: 'drain' | 'mail' | 'share'): void {
    if (word === 'mail') this.mailed = true;
    this.#recovery.attempt?.tell(word);
  }

  /** Calls the options that are functions. A task that is continued with no context has the one that it was given before. */
  async #settleOptions(): Promise<void> {
    const { node, task } = this;
    const last =
      this.customer.context === undefined ? await node.services.ledger.call('lastTask', task.key) : undefined;
    if (last?.taskId === task.key.taskId) this.recall(last);
    await this.#become(this.spawned, this.settings);
  }

  async #become(engine: Spawned, given: Settings): Promise<void> {
    const { context } = this.customer;
    const settings = dependsOnTask(given)
      ? await this.tools.unlessAborted(settingsIn(context, given, this.node.services))
      : given;
    this.spawned = { ...engine, settings };
    if (given.workspaceFor) await equip(this.spawned, settings);
    this.settings = settings;
    this.gates = gatesOver(this.spawned);
    this.tools.byName.clear();
    this.#gatherTools();
  }

  async followHandoffs(): Promise<void> {
    const { engine = this.spawned } = this.#handed ?? {};
    const { node, request } = this;
    if (!engine.settings.handoffs) return;
    const latest = await node.services.ledger.call('handoff', { nodeId: node.id, conversation: conversationOf(this) });
    const trail = latest?.trail ?? trailIn(engine.settings, request.history ?? []);
    if (trail.join() === (this.#handed?.trail.join() ?? '')) return;
    this.#handed = { engine, trail };
    await this.#become(
      { ...engine, handedGates: gatesOn(engine.settings, trail) },
      settingsAt(engine.settings, trail.at(-1) ?? ''),
    );
    keepSystemPrompt(this);
  }

  recall({ meta }: TaskRow): void {
    const { context, accounts } = (meta ?? {}) as Customer;
    this.customer = { context: this.customer.context ?? context, accounts: this.customer.accounts ?? accounts };
  }

  #gatherTools(): void {
    const { tools, settings, spawned } = this;
    if (this.request.toolsEnabled === false) return;
    for (const [name, tool] of toolsOf(settings)) tools.byName.set(name, toolIn(spawned.copy, tool));
    const remote =
      this.node.tree.standIn?.hasModels &&
      [...tools.byName.values()].find((tool) => sdkFieldsOf(tool)?.isProviderExecuted);
    if (remote)
      refuse(
        `The provider would run ${remote.name} itself, and a replay runs no tool. Leave that tool out, or use recorded models.`,
      );
    const builtIns: BuiltInTool[] = [...delegationTools(settings.subAgents), ...changeTools(spawned, settings)];
    if (settings.handoffs) builtIns.push(...transferTools(settings, this.engineSettings, this.#handed?.trail ?? []));
    const { code } = spawned;
    if (code) {
      tools.code = code;
      builtIns.push({
        name: 'execute',
        description: '',
        perform: async (args, { signal }) => ({ outcome: await code.execute(args, signal) }),
      });
    }
    for (const tool of builtIns) {
      if (tools.byName.has(tool.name))
        refuse(`tools has a tool named ${tool.name}, which is the name of a built-in tool. Rename yours.`);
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
      if (node.current !== this && !this.task.ending) {
        this.#queued = deferred();
        await this.#queued.promise;
      }
      const turn = turnInLine();
      if (turn) await turn;
      this.trace?.begin();
      result = await this.#run();
      // A delegated child's changes are read for its report.
      const copy = node.delegated || node.stopping ? undefined : ownCopy(this.spawned);
      if (copy) {
        await harmless(node.services.logger, "Reading a copy's changes", async () => {
          result.changes = await copy.changes();
        });
      }
      if (this.task.ending?.waitsFor !== 'outside')
        this.emit({ type: 'turn_complete', taskId: request.taskId, result });
    } finally {
      unwatch?.();
      this.trace?.end();
      this.task.end(CANCELLED);
      node.calls.delete(this);
      node.current?.proceed();
      this.#ended.resolve();
      node.tree.parking?.look();
    }
    if (this.#recovery.stopsEngine) await node.stopping;
    const behind = [this.#sink?.idle(), this.narrator.idle()];
    if (behind.some(Boolean)) await settlesWithin(Promise.all(behind), SINK_GRACE_MS);
    if (onCompletion) await harmless(node.services.logger, 'onCompletion', () => onCompletion(result as never));
    return result;
  }

  async #run(): Promise<Result> {
    const { node, request, task, record, narrator } = this;
    if (request.images?.length || request.files?.length) {
      // Taken out of the request, so that resuming it does not read them again.
      const sources = { images: request.images?.splice(0), files: request.files?.splice(0) };
      request.prompt = { ...request.prompt, ...(await loadAttachments(sources)) };
    }
    if (this.task.ending) return record.close(this.task.ending);

    let ending: Ending;
    try {
      if (dependsOnTask(this.settings)) await this.#settleOptions();
      ending = await this.#work(await record.open());
      if (ending.status === 'completed') ending = await record.judge();
    } catch (error) {
      const info = describeError(error);
      if (MISUSE.includes(info.code ?? '')) throw error;
      ending = this.task.ending ?? failure(info);
    }
    // A call that pauses lets its background children finish first. Any other ending stops them, since no one would
    // read their reports.
    if (ending.waitsFor && ending.status !== 'failed') {
      this.#pause = ending;
      node.tree.parking?.look();
      await this.#delegations?.settled();
    }
    this.interrupt(ending);
    ending = this.task.ending ?? ending;
    await this.#delegations?.stop(ending);

    node.enter('idle');
    if (node.host && node.services.hosts.isWard(node.host)) node.unplace();
    const result = await record.close(ending);
    if (task.started) node.unfinished.record(request, result.status, ending.waitsFor !== undefined);
    if (isPause(result.status)) node.tree.payer?.paused(ending);
    if (!narrator.delivered && result.status === 'completed' && result.text) narrator.read(result.text);
    return result;
  }

  async #work(progress: Progress): Promise<Ending> {
    const { request, record } = this;
    const { taskId, taskName } = request;
    if (request.enableEvents !== false) this.emit({ type: 'task_started', taskId, ...(taskName && { taskName }) });
    if (record.stored) return record.stored;
    if (record.hadSubAgents) await this.delegations.revive();
    return this.#recovery.run(progress);
  }
}
