import { stallLimits } from '../../code/stall.js';
import type { CallPlan } from '../../threads/protocol.js';
import { specOf } from '../../tools/tool.js';
import { modelNameOf } from '../options/settings.js';
import type { JudgedCall } from './policies.js';
import type { CallRecord, Progress } from './record.js';

export interface PlannedCall extends JudgedCall {
  /** The ancestors' gates and the engine's own. */
  gates: readonly unknown[];
  /** Steering mail may have come since the task was read. */
  mailed: boolean;
  record: CallRecord;
}

const DEFAULT_ATTEMPTS = 4;

export function limiterOf({ node, settings }: JudgedCall) {
  return node.services.limiters.for(settings.model ?? { name: modelNameOf(settings) });
}

/** The call as plain data for a host. Closures stay behind; the plan only says which of them exist. */
export function planFor(call: PlannedCall, progress: Progress): CallPlan {
  const { node, settings, request, stops } = call;
  const { adapter, model } = settings;
  const tools = [...call.tools.byName.values()];
  const { history } = request;
  // A history's opening system messages join the system prompt, which no summary replaces.
  const opening = history?.findIndex(({ role }) => role !== 'system') ?? 0;
  const instructions = history?.slice(0, opening < 0 ? undefined : opening).map(({ content }) => content) ?? [];
  const mode = call.tools.code ? 'code' : 'tools';
  return {
    engineId: node.id,
    taskId: request.taskId,
    attempt: call.attempt,
    fence: node.tree.lease.fence,
    steps: progress.steps,
    lastStep: progress.last,
    hasMail: progress.hasMail || call.mailed,

    // A slash cannot follow a slash in an id, so a turn's log is no engine's.
    conversation: request.history ? `${node.id}//${request.taskId}` : node.conversation,
    shared: node.shared && !request.history,
    history: history?.slice(instructions.length),
    systemPrompt: [settings.systemPrompt, ...instructions].filter(Boolean).join('\n\n'),
    notice: call.record.notice,
    prompt: request.prompt,

    model: (model?.client ? { ...model, client: undefined } : model) ?? {
      name: modelNameOf(settings),
      maxOutputTokens: adapter?.maxOutputTokens,
      contextWindow: adapter?.contextWindow,
    },
    pricingMap: settings.pricingMap,
    accounts: call.customer.accounts,
    parks: node.tree.parking !== undefined,
    mode,
    tools: mode === 'code' ? [] : tools.map(specOf),
    gated: call.gates.length > 0 ? 'all' : tools.filter((tool) => tool.needsApproval).map(({ name }) => name),
    concurrent:
      settings.toolExecution === 'parallel' && mode === 'tools' ? 'all' : settings.subAgents ? ['delegate'] : [],

    singleTurn: request.singleTurn ?? false,
    maxRounds: request.singleTurn ? 1 : (request.maxRounds ?? settings.maxRounds),
    completionPhrases: request.completionPhrases ?? [],
    maxContextTokens: stops.tokens,
    stall: stallLimits(settings.code),
    retry: { attempts: settings.retry.attempts ?? DEFAULT_ATTEMPTS, backoffMs: settings.retry.backoffMs },
    limiter: limiterOf(call).shared,
    timeouts: settings.timeouts,

    streaming: request.streaming ?? true,
    hasReader: Boolean(request.onChunk),
    flushMs: settings.textFlushInterval ?? 0,
    blocks: settings.responseMode === 'blocks',
    guardrailWindow: settings.guardrailWindow,
    uses: {
      screen: Boolean(settings.checkGuardrail ?? settings.sanitizeOutput),
      shouldStop: stops.callbacks.length > 0,
      review: Boolean(call.spawned.review ?? request.output),
      checkOutcome: Boolean(settings.outcomeChecks?.length),
    },
  };
}
