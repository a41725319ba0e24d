// What the page may ask of its server. Each is a POST of JSON to `api/<name>`.
import type { Json, ToolCall } from '../core/messages.js';
import type { AskedTurn } from '../core/steps.js';
import type { AccountBudget, Budget } from '../core/usage.js';
import type { OverviewOperations, SpendRow, UnstartedPost, WaitView } from '../ledger/overview.js';
import type {
  AccountOperations,
  Controls,
  Reads,
  RunView,
  Steerability,
  StepView,
  TimelineQuery,
  TranscriptQuery,
} from '../ledger/views.js';

/** An item's model call, as a conversation. */
export interface ItemCall {
  asked: AskedTurn[];
  reply?: { text: string; reasoning?: string; toolCalls?: ToolCall[] };
}

/** Without its images and files, which `attached` names. */
export interface FullStep extends StepView {
  attached?: string;
  /** The digest of the system prompt that it was made under. */
  system?: string;
  /** For a tool call that someone was asked to approve. */
  approval?: Pick<WaitView, 'status' | 'resolution' | 'decidedAt'>;
  itemCall?: ItemCall;
}

export interface Transcript {
  steps: FullStep[];
  /** The outputs of an item's completed tasks. */
  values: Record<string, Json>;
  /** Steering messages that the engine has yet to read. */
  mail: { id: number; text: string }[];
  /** For an engine. */
  steerability?: Steerability;
  /** For the root of a conversation. */
  posts: UnstartedPost[];
}

export interface RunAnswer extends RunView {
  /** The open ones, with those for a person first. */
  waits: WaitView[];
}

type Listings = 'inbox' | 'inboxSize' | 'waitsById' | 'timers' | 'conversationViews' | 'agents';

export interface Api
  extends Pick<Reads, 'runs' | 'timeline'>,
    Pick<Controls, 'cancel'>,
    Pick<AccountOperations, 'accounts'>,
    Pick<OverviewOperations, Listings> {
  /** Null if the run is still at the version `since`. */
  run(query: TimelineQuery): RunAnswer | null;
  transcript(query: TranscriptQuery): Transcript;
  systemPrompt(args: { runId: string; digest: string }): string | null;
  /** For today and the days before it, with one row for each day, agent and model. */
  spend(args: { days: number }): { today: number; rows: SpendRow[] };

  /** `args` is JSON text, so that no number is rounded on its way. */
  decide(args: { id: string; approved: boolean; reason?: string; args?: string }): null;
  /** With `json`, the text is parsed as JSON. Otherwise it is converted to the type that the wait's schema asks for. */
  answer(args: { id: string; text: string; json?: boolean }): null;
  /** The same `key` again does nothing. */
  send(args: { nodeId: string; text: string; key?: string }): null;
  /** If the limits are no longer those in `was`, these two change nothing and return them. */
  setBudget(args: { id: string; budget: Budget; was?: Budget }): Budget | null;
  setAccount(args: { name: string; budget: AccountBudget; was?: AccountBudget }): AccountBudget | null;
  /** Returns the new run's id. */
  fork(args: { runId: string; name?: string; before?: string }): string;
  delete(args: { runId: string }): null;
}

/** The server's clock, so that a browser whose own is wrong still times open steps rightly. */
export const CLOCK_HEADER = 'rookery-now';
