// What each provider's stop reasons mean.

/**
 * - `length`: a token limit cut the reply.
 * - `refusal`, `filtered`: the model or the provider withdrew it.
 * - `malformed`: the model failed to write a valid call or answer. Another try may succeed.
 * - `broken`: the server gave up on it.
 * - `paused`: the model has more to say, and goes on when the reply is sent back.
 * - `calls`: the reply should hold tool calls.
 */
export type StopKind = 'length' | 'refusal' | 'filtered' | 'malformed' | 'broken' | 'paused' | 'calls';

const STOP_REASONS: Record<StopKind, string> = {
  length:
    'length max_tokens max_output_tokens max_completion_tokens model_length model_context_window_exceeded token_limit',
  refusal: 'refusal',
  filtered:
    'content_filter content_filtered guardrail_intervened safety image_safety recitation blocklist prohibited_content spii sensitive',
  malformed:
    'malformed_function_call malformed_tool_use malformed_model_output unexpected_tool_call too_many_tool_calls schema_enforcement_failed',
  broken: 'error error_toxic error_limit insufficient_system_resource network_error incomplete failed abort timeout',
  paused: 'pause_turn compaction',
  calls: 'tool_calls tool_use function_call',
};

/** Both `MAX_TOKENS` and `maxTokens` occur. */
const spelling = (reason: string) => reason.toLowerCase().replace(/[^a-z]/g, '');

const KINDS = new Map(
  Object.entries(STOP_REASONS).flatMap(([kind, reasons]) =>
    reasons.split(' ').map((reason) => [spelling(reason), kind as StopKind] as const),
  ),
);

/** Returns `undefined` for an ordinary end. On Chat Completions, Gemini puts its own reason after a colon. */
export function stopKindOf(reason: string | null | undefined): StopKind | undefined {
  if (!reason || reason === 'stop') return undefined;
  const parts = reason.split(':').map((part) => KINDS.get(spelling(part)));
  return parts.findLast(Boolean);
}

/** What went wrong with a finished reply, going by its stop reason, or `undefined` if nothing did. */
export function flawOf(stopReason: string | null | undefined, hasCalls: boolean): StopKind | undefined {
  const kind = stopKindOf(stopReason);
  if (kind === 'calls') return hasCalls ? undefined : 'malformed';
  return kind;
}
