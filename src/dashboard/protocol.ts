// What the page may ask of its server. Each is a POST of JSON to `api/<name>`.
import type { Json } from '../core/messages.js';
import type { Budget } from '../core/usage.js';
import type { Controls, Reads, RunView, StepView, TimelineQuery, TranscriptQuery } from '../ledger/views.js';
import type { Decision } from '../ledger/waits.js';

export interface Transcript {
  /** Without their images and files, which `attached` names. */
  steps: (StepView & { attached?: string })[];
  /** The outputs of an item's completed tasks. */
  values: Record<string, Json>;
  /** Steering messages that the engine has yet to read. */
  mail: { id: number; text: string }[];
}

export interface Api extends Pick<Reads, 'runs' | 'timeline'>, Pick<Controls, 'cancel'> {
  /** Null if the run is still at the version `since`. */
  run(query: TimelineQuery): RunView | null;
  transcript(query: TranscriptQuery): Transcript;
  decide(args: { id: string } & Decision): null;
  send(args: { nodeId: string; text: string }): null;
  setBudget(args: { id: string; budget: Budget }): null;
}

/** The server's clock, so that a browser whose own is wrong still times open steps rightly. */
export const CLOCK_HEADER = 'rookery-now';
