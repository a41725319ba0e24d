import type { CodeSession } from '../../code/session.js';
import { abortable } from '../../core/async.js';
import { suggest } from '../../core/check.js';
import type { Tool, ToolDescription } from '../../core/engine.js';
import type { ToolCall } from '../../core/messages.js';
import { type Ending, SUSPENDED } from '../../core/result.js';
import { argumentsOf, type ShownArguments, type Step, type ToolOutcome, UNKNOWN_OUTCOME } from '../../core/steps.js';
import { slotOf } from '../../core/waits.js';
import type { StoredWait } from '../../ledger/waits.js';
import type { Clearance, ToolAnswer } from '../../threads/protocol.js';
import { outcomeOfAnswer } from '../../tools/ai-sdk.js';
import { refuseChanged, Unchecked } from '../../tools/arguments.js';
import { errorOutcome } from '../../tools/outcome.js';
import { approvalSlot, type ClearedCall, clear, withEdit } from './clearance.js';
import type { Delegations } from './delegations.js';
import { type Resolved, resolveArguments } from './resolve.js';
import { runUserTool, type StepId, waitIdFor } from './user-tool.js';
import { outcomeOfWait, outcomeWithoutTool, waitIn, withdraw } from './waiting.js';

export interface ActingCall extends ClearedCall {
  delegations: Delegations;
  narrator: { toolStarted(callId: string, name: string, args: unknown): void };
}

/** A built-in tool. The step timeout does not apply to it, and it may answer with an ending. */
export interface BuiltInTool<Args = never> extends ToolDescription {
  perform(
    args: Args,
    context: { call: ActingCall; step: number; callId: string; signal: AbortSignal },
  ): Promise<ToolAnswer>;
}

const NOT_RUN: ToolOutcome = { failure: 'cancelled', content: 'Not run: the call was cancelled.' };

const UNANSWERED: ToolOutcome = { failure: 'cancelled', content: 'The call was cancelled while it was waiting.' };

/** A tool that kills its process would otherwise do so at every restart. */
const MAX_CRASHES = 3;

const GIVEN_UP: ToolOutcome = {
  failure: 'unknown',
  content: `The process died during this call ${MAX_CRASHES} times, so it was given up and its outcome is unknown. Do not repeat it.`,
};

/** An already aborted controller that all calls share, so that ending a call with no waits allocates none. */
const DROPPED = new AbortController();
DROPPED.abort();

function shownArguments(step: StepId, toolCall: ToolCall) {
  const { json } = step.data?.allowed ?? {};
  return json ? JSON.parse(json) : argumentsOf(toolCall);
}

/** A call's tools, and the tool calls in flight. They run here, so they outlive a host, which finds them again by step. */
export class Toolbox {
  readonly byName = new Map<string, Tool | BuiltInTool>();
  code: Pick<CodeSession, 'execute'> | undefined;
  /** Steps up to this one were begun before this call, so nothing here knows whether they ran. */
  inherited = 0;

  #runs: Map<number, Promise<ToolAnswer>> | undefined;
  #clearances: Map<string, Promise<Clearance>> | undefined;
  /** The arguments of the calls that have been cleared, by call id. */
  #allowed: Map<string, Resolved> | undefined;
  #running: Set<AbortController> | undefined;
  #waits: AbortController | undefined;
  #aborted: Ending | undefined;
  #givenUp: number[] | undefined;
  #foreseen: Map<number, Promise<StoredWait | undefined>> | undefined;
  #blocked: Map<string, () => boolean> | undefined;

  constructor(private readonly call: ActingCall) {}

  get blocked(): Map<string, () => boolean> {
    this.#blocked ??= new Map();
    return this.#blocked;
  }

  isBlocked(callId: string): boolean {
    return this.#blocked?.get(callId)?.() ?? false;
  }

  /** Counts the death of the task's last process against each of the user's tools that would now run again. */
  async countCrash(steps: Step[]): Promise<void> {
    const { node, task } = this.call;
    for (const { data, ...begun } of steps) {
      const tool = begun.kind === 'tool' && begun.status === 'begun' ? this.byName.get(begun.label) : undefined;
      if (tool?.replay !== 'safe' || 'perform' in tool) continue;
      const crashes = (data?.crashes ?? 0) + 1;
      if (crashes >= MAX_CRASHES) this.#givenUp = [...(this.#givenUp ?? []), begun.n];
      await node.write('begin', { ...task.key, step: { ...begun, data: { ...data, crashes } } });
    }
  }

  /** Prefetches the waits of unfinished tool calls while the host gets ready, since one of them has most likely ended. */
  lookAhead(steps: Step[]): void {
    const { node } = this.call;
    for (const { kind, status, n } of steps) {
      if (kind !== 'tool' || status !== 'begun') continue;
      const found = node.services.ledger.call('findWait', { slot: slotOf(node.id, n) }).catch(() => undefined);
      this.#foreseen = (this.#foreseen ?? new Map()).set(n, found);
    }
  }

  /** Runs `work` under a signal that aborts when the tools are told to stop. */
  async underSignal<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = this.#track(new AbortController());
    try {
      return await work(controller.signal);
    } finally {
      this.#running?.delete(controller);
    }
  }

  /** Waits for the user's code, but rejects as soon as the tools are told to stop. */
  unlessAborted<T>(work: Promise<T>): Promise<T> {
    return this.underSignal((signal) => abortable(work, signal));
  }

  /** Stops all that is running or waiting, and refuses more until `reopen`. */
  abort(ending: Ending): void {
    this.#aborted ??= ending;
    this.dropWaits();
    for (const controller of this.#running ?? []) controller.abort();
    this.#running = undefined;
  }

  reopen(): void {
    if (!this.#aborted) return;
    this.#aborted = undefined;
    this.#waits = undefined;
    this.#clearances = undefined;
  }

  /** Gives up waiting for gates, approvals and answers. The waits stay open in the ledger. */
  dropWaits(): void {
    this.#waits?.abort();
    this.#waits = DROPPED;
  }

  /** The step is in the ledger, so no host will ask for it again. */
  forget(step: number, callId: string): void {
    this.#runs?.delete(step);
    this.#clearances?.delete(callId);
    this.#allowed?.delete(callId);
  }

  clear(reply: number, toolCall: ToolCall): Promise<Clearance> {
    this.#clearances ??= new Map();
    const clearance = this.#clearances.get(toolCall.id) ?? this.#clear(reply, toolCall);
    this.#clearances.set(toolCall.id, clearance);
    return clearance;
  }

  run(step: StepId, toolCall: ToolCall): Promise<ToolAnswer> {
    this.#runs ??= new Map();
    const run =
      this.#runs.get(step.n) ??
      this.call.trace?.inTool(step.n, toolCall, () => this.#run(step, toolCall)) ??
      this.#run(step, toolCall);
    this.#runs.set(step.n, run);
    return run;
  }

  #unknown({ name }: ToolCall): ToolOutcome {
    const content = `There is no tool named ${name.slice(0, 80)}. ${suggest(name, [...this.byName.keys()])}`;
    return { failure: 'unknown_tool', content };
  }

  /** Runs `work` under the signal that `dropWaits` aborts. If it does, a call that has ended gets `cancelled`. */
  async #waiting<T>(
    slot: string,
    cancelled: ToolOutcome,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T | ToolAnswer> {
    this.#waits ??= new AbortController();
    const { signal } = this.#waits;
    try {
      return await work(signal);
    } catch (error) {
      if (!signal.aborted) throw error;
      if (!this.#aborted || this.#aborted.waitsFor) return { ending: SUSPENDED };
      await withdraw(this.call, slot);
      return { outcome: cancelled };
    }
  }

  #clear(reply: number, toolCall: ToolCall): Promise<Clearance> {
    const { call } = this;
    const slot = approvalSlot(call, reply, toolCall);
    return this.#waiting(slot, NOT_RUN, async (signal): Promise<Clearance> => {
      const before = reply > this.inherited ? undefined : await call.node.services.ledger.call('findWait', { slot });
      const tool = this.byName.get(toolCall.name);
      const checked = tool ? await clear(call, { tool, toolCall, slot, before, signal }) : this.#unknown(toolCall);
      if ('content' in checked) {
        if (before && !before.resolution) await withdraw(call, slot);
        return { outcome: checked };
      }
      this.#allowed = (this.#allowed ?? new Map()).set(toolCall.id, checked);
      return { allowed: checked.shown };
    });
  }

  async #run(step: StepId, toolCall: ToolCall): Promise<ToolAnswer> {
    const { node } = this.call;
    const answer =
      (step.n <= this.inherited && (await this.#inherit(step, toolCall))) || (await this.#runNow(step, toolCall));
    // A message sent while the tool ran must be in the ledger by the time the host builds its next request.
    if (node.sending) await node.sending;
    if (!answer.outcome) return answer;
    const [outcome, edited] = [node.tree.secrets.hideIn(answer.outcome), step.data?.allowed?.edited];
    return { ...answer, outcome: edited ? withEdit(outcome, edited) : outcome };
  }

  /** The answer to a call that was begun in an earlier process. Returns `undefined` if it is to run again. */
  async #inherit(step: StepId, toolCall: ToolCall): Promise<ToolAnswer | undefined> {
    const { call } = this;
    const tool = this.byName.get(toolCall.name);
    const slot = slotOf(call.node.id, step.n);
    let wait = await this.#foreseen?.get(step.n);
    if (tool && 'perform' in tool) wait = undefined;
    else if (!wait?.resolution) wait = await call.node.services.ledger.call('findWait', { slot });
    if (wait && tool && wait.args !== null) return this.#wait(toolCall, wait);
    // An answer that came early was stored without the call's arguments, and its wait has yet to open.
    if (wait && tool)
      return this.#wait(toolCall, { ...wait, args: shownArguments(step, toolCall), resolution: undefined });
    if (wait) return withdraw(call, slot).then(() => ({ outcome: outcomeWithoutTool(wait) }));
    if (this.#givenUp?.includes(step.n)) return { outcome: GIVEN_UP };
    if (tool) return tool.replay === 'safe' ? undefined : { outcome: UNKNOWN_OUTCOME };
    return {
      outcome: {
        ...UNKNOWN_OUTCOME,
        content: `There is no tool named ${toolCall.name} any more. ${UNKNOWN_OUTCOME.content}`,
      },
    };
  }

  async #runNow(step: StepId, toolCall: ToolCall): Promise<ToolAnswer> {
    const controller = this.#track(new AbortController());
    const answer: ToolAnswer = await this.#perform(step, toolCall, controller).catch((error) => ({
      outcome: errorOutcome(error),
    }));
    this.#running?.delete(controller);
    this.#blocked?.delete(toolCall.id);
    if (!answer.outcome?.wait) return answer;
    const { node } = this.call;
    return this.#wait(toolCall, {
      ...answer.outcome.wait,
      id: waitIdFor(node, step),
      slot: slotOf(node.id, step.n),
      args: shownArguments(step, toolCall),
    });
  }

  #wait(toolCall: ToolCall, wait: Omit<StoredWait, 'nodeId' | 'taskId' | 'name'>): Promise<ToolAnswer> {
    return this.#waiting(wait.slot, UNANSWERED, async (signal) => {
      const resolution = await waitIn(this.call, toolCall, wait, signal);
      const tool = this.byName.get(toolCall.name);
      const shown =
        'value' in resolution &&
        outcomeOfAnswer(tool, { toolCallId: toolCall.id, input: wait.args, output: resolution.value });
      return { outcome: shown ? await abortable(shown, signal) : outcomeOfWait(wait, resolution) };
    });
  }

  async #perform(step: StepId, toolCall: ToolCall, controller: AbortController): Promise<ToolAnswer> {
    const { call } = this;
    const { signal } = controller;
    const tool = this.byName.get(toolCall.name);
    if (!tool) return { outcome: this.#unknown(toolCall) };
    const allowed = step.data?.allowed;
    // A schema is the user's code too, and may never answer.
    const resolved =
      this.#allowed?.get(toolCall.id) ??
      (await abortable(resolveArguments(call, tool, allowed?.edited ?? toolCall.arguments, allowed), signal).catch(
        (error) => {
          if (signal.aborted) return NOT_RUN;
          throw error;
        },
      ));
    if (signal.aborted) return { outcome: NOT_RUN };
    if ('content' in resolved) return { outcome: resolved };
    const start = (shown: ShownArguments) => {
      const refusal = refuseChanged(tool, resolved.shown, shown);
      if (!refusal) call.narrator.toolStarted(toolCall.id, toolCall.name, JSON.parse(shown.json));
      return refusal;
    };
    let { args } = resolved;
    if (args instanceof Unchecked) args = new Unchecked(args.args, start);
    else if (resolved.shown) start(resolved.shown);
    if (signal.aborted) return { outcome: NOT_RUN };
    const perform =
      'perform' in tool
        ? (given: unknown, n: number) => tool.perform(given as never, { call, step: n, callId: toolCall.id, signal })
        : undefined;
    const { standIn } = call.node.tree;
    if (standIn) return standIn.answer(call.task.key, { toolCall, step: step.n, args, perform });
    const run = () => perform?.(args, step.n) ?? runUserTool(call, tool as Tool, args, { step, toolCall }, controller);
    return call.spawned.copy ? run() : (call.node.tree.aroundTool?.(tool.name, run) ?? run());
  }

  #track(controller: AbortController): AbortController {
    if (this.#aborted) controller.abort();
    else this.#running = (this.#running ?? new Set()).add(controller);
    return controller;
  }
}
