import type { ErrorInfo } from './errors.js';
import type { ItemResult, Result } from './result.js';
import type { RequestTiming } from './steps.js';
import type { Usage } from './usage.js';
import type { Wait } from './waits.js';

export type EngineState = 'idle' | 'reasoning' | 'acting' | 'stopped';

export type BlockKind = `h${1 | 2 | 3 | 4 | 5 | 6}` | 'paragraph' | 'code' | 'list_item' | 'quote' | 'table' | 'rule';

/** An event without its header, which the main thread adds. */
export type EventBody =
  | { type: 'engine_spawned'; purpose: string; threadId: number }
  | { type: 'state_changed'; from: EngineState; to: EngineState }
  | { type: 'engine_restarted'; reason: string }
  | { type: 'engine_stopped'; reason: string }
  | { type: 'task_started'; taskId: string; taskName?: string }
  | { type: 'task_progressed'; round: number; maxRounds: number }
  | ({
      type: 'usage';
      usage: Usage;
      model: string;
      durationMs: number;
      stopReason?: string;
      error?: string;
    } & RequestTiming)
  | { type: 'turn_complete'; taskId: string; result: Result }
  | { type: 'text_delta'; text: string }
  | { type: 'reasoning_delta'; text: string }
  | { type: 'text_reset' }
  | { type: 'model_retry'; retry: number; delayMs: number; error: ErrorInfo }
  | { type: 'model_fallback'; from: string; to: string; error: ErrorInfo }
  | { type: 'handed_off'; from: string; to: string }
  | { type: 'tool_start'; callId: string; name: string; args: unknown }
  | { type: 'tool_progress'; callId: string; name: string; result: unknown }
  | { type: 'tool_end'; callId: string; name: string; result: unknown; isError: boolean; error?: ErrorInfo }
  | { type: 'thinking_step'; callId: string; label: string }
  | { type: 'thinking_done'; callId: string; ok: boolean; durationMs: number; reason?: string }
  | {
      type: 'block_start';
      id: string;
      kind: BlockKind;
      depth: number;
      language?: string;
      number?: number;
      align?: ('left' | 'center' | 'right' | null)[];
    }
  | { type: 'block_delta'; id: string; text: string }
  | { type: 'block_end'; id: string; kind?: BlockKind }
  | { type: 'guardrail_triggered'; label: string }
  | { type: 'nudge'; name: string }
  | { type: 'approval_requested'; approvalId: string; callId: string; name: string; args: unknown }
  | {
      type: 'approval_decided';
      approvalId: string;
      callId: string;
      approved: boolean;
      reason?: string;
      args?: unknown;
      always?: true;
    }
  | { type: 'wait_started'; wait: Wait }
  | { type: 'wait_ended'; id: string }
  | { type: 'outcome_degraded'; reason: string }
  | { type: 'context_compacted'; messages: number; tokensBefore: number; tokensAfter: number }
  | { type: 'step_start'; step: number; label: string }
  | { type: 'step_end'; step: number; label: string; durationMs: number; error?: ErrorInfo }
  | { type: 'item_complete'; result: ItemResult }
  | { type: 'events_dropped'; count: number };

export interface EventHeader {
  runId: string;
  engineId: string;
  parentId: string | null;
  /** 1 until the engine's current call is restarted. */
  attempt: number;
  /** Milliseconds since the epoch. */
  at: number;
  /** Increases with each of this engine's events. */
  seq: number;
}

export type EventType = EventBody['type'];

/** Plain data that survives `JSON.stringify`. */
export type EngineEvent<Type extends EventType = EventType> = Extract<EventBody, { type: Type }> & EventHeader;

/** Of a table's column. */
export type Alignment = NonNullable<EngineEvent<'block_start'>['align']>[number];

/** Every type at run time, so that listening for a misspelt one can be refused. */
export const EVENT_TYPES: Record<EventType, true> = {
  engine_spawned: true,
  state_changed: true,
  engine_restarted: true,
  engine_stopped: true,
  task_started: true,
  task_progressed: true,
  usage: true,
  turn_complete: true,
  text_delta: true,
  reasoning_delta: true,
  text_reset: true,
  model_retry: true,
  model_fallback: true,
  handed_off: true,
  tool_start: true,
  tool_progress: true,
  tool_end: true,
  thinking_step: true,
  thinking_done: true,
  block_start: true,
  block_delta: true,
  block_end: true,
  guardrail_triggered: true,
  nudge: true,
  approval_requested: true,
  approval_decided: true,
  wait_started: true,
  wait_ended: true,
  outcome_degraded: true,
  context_compacted: true,
  step_start: true,
  step_end: true,
  item_complete: true,
  events_dropped: true,
};
