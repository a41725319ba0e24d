// What a tool or an item waits for outside the process: a decision, an answer or a time.
import type { Json } from './messages.js';

export interface Wait {
  /** Cannot be guessed, so it may be given to whoever is to answer. */
  id: string;
  kind: 'approval' | 'answer' | 'sleep';
  /** The engine or item that waits. */
  engineId: string;
  /** The tool call. An item's wait has none. */
  callId?: string;
  /** The tool's name, or the label of an item's wait. */
  name: string;
  args: unknown;
  data?: unknown;
  /** The JSON Schema that an answer must fit. */
  schema?: Record<string, unknown>;
  /** When a sleep ends or the wait times out, in milliseconds since the epoch. */
  dueAt?: number;
}

/** What `waitFor` and `sleep` ask for. */
export interface WaitTerms {
  kind: Wait['kind'];
  data?: Json;
  /** The JSON Schema that an answer, or an approver's edited arguments, must fit. */
  schema?: Record<string, unknown>;
  dueAt?: number;
}

/** Where a step's wait is found again after a restart. */
export function slotOf(nodeId: string, step: number): string {
  return `${nodeId} ${step}`;
}

/** The id names the tool's step, so that an answer can be stored before the wait has opened. */
export function waitIdOf(nodeRef: number, step: number, secret: string): string {
  return `wait-${nodeRef}-${step}-${secret}`;
}

export function stepInWaitId(id: string): { nodeRef: number; step: number; secret: string } | undefined {
  const [, nodeRef, step, secret] = /^wait-(\d{1,15})-(\d{1,9})-([\da-f-]+)$/.exec(id) ?? [];
  return secret ? { nodeRef: Number(nodeRef), step: Number(step), secret } : undefined;
}
