import { stallLimits } from '../../code/stall.js';
import { refuse, suggest } from '../../core/check.js';
import type { ToolChoice } from '../../core/model.js';
import { isReply } from '../../core/steps.js';
import { type Backend, factsOf, modelNameOf } from '../../models/backend.js';
import { strictFormOf } from '../../output/strict.js';
import type { CallPlan } from '../../threads/protocol.js';
import { jsonSchemaOf } from '../../tools/schema.js';
import { specOf } from '../../tools/tool.js';
import { backendsOf, type Settings } from '../options/settings.js';
import { conversationOf } from './context.js';
import { offerOf } from './offer.js';
import type { JudgedCall } from './policies.js';
import type { CallRecord, Progress } from './record.js';

export interface PlannedCall extends JudgedCall {
  /** The ancestors' gates and the engine's own. */
  gates: readonly unknown[];
  /** Steering mail may have come since the task was read. */
  mailed: boolean;
  record: CallRecord;
  /** As they were before any handoff. */
  engineSettings: Settings;
}

const DEFAULT_ATTEMPTS = 4;

export function limiterOf({ node }: JudgedCall, backend: Backend) {
  return node.services.limiters.for(factsOf(backend));
}

function toolChoiceOf({ request, settings, tools }: PlannedCall): ToolChoice | undefined {
  const choice = request.toolChoice ?? settings.toolChoice;
  if (choice === undefined || choice === 'auto' || request.toolsEnabled === false) return undefined;
  const names = tools.code ? [] : [...tools.byName.keys()];
  if (typeof choice === 'object' && !names.includes(choice.name))
    refuse(`toolChoice names ${choice.name.slice(0, 80)}, which is not a tool here. ${suggest(choice.name, names)}`);
  if (choice === 'required' && names.length === 0) refuse("toolChoice is 'required', but there are no tools to call.");
  return names.length > 0 ? choice : undefined;
}

/** An agent that the conversation is handed to can lower the task's cap, and never lift it. 0 is no cap. */
function roundsFor({ request, settings, engineSettings }: PlannedCall): number {
  const cap = request.maxRounds ?? engineSettings.maxRounds;
  const own = settings.maxRounds === engineSettings.maxRounds ? 0 : settings.maxRounds;
  return Math.min(cap || own, own || cap);
}

/** The call as plain data for a host. Closures stay behind; the plan only says which of them exist. */
export function planFor(call: PlannedCall, progress: Progress): CallPlan {
  const { node, settings, request, stops } = call;
  const tools = [...call.tools.byName.values()];
  const { history } = request;
  // A history's opening system messages join the system prompt, which no summary replaces.
  const opening = history?.findIndex(({ role }) => role !== 'system') ?? 0;
  const instructions = history?.slice(0, opening < 0 ? undefined : opening).map(({ content }) => content) ?? [];
  const mode = call.tools.code ? 'code' : 'tools';
  const specs = mode === 'code' ? [] : tools.map(specOf);
  return {
    engineId: node.id,
    taskId: request.taskId,
    attempt: call.attempt,
    fence: node.tree.lease.fence,
    steps: progress.steps,
    lastStep: progress.last,
    handedOff: progress.handedOff,
    hasMail: progress.hasMail || call.mailed,

    conversation: conversationOf(call),
    shared: node.shared && !request.history,
    history: history?.slice(instructions.length),
    systemPrompt: [settings.systemPrompt, ...instructions].filter(Boolean).join('\n\n'),
    notice: call.record.notice,
    prompt: request.prompt,

    models: backendsOf(settings).map((backend) => ({
      model: factsOf(backend),
      limiter: limiterOf(call, backend).shared,
    })),
    pricingMap: settings.pricingMap,
    accounts: call.customer.accounts,
    parks: node.tree.parking !== undefined,
    mode,
    tools: specs,
    offer: offerOf(modelNameOf(settings), mode, settings.systemPrompt ?? '', specs),
    playback: node.tree.standIn?.playbackFor(call.task.key, progress.steps),
    // It applies only to the first request. Later it might name a tool of an agent that has since handed off.
    toolChoice: progress.steps.some(isReply) ? undefined : toolChoiceOf(call),
    // A completion phrase and a block of code are not JSON.
    output:
      request.output && mode === 'tools' && !request.completionPhrases?.length
        ? strictFormOf(jsonSchemaOf(request.output))
        : undefined,
    gated: call.gates.length > 0 ? 'all' : tools.filter((tool) => tool.needsApproval).map(({ name }) => name),
    concurrent:
      settings.toolExecution === 'parallel' && mode === 'tools' ? 'all' : settings.subAgents ? ['delegate'] : [],

    singleTurn: request.singleTurn ?? false,
    maxRounds: request.singleTurn ? 1 : roundsFor(call),
    completionPhrases: request.completionPhrases ?? [],
    maxContextTokens: stops.tokens,
    stall: stallLimits(settings.code),
    retry: { attempts: settings.retry.attempts ?? DEFAULT_ATTEMPTS, backoffMs: settings.retry.backoffMs },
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
