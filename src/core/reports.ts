// What a task's steps say of the agents that its model started in the background.
import type { Step } from './steps.js';

/** The notes of a delegation tool's step. Agents go by the ids that the model knows. */
export type AgentNotes = {
  /** The model was told that these are still running. */
  working: string[];
  /** The model was told how these ended. */
  reported: string[];
};

export function agentsIn({ kind, data }: Step): AgentNotes | undefined {
  return kind === 'tool' ? (data?.notes as { agents?: AgentNotes } | undefined)?.agents : undefined;
}

/** The agents whose work would be lost if the task ended now. */
export function unreported(steps: readonly Step[]): string[] {
  const notes = steps.flatMap((step) => agentsIn(step) ?? []);
  const reported = new Set(notes.flatMap((each) => each.reported));
  return [...new Set(notes.flatMap((each) => each.working))].filter((id) => !reported.has(id));
}
