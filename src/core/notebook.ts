import type { Json } from './messages.js';

/** What a built-in tool remembers between its calls on one engine. It is stored with their steps. */
export interface Notebook {
  /** Stored if this call succeeds. `subject` is letters and digits. */
  keep(subject: string, note: Json): void;
  /** The notes of the calls that had ended when the model made this one, each with the result as the model got it. */
  about(subject: string): Promise<{ note: Json; result: string }[]>;
}

/** The key of the notebook in an inline tool's context. */
export const NOTEBOOK = Symbol.for('rookery.notebook');
