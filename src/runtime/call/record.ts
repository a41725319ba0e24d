import type { EngineOptions } from '../../core/engine.js';
import { describeError, RookeryError } from '../../core/errors.js';
import type { Json } from '../../core/messages.js';
import { unreported } from '../../core/reports.js';
import { conclusionOf, type Ending, failure, type Result, type Status } from '../../core/result.js';
import { isReply, type Step } from '../../core/steps.js';
import { sumUsage, type Usage } from '../../core/usage.js';
import type { TaskRow } from '../../ledger/protocol.js';
import { staysEnded } from '../../ledger/rows.js';
import { modelNameOf } from '../../models/backend.js';
import { listOf } from '../../tools/tool-set.js';
import { agentsOf } from '../options/agents.js';
import { setAside, type TaskMeta } from '../tree/unfinished.js';
import { checkOutcome, type JudgedCall, parseOutput } from './policies.js';
import { digest } from './requests.js';
import { keepSystemPrompt } from './system-prompt.js';
import { workIn } from './transcript.js';

export interface Progress {
  steps: Step[];
  last: number;
  hasMail: boolean;
  /** The last attempt ended cleanly, at a handoff. */
  handedOff?: boolean;
}

/** A call's record in the ledger: opening it, reading it back, and closing it with a result. */
export class CallRecord {
  /** The task as an earlier call left it. */
  known: TaskRow | undefined;
  /** How the task had ended, if this call leaves it so. */
  stored: Ending | undefined;
  /** What the model should know of an earlier task before it starts this one. */
  notice: string | undefined;
  #hasChildren = false;
  /** What named children had already spent, for other tasks, when this one took them up. */
  #spentBefore: Usage | undefined;
  #rewound: Usage | undefined;
  /** Set by `judge`. */
  #verdict: { output?: unknown; degraded?: string } = {};
  /** The task's steps as the ledger has them, read once its attempts are over. */
  #steps: Step[] | undefined;

  constructor(private readonly call: Omit<JudgedCall, 'record'>) {}

  async open(): Promise<Progress> {
    const { node, request, log, tools, task, stops } = this.call;
    const { prompt, history, singleTurn, maxRounds, completionPhrases, toolsEnabled } = request;
    const fingerprint = digest([
      prompt.content,
      prompt.images,
      history?.map(({ role, content }) => [role, content]),
      ...(prompt.files ?? []),
    ]);
    const names = this.#toolNames();
    const meta: TaskMeta = {
      singleTurn,
      maxRounds,
      completionPhrases,
      toolsEnabled,
      toolChoice: request.toolChoice,
      tools: names.length > 0 ? names : undefined,
      basis: this.#basis(),
      ...this.call.customer,
    };
    if (request.output || history) meta.needsCaller = true;
    const system = keepSystemPrompt(this.call);
    // Which agent has the conversation is not known until the task is open.
    if (!this.call.settings.handoffs) meta.system = system;

    const opening = node.write('openTask', {
      ...this.call.task.key,
      name: request.taskName,
      fingerprint,
      meta: meta as Json,
      automatic: request.automatic,
    });
    const [known, progress] = await Promise.all([opening, this.read()]);
    if (known) await this.#refuseChanges(known, fingerprint, names);
    if (known) this.call.recall(known);
    this.known = known;
    if (known && staysEnded(known.status, request.automatic))
      this.stored = { status: known.status as Status, reason: known.reason, error: known.error as Ending['error'] };
    this.#hasChildren = Boolean(known);
    if (this.call.settings.handoffs) await this.call.followHandoffs();
    log.replace(progress.steps);
    tools.inherited = progress.last;
    tools.lookAhead(progress.steps);
    if (known?.status === 'running') await tools.countCrash(progress.steps);
    if (progress.steps.length === 0 && !history && node.unfinished.interrupted)
      this.notice = await setAside(node, { nodeId: node.id, taskId: node.unfinished.interrupted }, progress);
    if (!this.stored) task.start(known?.activeMs ?? 0, stops.wallClockMs, (ending) => this.call.interrupt(ending));
    return progress;
  }

  /** The task is being continued, and may have children. */
  get hadSubAgents(): boolean {
    const { tools } = (this.known?.meta ?? {}) as TaskMeta;
    return (
      this.known !== undefined &&
      Boolean(this.call.settings.subAgents ?? tools?.some((name) => name.startsWith('sub-agent ')))
    );
  }

  async read(): Promise<Progress> {
    const { ledger } = this.call.node.services;
    const [{ steps, rewound, last }, mail] = await Promise.all([
      ledger.call('steps', this.call.task.key),
      ledger.call('mail', { nodeId: this.call.task.key.nodeId }),
    ]);
    this.#rewound = rewound;
    return { steps, last, hasMail: mail.length > 0 };
  }

  async adopt(id: string, named: boolean): Promise<void> {
    this.#hasChildren = true;
    const row = named ? await this.call.node.services.ledger.call('node', { id }) : undefined;
    if (row && row.originTask !== this.call.task.key.taskId)
      this.#spentBefore = sumUsage([this.#spentBefore, row.spent]);
  }

  async usage(): Promise<Usage> {
    const { node, log } = this.call;
    if (this.known?.status === 'completed' && this.known.value) return this.known.value as unknown as Usage;
    const query = { id: node.id, originTask: this.call.task.key.taskId };
    // A ledger that cannot be read has already failed the call, whose own steps are still worth reporting.
    const children = this.#hasChildren ? await node.services.ledger.call('started', query).catch(() => []) : [];
    const own = (this.#steps ?? log.steps).map((step) => step.usage);
    return sumUsage([
      this.#rewound,
      ...own,
      ...children.map((child) => child.spent),
      this.#spentBefore && negated(this.#spentBefore),
    ]);
  }

  /** Computes a completed task's output and its outcome. These come from the user's code, so an interrupt ends the wait. */
  async judge(): Promise<Ending> {
    const { call } = this;
    const { request, settings, tools, task } = call;
    const steps = await this.#readSteps();
    const reply = steps.findLast(isReply);
    const summary = steps.find(({ kind, degraded }) => kind === 'summary' && degraded);
    const text = reply?.message?.content ?? '';
    const parsed = request.output && (await tools.unlessAborted(parseOutput(call, request.output, text)));
    if (parsed && 'issues' in parsed) {
      const message = `The stored reply no longer fits the output schema: ${parsed.issues}`;
      return failure({ name: 'RookeryError', code: 'output_invalid', message });
    }
    let degraded = task.started ? (reply?.degraded ?? summary?.degraded) : this.known?.degraded;
    if (task.started && unreported(steps).length > 0) degraded ??= 'unread_agents';
    if (!degraded && task.started && settings.outcomeChecks?.length) {
      degraded = await tools.unlessAborted(checkOutcome(call, { kind: 'result', text, value: parsed?.value }));
      if (degraded) call.emit({ type: 'outcome_degraded', reason: degraded });
    }
    this.#verdict = { output: parsed?.value, degraded };
    return { status: 'completed' };
  }

  /** Records how the call ended, and makes its result from the ledger's steps. */
  async close(ending: Ending): Promise<Result> {
    const { task, log } = this.call;
    const completed = ending.status === 'completed';
    // Completing reads them to judge them. Without the ledger, what hosts reported is all there is to show.
    if (task.started && !completed) await this.#readSteps().catch(() => {});
    const steps = this.#steps ?? log.steps;
    const usage = await this.usage();
    // Children may go on to other work, so the steps alone could not reproduce this total.
    const kept = { degraded: this.#verdict.degraded, value: this.#hasChildren ? { ...usage } : undefined };
    try {
      const cancel = await task.close({ ...(completed && kept), withChildren: this.#hasChildren && !ending.waitsFor });
      return this.#result(cancel ?? ending, steps, usage);
    } catch (thrown) {
      // A failure or a cancellation can be returned even if it was not recorded. Any other ending becomes a failure.
      const stands = ending.status === 'failed' || ending.status === 'cancelled';
      return this.#result(stands ? ending : failure(describeError(thrown)), steps, usage);
    }
  }

  async #readSteps(): Promise<Step[]> {
    const { node, task } = this.call;
    const { steps, rewound } = await node.services.ledger.call('steps', task.key);
    this.#rewound = rewound;
    this.#steps = steps;
    return steps;
  }

  #result(ending: Ending, steps: Step[], usage: Usage): Result {
    const { request } = this.call;
    const work = workIn(steps);
    if (work.messages.length === 0) work.messages.push(request.prompt);
    const { output, degraded } = this.#verdict;
    const hasOutput = request.output && ending.status === 'completed';
    return { ...conclusionOf(ending, degraded), ...work, usage, ...(hasOutput && { output }) };
  }

  /**
   * Digests of the system prompt and model. A child that a tool call started has none: it is part of its parent's task,
   * which may go on under new options.
   */
  #basis(): TaskMeta['basis'] {
    const { node, settings } = this.call;
    if (node.origin) return undefined;
    return { systemPrompt: digest(settings.systemPrompt ?? '', 8), model: digest(modelNameOf(settings), 8) };
  }

  /** What a continued task must still have: its tools, its sub-agents, and the tools of those and of its handoffs. */
  #toolNames(): string[] {
    const { tools, settings } = this.call;
    const namesIn = ({ tools: given }: EngineOptions, whose: string) =>
      typeof given === 'object' ? [...listOf(given)].map(({ name }) => `${name} of ${whose}`) : [];
    return [
      ...tools.byName.keys(),
      ...Object.entries(settings.subAgents ?? {}).flatMap(([name, agent]) => [
        `sub-agent ${name}`,
        ...namesIn(agent, `sub-agent ${name}`),
      ]),
      ...[...agentsOf(settings)].flatMap(([agent, path]) => namesIn(agent, `agent ${path}`)),
    ];
  }

  async #refuseChanges(known: TaskRow, fingerprint: string, names: string[]): Promise<void> {
    const task = `The task ${known.taskId} of ${known.nodeId}`;
    if (known.fingerprint !== fingerprint) {
      throw new RookeryError(
        'task_changed',
        `${task} was started with another prompt. Give a new prompt a new taskId.`,
      );
    }
    // A named agent continues with its current options, and its model is told if a tool has been removed.
    if (this.call.node.tree.parking) return;
    const { basis, tools } = (known.meta ?? {}) as TaskMeta;
    const changed = Object.entries(this.#basis() ?? {}).filter(([name, now]) => (basis?.[name] ?? now) !== now);
    if (known.status === 'completed' && changed.length > 0) {
      const what = changed.map(([name]) => name).join(' and ');
      throw new RookeryError(
        'task_changed',
        `${task} was completed with another ${what}. Use a new taskId to run it again.`,
      );
    }
    const missing = tools?.filter((name) => !names.includes(name)) ?? [];
    if (missing.length === 0 || staysEnded(known.status, this.call.request.automatic)) return;
    const { status, reason, error } = known;
    await this.call.node.write('updateTask', {
      ...this.call.task.key,
      status: status === 'running' ? 'suspended' : status,
      reason,
      error,
    });
    throw new RookeryError(
      'tool_missing',
      `${task} cannot continue without: ${missing.join(', ')}. Restore what is missing, or use a new taskId.`,
    );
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
