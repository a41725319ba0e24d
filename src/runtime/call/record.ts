import { describeError, RookeryError } from '../../core/errors.js';
import type { Json } from '../../core/messages.js';
import { type Ending, failure, isPause, type Result } from '../../core/result.js';
import { isReply, type Step } from '../../core/steps.js';
import { sumUsage, type Usage } from '../../core/usage.js';
import type { TaskKey, TaskRow } from '../../ledger/protocol.js';
import { Clock } from '../../task/clock.js';
import { noticeOf, type TaskMeta } from '../tree/unfinished.js';
import type { Call } from './call.js';
import { checkOutcome, parseOutput } from './policies.js';
import { digest } from './requests.js';
import { workIn } from './transcript.js';

export interface Progress {
  steps: Step[];
  last: number;
  hasMail: boolean;
}

/** A call's record in the ledger: opening it, reading it back, and closing it with a result. */
export class Task {
  readonly key: TaskKey;
  clock: Clock | undefined;
  /** The task as an earlier call left it. */
  known: TaskRow | undefined;
  /** What the model should know of an earlier task before it starts this one. */
  notice: string | undefined;
  #hasChildren = false;
  /** What named children had already spent, for other tasks, when this one took them up. */
  #spentBefore: Usage | undefined;
  #rewound: Usage | undefined;
  /** Set by `judge`. */
  #verdict: { output?: unknown; degraded?: string } = {};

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
    this.#hasChildren = Boolean(known);
    narrator.recall(progress.steps);
    tools.inherited = progress.last;
    if (progress.steps.length === 0 && !history && node.unfinished.interrupted) this.notice = await noticeOf(node);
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

  holdClock(change: 1 | -1): void {
    if (change < 0) this.clock?.resume();
    else {
      this.clock?.pause();
      this.#saveClock();
    }
  }

  /** Counts a child's spend from now on as this task's. One with a name of its own may have served other tasks. */
  async adopt(id: string, named: boolean): Promise<void> {
    this.#hasChildren = true;
    const row = named ? await this.call.node.services.ledger.call('node', { id }) : undefined;
    if (row && row.originTask !== this.key.taskId) this.#spentBefore = sumUsage([this.#spentBefore, row.spent]);
  }

  async usage(): Promise<Usage> {
    const { node, narrator } = this.call;
    if (this.known?.status === 'completed' && this.known.value) return this.known.value as unknown as Usage;
    const query = { id: node.id, originTask: this.key.taskId };
    // A ledger that cannot be read has already failed the call, whose own steps are still worth reporting.
    const children = this.#hasChildren ? await node.services.ledger.call('started', query).catch(() => []) : [];
    const own = narrator.steps.map((step) => step.usage);
    return sumUsage([
      this.#rewound,
      ...own,
      ...children.map((child) => child.spent),
      this.#spentBefore && negated(this.#spentBefore),
    ]);
  }

  /** Gives a completed task its output and its outcome. These come from the user's code, so an interrupt ends the wait. */
  async judge(): Promise<Ending> {
    const { call } = this;
    const { narrator, request, settings, tools } = call;
    const reply = narrator.steps.findLast(isReply);
    const text = reply?.message?.content ?? '';
    const parsed = request.output && (await tools.unlessAborted(parseOutput(request.output, text)));
    if (parsed && 'issues' in parsed) {
      const message = `The stored reply no longer fits the output schema: ${parsed.issues}`;
      return failure({ name: 'RookeryError', code: 'output_invalid', message });
    }
    let degraded = this.clock ? reply?.degraded : this.known?.degraded;
    if (!degraded && this.clock && settings.outcomeChecks?.length) {
      degraded = await tools.unlessAborted(checkOutcome(call, { kind: 'result', text, value: parsed?.value }));
      if (degraded) call.node.emit({ type: 'outcome_degraded', reason: degraded }, call);
    }
    this.#verdict = { output: parsed?.value, degraded };
    return { status: 'completed' };
  }

  /** Records how the call ended, and makes its result. */
  async close(ending: Ending): Promise<Result> {
    const { clock, call } = this;
    clock?.pause();
    const usage = await this.usage();
    if (!clock) return this.#result(ending, usage);
    const { status, reason, error } = ending;
    const completed = status === 'completed';
    const suspended = ending.open && !isPause(status) && status !== 'failed';
    try {
      await call.node.write('updateTask', {
        ...this.key,
        status: suspended ? 'suspended' : status,
        activeMs: clock.elapsedMs,
        reason,
        error,
        degraded: completed ? this.#verdict.degraded : undefined,
        // Children may go on to other work, so the steps alone could not give this figure again.
        value: completed && this.#hasChildren ? { ...usage } : undefined,
      });
      return this.#result(ending, usage);
    } catch (thrown) {
      // These two claim nothing that the ledger would have to remember.
      return this.#result(
        status === 'failed' || status === 'cancelled' ? ending : failure(describeError(thrown)),
        usage,
      );
    }
  }

  #result({ status, reason, error }: Ending, usage: Usage): Result {
    const { narrator, request } = this.call;
    const work = { status, ...workIn(narrator.steps), usage };
    if (work.messages.length === 0) work.messages.push(request.prompt);
    if (status !== 'completed')
      return { ...work, outcome: { status: 'degraded', reason: status }, reason, ...(error && { error }) };
    const { output, degraded } = this.#verdict;
    return {
      ...work,
      ...(request.output && { output }),
      outcome: degraded ? { status: 'degraded', reason: degraded } : { status: 'ok' },
    };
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

function negated({ inputTokens, outputTokens, cachedInputTokens, costUsd }: Usage): Usage {
  return {
    inputTokens: -inputTokens,
    outputTokens: -outputTokens,
    cachedInputTokens: -cachedInputTokens,
    costUsd: -costUsd,
  };
}
