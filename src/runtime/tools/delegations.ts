import { deferred } from '../../core/async.js';
import { suggest } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';
import { type Ending, isPause, PARKED, SUSPENDED } from '../../core/result.js';
import { UNFINISHED } from '../../ledger/rows.js';
import { timerAt } from '../../task/waits.js';
import type { CallContext } from '../call/context.js';
import { type CallRequest, requestFor } from '../call/requests.js';
import { childIdFor } from '../tree/names.js';
import { EngineNode, type Spawned } from '../tree/node.js';
import type { Delegation } from '../tree/types.js';

/** A delegated child has one task. */
export const DELEGATED_TASK = 'delegated';

/** Resolves when the child has reported: with nothing, with the ending that suspended it, or with why it never ran. */
type Running = Promise<{ held?: Ending; refused?: string }>;

/** The children that the model has started during one call. None outlives it, unless it is only paused. */
export class Delegations {
  /** By child id. A background child stays here after it has reported, until the model has had the report. */
  readonly running = new Map<string, Running>();
  readonly #live = new Set<EngineNode>();
  /** The children that have not yet reported. */
  readonly #unreported = new Set<string>();
  /** Of those, the ones that an earlier process parked, and that stay so. Each maps to a function that wakes it. */
  readonly #parked = new Map<string, () => void>();
  #waits = { ofChildren: 0, forChildren: 0 };
  /** Children that are still being spawned see this change, and go no further. */
  #stopped: { ending?: Ending } = {};

  constructor(private readonly call: CallContext) {}

  /** Why the model may not start this child, in words that it can act on. */
  refusal(agent: string, step: number): string | undefined {
    const { node, settings } = this.call;
    const { maxDepth, maxDelegations } = node.services.limits;
    const names = Object.keys(settings.subAgents ?? {});
    if (!names.includes(agent)) return `There is no agent named ${agent.slice(0, 80)}. ${suggest(agent, names)}`;
    if (this.call.delegated.has(childIdFor(node.id, agent, { step }))) return undefined;
    if (node.delegationDepth >= maxDepth)
      return `Not started: delegation may go only ${maxDepth} levels deep, and you are at that depth. Do the task yourself.`;
    if (this.call.delegated.size >= maxDelegations)
      return `Not started: this task has reached its limit of ${maxDelegations} agents. Do the task yourself.`;
    return undefined;
  }

  /** Starts the child of this step, or takes it up again. `spawned` resolves once the ledger knows of it. */
  start(delegation: Delegation, task: string): { id: string; spawned: Promise<unknown>; running: Running } {
    const { call } = this;
    const { node } = call;
    const { agent, step } = delegation;
    const id = childIdFor(node.id, agent, { step });
    const known = this.running.get(id);
    if (known) return { id, spawned: Promise.resolve(), running: known };

    const { description: _, output, ...options } = call.settings.subAgents?.[agent] ?? {};
    const stopped = this.#stopped;
    const mayBeParked = node.tree.parking && call.delegated.has(id);
    call.delegated.add(id);
    const spawn = () =>
      node.services.spawnChild(call.spawned, { purpose: agent, ...options }, { call, step, delegation });
    const request = () => requestFor(task, { taskId: DELEGATED_TASK, taskName: agent, output, automatic: true });
    const spawned = mayBeParked
      ? this.#whileParked(id, delegation, stopped).then(() => (this.#outcomeIfStopped(stopped) ? undefined : spawn()))
      : spawn();
    this.#unreported.add(id);
    const running: Running = spawned
      .then((child) => (child ? this.#run(child, request(), stopped) : (this.#outcomeIfStopped(stopped) ?? {})))
      .catch((error) => ({ refused: messageOf(error) }))
      .finally(() => {
        this.#unreported.delete(id);
        node.tree.parking?.look();
      });
    this.running.set(id, running);
    return { id, spawned: mayBeParked ? Promise.resolve() : spawned, running };
  }

  /** Whether the child has yet to report, and cannot go on until a wait ends. */
  isBlocked(id: string): boolean {
    return (
      this.#parked.has(id) ||
      (this.#unreported.has(id) && Boolean(this.call.node.services.nodes.get(id)?.current?.isBlocked))
    );
  }

  isUnreported(id: string): boolean {
    return this.#unreported.has(id);
  }

  get haveWork(): boolean {
    return [...this.#unreported].some((id) => !this.isBlocked(id));
  }

  /** Wakes all parked children, or just this one. */
  letGo(id?: string): void {
    for (const [each, rouse] of [...this.#parked]) if (each === (id ?? each)) rouse();
  }

  /** Resolves once the child has something to do, or this call is ending. Till then it costs no engine. */
  async #whileParked(id: string, { task }: Delegation, stopped: { ending?: Ending }): Promise<void> {
    const { call } = this;
    const { parking } = call.node.tree;
    const roused = deferred();
    let isRoused = false;
    const rouse = () => {
      isRoused = true;
      if (this.#parked.delete(id)) call.countWait(-1, task !== undefined);
      parking?.children.delete(id);
      roused.resolve();
    };
    // Registered first, since a signal may arrive while the ledger is being read.
    parking?.children.set(id, rouse);
    const parked = await call.node.services.ledger.call('parked', { id });
    if (!parked || isRoused || this.#outcomeIfStopped(stopped)) return rouse();
    this.#parked.set(id, rouse);
    call.countWait(1, task !== undefined);
    // The ledger's timers wake only a tree that no process is running, so this process sets its own.
    const timer = parked.dueAt === undefined ? undefined : timerAt(parked.dueAt, rouse);
    await roused.promise;
    clearTimeout(timer);
  }

  /** The outcome for a child that was about to start, if its parent's call has ended or is draining. */
  #outcomeIfStopped({ ending }: { ending?: Ending }): Awaited<Running> | undefined {
    const { draining } = this.call.task;
    if (!ending && !draining) return undefined;
    return ending?.waitsFor === undefined && !draining ? {} : { held: SUSPENDED };
  }

  /** Counts a continued task's children, and brings back those in the background. The others come back with their steps. */
  async revive(): Promise<void> {
    const { node, task } = this.call;
    const { ledger } = node.services;
    const children = await ledger.call('started', { id: node.id, originTask: task.key.taskId });
    const below = await Promise.all(children.map(({ id }) => ledger.call('started', { id })));
    for (const { id, meta } of [...children, ...below.flat()]) if (meta) this.call.delegated.add(id);
    for (const { id, meta } of children) {
      const delegation = meta as Delegation | undefined;
      if (delegation && !this.call.settings.subAgents?.[delegation.agent])
        await node.write('giveUp', { id, reason: `There is no agent named ${delegation.agent} any more.` });
      if (delegation?.task === undefined) continue;
      const status = (await ledger.call('lastTask', { nodeId: id }))?.status ?? 'running';
      if (UNFINISHED.includes(status) && !this.call.task.ending) this.start(delegation, delegation.task);
    }
  }

  /** A background child's wait stops its parent's clock only while the parent is waiting for its children. */
  noteWaits({ ofChildren = 0, forChildren = 0 }): void {
    const blocked = () => this.#waits.ofChildren > 0 && this.#waits.forChildren > 0;
    const was = blocked();
    this.#waits.ofChildren += ofChildren;
    this.#waits.forChildren += forChildren;
    if (blocked() !== was) this.call.countWait(was ? -1 : 1);
  }

  stop(ending: Ending): Promise<unknown> {
    if (this.running.size + this.#live.size === 0) return Promise.resolve();
    this.#stopped.ending = ending;
    this.#stopped = {};
    this.letGo();
    // A pause leaves its children idle, to be resumed with it.
    const children = isPause(ending.status) ? [] : [...this.#live];
    const theirs = ending.waitsFor && (ending === PARKED ? PARKED : SUSPENDED);
    const stopping = EngineNode.stopAll(children, "its parent's call ended", theirs);
    return Promise.all([stopping, this.settled()]);
  }

  settled(): Promise<unknown> {
    return Promise.all(this.running.values());
  }

  async #run(spawned: Spawned, request: CallRequest, stopped: { ending?: Ending }): Running {
    const child = spawned.node;
    if (this.#outcomeIfStopped(stopped)) {
      await child.stop("its parent's call ended", SUSPENDED);
      return this.#outcomeIfStopped(stopped) ?? {};
    }
    this.#live.add(child);
    let held: Ending | undefined;
    try {
      const call = child.services.startCall(spawned, request);
      const { status } = await call.result;
      // A cancel in the ledger outranks a pause.
      if (status === 'cancelled' && isPause(call.task.ending?.status ?? status)) return {};
      // A child that has spent its own budget has finished. One that has spent a shared budget is waiting for more.
      if (call.task.ending?.waitsFor && call.task.ending.status !== 'failed' && call.task.ending.budgetOf !== child.id)
        held = call.task.ending;
      return { held };
    } finally {
      if (!held) {
        this.#live.delete(child);
        await child.stop('it has reported');
      }
    }
  }
}
