import type { CodeSession } from '../code/session.js';
import { suggest } from '../core/check.js';
import type { ChildOptions } from '../core/engine.js';
import type { ToolCall } from '../core/messages.js';
import { type Ending, SUSPENDED } from '../core/result.js';
import { type Step, type ToolOutcome, UNKNOWN_OUTCOME } from '../core/steps.js';
import { redact } from '../core/text.js';
import type { Tool, ToolDescription } from '../core/tools.js';
import { secretsOf } from '../models/config.js';
import type { ToolAnswer } from '../threads/protocol.js';
import { parseArguments } from '../tools/arguments.js';
import { errorOutcome } from '../tools/outcome.js';
import { runTool } from '../tools/run.js';
import type { Call } from './call.js';
import { clear } from './clearance.js';
import { CANCELLED, type EngineNode } from './node.js';
import { digest } from './requests.js';

/** A tool of Rookery's own. It keeps its own time, and may answer with an ending. */
export interface BuiltInTool<Args = never> extends ToolDescription {
  perform(args: Args, context: { call: Call; step: number; signal: AbortSignal }): Promise<ToolAnswer>;
}

type StepId = Pick<Step, 'n' | 'beganAt'>;

const NOT_RUN: ToolOutcome = { failure: 'cancelled', content: 'Not run: the call was cancelled.' };

/** A call's tools, and the tool calls in flight. They run here, so they outlive a host, which finds them again by step. */
export class Toolbox {
  readonly byName = new Map<string, Tool | BuiltInTool>();
  code: CodeSession | undefined;
  /** Steps up to this one were begun before this call, so nothing here knows whether they ran. */
  inherited = 0;

  readonly #runs = new Map<number, Promise<ToolAnswer>>();
  readonly #clearances = new Map<string, Promise<ToolAnswer | undefined>>();
  readonly #running = new Set<AbortController>();
  #waits: AbortController | undefined;
  #aborted: Ending | undefined;

  constructor(private readonly call: Call) {}

  /** Runs `work` under a signal that aborts when the tools are told to stop. */
  async underSignal<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = this.#track(new AbortController());
    try {
      return await work(controller.signal);
    } finally {
      this.#running.delete(controller);
    }
  }

  /** Stops all that is running or waiting, and refuses more until `reopen`. */
  abort(ending: Ending): void {
    this.#aborted ??= ending;
    this.dropWaits();
    for (const controller of this.#running) controller.abort();
    this.#running.clear();
  }

  reopen(): void {
    this.#aborted = undefined;
    this.#waits = undefined;
    this.#clearances.clear();
  }

  /** Gives up waiting for gates and approvals. They stay pending in the ledger. */
  dropWaits(): void {
    this.#waits ??= new AbortController();
    this.#waits.abort();
  }

  /** The step is in the ledger, so no host will ask for it again. */
  forget(step: number, callId: string): void {
    this.#runs.delete(step);
    this.#clearances.delete(callId);
  }

  clear(reply: number, toolCall: ToolCall): Promise<ToolAnswer | undefined> {
    const clearance = this.#clearances.get(toolCall.id) ?? this.#clear(reply, toolCall);
    this.#clearances.set(toolCall.id, clearance);
    return clearance;
  }

  run(step: StepId, toolCall: ToolCall): Promise<ToolAnswer> {
    const run =
      this.#runs.get(step.n) ??
      this.call.trace?.inTool(step.n, toolCall, () => this.#run(step, toolCall)) ??
      this.#run(step, toolCall);
    this.#runs.set(step.n, run);
    return run;
  }

  async #resolve({
    name,
    arguments: text,
  }: ToolCall): Promise<{ tool: Tool | BuiltInTool; args: unknown } | ToolOutcome> {
    const tool = this.byName.get(name);
    if (!tool)
      return {
        failure: 'unknown_tool',
        content: `There is no tool named ${name.slice(0, 80)}. ${suggest(name, [...this.byName.keys()])}`,
      };
    const parsed = await parseArguments(tool, text);
    return 'args' in parsed ? { tool, args: parsed.args } : parsed;
  }

  async #clear(reply: number, toolCall: ToolCall): Promise<ToolAnswer | undefined> {
    const resolved = await this.#resolve(toolCall);
    if ('content' in resolved) return { outcome: resolved };
    this.#waits ??= new AbortController();
    const { signal } = this.#waits;
    try {
      return await clear(this.call, { ...resolved, toolCall, reply }, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
      return this.#aborted && !this.#aborted.open ? { outcome: NOT_RUN } : { ending: SUSPENDED };
    }
  }

  async #run(step: StepId, toolCall: ToolCall): Promise<ToolAnswer> {
    const { node, settings } = this.call;
    if (step.n <= this.inherited && this.byName.get(toolCall.name)?.replay !== 'safe')
      return { outcome: UNKNOWN_OUTCOME };
    const resolved = await this.#resolve(toolCall);
    if ('content' in resolved) return { outcome: resolved };
    if (this.#aborted) return { outcome: NOT_RUN };

    const { tool, args } = resolved;
    const controller = this.#track(new AbortController());
    const answer =
      'perform' in tool
        ? await tool
            .perform(args as never, { call: this.call, step: step.n, signal: controller.signal })
            .catch((error) => ({ outcome: errorOutcome(error) }))
        : await this.#runUserTool(tool, args, step, controller);
    this.#running.delete(controller);
    // A message sent while the tool ran must be in the ledger by the time the host builds its next request.
    await node.sending;
    return answer.outcome && settings.model
      ? { ...answer, outcome: withoutSecrets(answer.outcome, secretsOf(settings.model)) }
      : answer;
  }

  async #runUserTool(tool: Tool, args: unknown, step: StepId, controller: AbortController): Promise<ToolAnswer> {
    const { call } = this;
    const { node } = call;
    const { stepMs } = call.settings.timeouts;
    const children: Promise<EngineNode>[] = [];
    let timer: NodeJS.Timeout | undefined;
    let overran = false;
    const startTimer = () => {
      if (tool.timeoutMs !== undefined) return;
      timer = setTimeout(() => {
        overran = true;
        controller.abort();
      }, stepMs);
    };
    const spawn = async (options: ChildOptions = {}) => {
      controller.signal.throwIfAborted();
      // From here the tool waits on children, which have limits of their own.
      clearTimeout(timer);
      const child = node.services.spawnChild(node, options, { call, step: step.n, ordinal: children.length });
      children.push(child);
      return (await child).handle;
    };

    // The time is in the key so that a run in another ledger, under the same ids, is not taken for this one.
    const idempotencyKey = digest([node.id, step.n, step.beganAt], 32);
    const context = { signal: controller.signal, idempotencyKey, engineId: node.id, spawnChild: spawn };
    const outcome = await runTool(tool, args, context, node.services.toolPool, startTimer);
    clearTimeout(timer);
    if (outcome.failure === 'cancelled' || outcome.failure === 'timeout') {
      controller.abort();
      for (const child of children)
        child.then(
          (spawned) => spawned.interrupt(this.#aborted?.open ? SUSPENDED : CANCELLED),
          () => {},
        );
    }
    if (!overran) return { outcome };
    const reason = `The tool ${tool.name} did not finish within ${stepMs} ms.`;
    return {
      outcome: { failure: 'timeout', content: `${reason} Its outcome is unknown.` },
      ending: { status: 'step_timeout', reason },
    };
  }

  #track(controller: AbortController): AbortController {
    if (this.#aborted) controller.abort();
    else this.#running.add(controller);
    return controller;
  }
}

/** A tool that reads an environment file would otherwise put the key in events, the ledger and the next request. */
function withoutSecrets(outcome: ToolOutcome, secrets: string[]): ToolOutcome {
  const content = redact(outcome.content, secrets);
  const error = outcome.error && JSON.parse(redact(JSON.stringify(outcome.error), secrets));
  return content === outcome.content && !error ? outcome : { ...outcome, content, error };
}
