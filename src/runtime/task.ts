import { describeError, RookeryError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { type Ending, failure, isPause, type Result } from '../core/result.js';
import { isReply, type Step } from '../core/steps.js';
import { sumUsage, type Usage } from '../core/usage.js';
import type { TaskKey, TaskRow } from '../ledger/protocol.js';
import type { Call } from './call.js';
import { Clock } from './clock.js';
import type { EngineNode } from './node.js';
import { checkOutcome, parseOutput } from './policies.js';
import { type CallRequest, digest } from './requests.js';
import { workIn } from './transcript.js';

export interface Progress {
  steps: Step[];
  last: number;
  hasMail: boolean;
}

interface TaskMeta extends Pick<CallRequest, 'singleTurn' | 'maxRounds' | 'completionPhrases' | 'toolsEnabled'> {
  tools?: string[];
  /** The call had a schema or a history, which the ledger does not hold. */
  needsCaller?: true;
}

/** A call's record in the ledger: opening it, reading it back, and closing it with a result. */
export class Task {
  readonly key: TaskKey;
  clock: Clock | undefined;
  /** The task as an earlier call left it. */
  known: TaskRow | undefined;
  hasChildren = false;
  #rewound: Usage | undefined;

  constructor(private readonly call: Call) {
    this.key = { nodeId: call.node.id, taskId: call.request.taskId };
  }

  get elapsedMs(): number {
    return this.clock?.elapsedMs ?? 0;
  }

  async open(): Promise<Progress> {
    const { node, request, narrator, tools } = this.call;
    const { prompt, history, singleTurn, maxRounds, completionPhrases, toolsEnabled } = request;
    const fingerprint = digest([prompt.content, prompt.images, history?.map(({ role, content }) => [role, content])]);
    const names = this.#toolNames();
    const meta: TaskMeta = {
      singleTurn,
      maxRounds,
      completionPhrases,
      toolsEnabled,
      tools: names.length > 0 ? names : undefined,
    };
    if (request.output || history) meta.needsCaller = true;

    const opening = node.write('openTask', { ...this.key, name: request.taskName, fingerprint, meta: meta as Json });
    const [known, progress] = await Promise.all([opening, this.read()]);
    if (known) await this.#refuseChanges(known, fingerprint, names);
    this.known = known;
    this.hasChildren = Boolean(known);
    narrator.recall(progress.steps);
    tools.inherited = progress.last;
    if (known?.status !== 'completed') this.#startClock(known?.activeMs ?? 0);
    return progress;
  }

  async read(): Promise<Progress> {
    const { ledger } = this.call.node.services;
    const [{ steps, rewound, last }, mail] = await Promise.all([
      ledger.call('steps', this.key),
      ledger.call('mail', { nodeId: this.key.nodeId }),
    ]);
    this.#rewound = rewound;
    return { steps, last, hasMail: mail.length > 0 };
  }

  pauseClock(): void {
    this.clock?.pause();
    this.#saveClock();
  }

  async usage(): Promise<Usage> {
    const { node, narrator } = this.call;
    const query = { id: node.id, originTask: this.key.taskId };
    // A ledger that cannot be read has already failed the call, whose own steps are still worth reporting.
    const children = this.hasChildren ? await node.services.ledger.call('started', query).catch(() => []) : [];
    return sumUsage([
      this.#rewound,
      ...narrator.steps.map((step) => step.usage),
      ...children.map((child) => child.spent),
    ]);
  }

  /** Records how the call ended, and makes its result. */
  async close(ending: Ending): Promise<Result> {
    const { clock, call } = this;
    clock?.pause();
    const result = await this.#result(ending);
    if (!clock) return result;
    const { status, reason, error } = ending;
    const suspended = ending.open && !isPause(status) && status !== 'failed';
    const degraded = status === 'completed' ? result.outcome.reason : undefined;
    try {
      await call.node.write('updateTask', {
        ...this.key,
        status: suspended ? 'suspended' : status,
        activeMs: clock.elapsedMs,
        reason,
        error,
        degraded,
      });
      return result;
    } catch (thrown) {
      return status === 'failed' ? result : this.#result(failure(describeError(thrown)));
    }
  }

  async #result({ status, reason, error }: Ending): Promise<Result> {
    const { node, narrator, request, settings } = this.call;
    const { steps } = narrator;
    const result: Result = { status, ...workIn(steps), usage: await this.usage(), outcome: { status: 'ok' } };
    if (result.messages.length === 0) result.messages.push(request.prompt);
    if (status !== 'completed') {
      return { ...result, outcome: { status: 'degraded', reason: status }, reason, ...(error && { error }) };
    }

    if (request.output) {
      const parsed = await parseOutput(request.output, result.text);
      if ('issues' in parsed) {
        return this.#result(
          failure({
            name: 'RookeryError',
            code: 'output_invalid',
            message: `The stored reply no longer fits the output schema: ${parsed.issues}`,
          }),
        );
      }
      result.output = parsed.value;
    }
    let degraded = this.clock ? steps.findLast(isReply)?.degraded : this.known?.degraded;
    if (!degraded && this.clock && settings.outcomeChecks?.length) {
      degraded = await checkOutcome(this.call, { kind: 'result', text: result.text, value: result.output });
      if (degraded) node.emit({ type: 'outcome_degraded', reason: degraded }, this.call);
    }
    if (degraded) result.outcome = { status: 'degraded', reason: degraded };
    return result;
  }

  /** What a continued task must still have: its tools, its sub-agents, and theirs. */
  #toolNames(): string[] {
    const { tools, settings } = this.call;
    const agents = Object.entries(settings.subAgents ?? {}).flatMap(([agent, options]) => [
      `sub-agent ${agent}`,
      ...[...(options.tools ?? [])].map(({ name }) => `${name} of sub-agent ${agent}`),
    ]);
    return [...tools.byName.keys(), ...agents];
  }

  async #refuseChanges(known: TaskRow, fingerprint: string, names: string[]): Promise<void> {
    const task = `The task ${known.taskId} of ${known.nodeId}`;
    if (known.fingerprint !== fingerprint) {
      throw new RookeryError(
        'task_changed',
        `${task} was started with another prompt. Give a new prompt a new taskId.`,
      );
    }
    const missing = (known.meta as TaskMeta | undefined)?.tools?.filter((name) => !names.includes(name)) ?? [];
    if (missing.length === 0 || known.status === 'completed') return;
    const { status, reason, error } = known;
    await this.call.node.write('updateTask', {
      ...this.key,
      status: status === 'running' ? 'suspended' : status,
      reason,
      error,
    });
    throw new RookeryError(
      'tool_missing',
      `${task} cannot continue without: ${missing.join(', ')}. Restore what is missing, or use a new taskId.`,
    );
  }

  #startClock(activeMs: number): void {
    const ms = this.call.stops.wallClockMs;
    const onExpiry = () => this.call.interrupt({ status: 'wall_clock', reason: `The limit of ${ms} ms was reached.` });
    this.clock = new Clock(activeMs, ms === undefined ? undefined : { ms, onExpiry, save: () => this.#saveClock() });
  }

  #saveClock(): void {
    if (!this.call.ending) this.call.node.note('updateTask', { ...this.key, activeMs: this.elapsedMs });
  }
}

/** The request that continues an engine's latest task, for a process that did not start it. */
export async function unfinishedRequest({ id, services: { ledger } }: EngineNode): Promise<CallRequest> {
  const task = await ledger.call('lastTask', { nodeId: id });
  const prompt = task && (await ledger.call('steps', { nodeId: id, taskId: task.taskId })).steps[0]?.message;
  if (!task || task.status === 'completed' || prompt?.role !== 'user') {
    throw new RookeryError('nothing_to_resume', `The engine ${id} has no unfinished call.`);
  }
  const { tools: _, needsCaller, ...options } = task.meta as TaskMeta;
  if (needsCaller) {
    const message = `The task ${task.taskId} has an output schema or a history, which the ledger does not hold. Run it again with that taskId.`;
    throw new RookeryError('nothing_to_resume', message);
  }
  return { ...options, prompt, taskId: task.taskId, taskName: task.name };
}
