import type { Order } from '../../../machines/supervisor.js';
import type { Review } from '../../code/review.js';
import type { CodeSession } from '../../code/session.js';
import { settlesWithin } from '../../core/async.js';
import type { ChildOptions, Engine, Gate } from '../../core/engine.js';
import { closedError, type ErrorInfo, RookeryError } from '../../core/errors.js';
import type { EngineState, EventBody } from '../../core/events.js';
import { parentIdOf, runIdOf } from '../../core/ids.js';
import { CANCELLED, type Ending, failure } from '../../core/result.js';
import type { NodeRow, Operations } from '../../ledger/protocol.js';
import { Audience } from '../../task/audience.js';
import type { Copy } from '../../workspace/snapshots/copy.js';
import type { CallRequest } from '../call/requests.js';
import type { Host } from '../hosts/host.js';
import type { Settings } from '../options/settings.js';
import type { Services } from '../services.js';
import type { LiveCall, Origin, Tree } from './types.js';
import { Unfinished } from './unfinished.js';

/** A runtime's engines. Calls start children and children run calls, so both go through here to keep imports one-way. */
export interface Forest extends Services {
  /** The engines that have not stopped, by id. */
  nodes: Map<string, EngineNode>;
  spawnChild(parent: Spawned, options: ChildOptions, origin?: Origin): Promise<Spawned>;
  /** The one way to start a task on an engine. */
  startCall(engine: Spawned, request: CallRequest): LiveCall;
}

/** An engine with the options of one `spawn`. Callers that spawn the same id share the node, but not each other's tools. */
export interface Spawned {
  readonly node: EngineNode;
  readonly handle: Engine;
  readonly parent: Spawned | undefined;
  /** The parent's latest `spawn` at the time of this one, which may have been another caller's. */
  readonly parentsLatest: Spawned | undefined;
  /** As they were given, to recognise a repeat. */
  readonly options: ChildOptions;
  settings: Settings;
  /** The sandbox and workspace, in code mode. */
  code?: Pick<CodeSession, 'execute'>;
  /** The copy that it works in: its own, or that of an engine above. */
  copy?: Copy;
  /** The gates of the agents that its conversation has been handed to. */
  handedGates?: Gate[];
  /** The review that must pass before a turn ends. */
  review?: Review;
}

/** Root first. A gate that an ancestor has been given since covers the children that it already had. */
export function gatesOver({ parent, parentsLatest, settings, handedGates = [] }: Spawned): Gate[] {
  const gates = parent ? gatesOver(parent) : [];
  const later = parent?.node.latest === parentsLatest ? undefined : parent?.node.settings.gate;
  if (later && !gates.includes(later)) gates.push(later);
  if (settings.gate) gates.push(settings.gate);
  for (const gate of handedGates) if (!gates.includes(gate)) gates.push(gate);
  return gates;
}

/** How long engines that have been told to end are waited for. */
export const STOP_DEADLINE_MS = 5_000;

/** One host may die as it starts. When this many do in a row, threads cannot run here. */
const HOST_STARTS = 3;

/** An engine as the main thread knows it: its place in the tree, its calls, and its life. All of this outlives a host. */
export class EngineNode {
  readonly runId: string;
  readonly parentId: string | null;
  readonly children = new Set<EngineNode>();
  readonly audience: Audience;
  /** The call in progress, then those that wait their turn. */
  readonly calls = new Set<LiveCall>();
  /** How many children of each purpose have been named. */
  ordinals: Map<string, number> | undefined;
  /** These are set by the time `spawn` resolves. `ref` is the number of its row in the ledger. */
  ref!: number;
  tree!: Tree;
  ready!: Promise<unknown>;
  latest!: Spawned;

  /** The named agent, if this is the root of a conversation. */
  agent: string | undefined;
  state: EngineState = 'idle';
  host: Host | undefined;
  threadId = 0;
  /** Made at a child's first failure. */
  supervisor: { failed(child: EngineNode, curable: boolean): Promise<Order>; stop(): void } | undefined;
  restarts: NodeRow['restarts'] = {};
  /** The log that this engine writes to, and whether others write to it too. */
  conversation: string;
  shared = false;
  /** The parent's call for which this engine was started. */
  origin: LiveCall | undefined;
  originStep = 0;
  /** The model of the `origin` call started this engine by delegation. */
  delegated = false;
  /** The `origin` call does not wait for this engine. */
  background = false;
  /** How many delegations lie between the root and this engine. */
  delegationDepth = 0;
  /** One of its children has had its own copy of the workspace. */
  hasIsolated = false;
  readonly unfinished = new Unfinished();
  /** The latest steering message, until it is in the ledger. */
  sending: Promise<unknown> | undefined;
  stopping: Promise<void> | undefined;

  constructor(
    readonly id: string,
    readonly parent: EngineNode | undefined,
    readonly services: Forest,
    above = parent?.audience,
  ) {
    this.runId = runIdOf(id);
    this.parentId = parentIdOf(id);
    this.conversation = id;
    this.audience = new Audience(id, services.logger, above);
  }

  /** From the latest `spawn`. A call has its own. */
  get settings(): Settings {
    return this.latest.settings;
  }

  get current(): LiveCall | undefined {
    return this.calls.values().next().value;
  }

  /** Writes to the ledger as this engine's owner. */
  write<K extends keyof Operations>(
    operation: K,
    args: Parameters<Operations[K]>[0],
  ): Promise<ReturnType<Operations[K]>> {
    return this.services.ledger.call(operation, args as never, this.tree.lease.fence) as never;
  }

  /** A write that nothing waits for. Should it fail, so will the next one that matters. */
  note<K extends keyof Operations>(operation: K, args: Parameters<Operations[K]>[0]): void {
    this.write(operation, args).catch((err) =>
      this.services.logger.debug({ err }, `The ledger write ${operation} failed`),
    );
  }

  /** Delivers an event to this engine's audience and each ancestor's. */
  emit(body: EventBody, call = this.current): void {
    const event = this.audience.stamp(body, call?.attempt);
    call?.trace?.hear(event);
    (call ?? this.serving)?.hear(event);
    this.audience.deliver(event);
  }

  /** The call above that this engine works for now: the one that started it, or else the one in progress there. */
  get serving(): LiveCall | undefined {
    return this.origin ?? this.parent?.current ?? this.parent?.serving;
  }

  enter(state: EngineState): void {
    const from = this.state;
    if (state === from || from === 'stopped') return;
    this.state = state;
    this.emit({ type: 'state_changed', from, to: state });
  }

  /** `forTool` is work that a running tool needs, which a drain allows. */
  refuseIfStopped(forTool = Boolean(this.origin)): void {
    if (this.services.closing && (this.stopping || !forTool)) throw closedError();
    if (this.stopping) throw new RookeryError('engine_stopped', `The engine ${this.id} has stopped.`);
  }

  /** The engine's host, ready to take calls. `to` moves it to that one. */
  async place(to?: Host, tries = HOST_STARTS): Promise<Host> {
    if (to || !this.host || this.host.death) {
      this.unplace();
      this.host = to ?? this.services.hosts.leastLoaded();
      this.host.load++;
      this.host.prepareFor(this.settings);
    }
    const { host } = this;
    try {
      await host.ready;
    } catch (error) {
      if (tries === 1 || !this.host) throw error;
      return this.place(undefined, tries - 1);
    }
    this.threadId = host.threadId;
    return host;
  }

  unplace(): void {
    if (!this.host) return;
    this.host.link.tell('drop', this.id);
    this.services.hosts.leave(this.host);
    this.host = undefined;
  }

  /** This engine and all below it, parents first. */
  *subtree(): Generator<EngineNode> {
    yield this;
    for (const child of this.children) yield* child.subtree();
  }

  /**
   * Ends every call here and below, queued ones too. Parents are interrupted first, so that none reacts to a child's
   * ending.
   */
  interrupt(ending: Ending): Promise<unknown> {
    const calls = [...this.subtree()].flatMap((node) => [...node.calls]);
    for (const call of calls) call.interrupt(ending);
    return Promise.all(calls.map((call) => call.ended));
  }

  /** Ends all work here and below: what is running, and what is paused or left over from an earlier process. */
  cancel(): Promise<unknown> {
    // If the ledger is failing or the run has been lost, the calls must end all the same.
    const written = !this.stopping && this.write('giveUp', { id: this.id, reason: CANCELLED.reason }).catch(() => {});
    const ended = this.interrupt(CANCELLED);
    // Delegated children that a pause left idle will now never report.
    const held = [...this.subtree()].filter((node) => node !== this && node.calls.size === 0 && node.delegated);
    return Promise.all([written, ended, EngineNode.stopAll(held, "its parent's call was cancelled")]);
  }

  /** Lets the steps in flight finish and begins no others. A child of an inline tool runs on, as part of that tool's step. */
  drain(): Promise<unknown> {
    const calls = [...this.calls];
    for (const call of calls) call.drain();
    const children = [...this.children].filter((child) => !child.origin || child.delegated);
    return Promise.all([...calls.map((call) => call.ended), ...children.map((child) => child.drain())]);
  }

  stop(reason: string, ending?: Ending): Promise<void> {
    return this.stopping ?? EngineNode.stopAll([this], reason, ending);
  }

  /** Interrupts these engines and all below them at once, then winds them down one by one, the last spawned first. */
  static stopAll(
    tops: EngineNode[],
    reason: string,
    ending: Ending = { status: 'cancelled', reason: `The engine was stopped: ${reason}` },
  ): Promise<void> {
    const asked = new Set(tops);
    const deadline = performance.now() + STOP_DEADLINE_MS;
    let turn = Promise.resolve();
    // All are marked as stopping before any is interrupted, since a listener may react by calling an engine again.
    for (const node of tops.flatMap((top) => [...top.subtree()]).reverse()) {
      const { stopping } = node;
      turn = turn.then(
        () => stopping ?? node.#windDown(asked.has(node) ? reason : 'its parent stopped', ending, deadline),
      );
      node.stopping ??= turn;
    }
    for (const top of tops) void top.interrupt(ending);
    return turn;
  }

  /** A child's restarts have run out, and the policy is to fail the parent. */
  escalate(child: EngineNode, cause: ErrorInfo): void {
    const message = `The child ${child.id} failed for good: ${cause.message}`;
    this.supervisor?.stop();
    this.supervisor = undefined;
    if (!this.current) {
      void this.stop(message);
      return;
    }
    this.current.fail(failure({ name: 'RookeryError', code: 'child_failed', message, cause }));
    void EngineNode.stopAll([...this.children], message);
  }

  async #windDown(reason: string, ending: Ending, deadline: number): Promise<void> {
    await this.ready.catch(() => {});
    if (this.calls.size > 0)
      await settlesWithin(
        Promise.all([...this.calls].map((call) => call.ended)),
        Math.max(1, deadline - performance.now()),
      );
    this.supervisor?.stop();
    this.unplace();
    this.enter('stopped');
    this.emit({ type: 'engine_stopped', reason });
    this.services.retiredSeq = Math.max(this.services.retiredSeq, this.audience.seq);
    this.origin = undefined;
    if (this.tree) {
      if (!ending.waitsFor) this.note('updateNode', { id: this.id, stopped: true });
      if (this.id === this.runId) await this.services.stores.release(this.id);
      if (!this.parent) await this.tree.lease.leave();
    }
    this.parent?.children.delete(this);
    this.services.nodes.delete(this.id);
    const flushed = this.audience.close();
    if (!this.parent) await flushed;
  }
}
