// The other side of a chat: the lead of a run, or a named agent's conversation.
import type { Message } from '../../core/messages.js';
import type { Result } from '../../core/result.js';
import type { Stage } from '../run/stage.js';

/** Sends the stage's watcher the reply's events, and resolves once it has ended. An abort interrupts it. */
export type Turn = (signal: AbortSignal) => Promise<Result | undefined>;

export interface Partner {
  stage: Stage;
  id: string;
  /** What has been said so far. */
  history: Message[];
  /** The reply that was under way when the chat was last left. */
  unfinished: Turn | undefined;
  replyTo(message: string): Turn;
  /** What to do about a reply that has paused or met a limit. */
  advice(result: Result): Promise<string | undefined>;
  /** Cleans up, and returns the lines that end the chat. */
  leave(): Promise<string[]>;
}
