// What an AI SDK tool is told of the call that it serves, beyond what Rookery's own tools are.
import type { Message } from '../core/messages.js';

export interface Serving {
  callId: string;
  /** The conversation as it was when the model made the call, from its latest summary on. */
  messages(): Promise<Message[]>;
  /** Tells listeners of a result that is not yet the last. */
  report(value: unknown): void;
}

/** Its key in the context of an inline tool, and in that of a `needsApproval` function. */
export const SERVING = Symbol('rookery.serving');
