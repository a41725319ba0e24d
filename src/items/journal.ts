// What an item's earlier runs recorded, and which of it a rerun keeps.
import type { ErrorInfo } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import type { AskedTurn, Step, StepData } from '../core/steps.js';

type Notes = {
  /** The same for the same step in every run: made of its parent's key, its label and its ordinal there. */
  key: string;
  parent?: string;
  idempotencyKey: string;
  /** The `place` of the latest result that the code had seen when it asked for this step. */
  after: number;
  /** Which branch of a `Promise.all` asked for the step. */
  branch?: string;
  /** Where the step comes in the order of finishing. One that was interrupted has no place. */
  place?: number;
  value?: Json;
  model?: string;
  unsafe?: true;
  /** An instrumented request, known by its content, and so never out of date. */
  request?: true;
  /** What was new in that request, and the digest of its system prompt. */
  asked?: AskedTurn[];
  system?: string;
  /** A stream that its reader left early. */
  partial?: true;
  /** A failure that a rerun was asked to try again. */
  again?: true;
  /** How many tries in a row ended with their process. */
  crashes?: number;
};

export interface Entry extends Omit<Step, 'data'> {
  data: Omit<StepData, 'notes'> & { notes: Notes };
}

const notesOf = (entry: Entry) => entry.data.notes;

/** The latest try of each step, by key. */
export function readJournal(steps: readonly Step[]): Map<string, Entry> {
  return new Map((steps as Entry[]).map((entry) => [notesOf(entry).key, entry]));
}

/** Whether a rerun takes the step's result from the record. */
export function isSettled(entry: Entry): boolean {
  return notesOf(entry).place !== undefined && !notesOf(entry).again;
}

function stepsAround(entry: Entry, journal: ReadonlyMap<string, Entry>): Entry[] {
  const parent = journal.get(notesOf(entry).parent ?? '');
  return parent ? [parent, ...stepsAround(parent, journal)] : [];
}

/** The steps that the same code will ask for again: all but those inside a step that is replayed. */
export function stepsToCome(journal: ReadonlyMap<string, Entry>): Entry[] {
  return [...journal.values()].filter((entry) => !stepsAround(entry, journal).some(isSettled));
}

function isFailure(entry: Entry): boolean {
  return entry.status === 'failed' && notesOf(entry).place !== undefined && !notesOf(entry).request;
}

/** Failures after which the code asked for no other step. Others are replayed, since the code's later course rests on them. */
export function trailingFailures(entries: readonly Entry[]): Entry[] {
  const passed = entries.reduce((latest, entry) => Math.max(latest, notesOf(entry).after), 0);
  return entries.filter((entry) => isFailure(entry) && (notesOf(entry).place ?? 0) > passed);
}

export function toTryAgain(entry: Entry): Entry {
  return { ...entry, data: { ...entry.data, notes: { ...notesOf(entry), again: true } } };
}

function isCausedBy(error: ErrorInfo | undefined, cause: ErrorInfo | undefined): boolean {
  return error !== undefined && (error.message === cause?.message || isCausedBy(error.cause, cause));
}

/** For a failed item: its finished steps stay, and the failures that ended it, or else all of them, are tried again. */
export function withoutFailures(entries: readonly Entry[], error: ErrorInfo | undefined): Entry[] {
  const failures = entries.filter(isFailure);
  const fatal = [...trailingFailures(entries), ...failures.filter((entry) => isCausedBy(error, entry.data.error))];
  const again = new Set(fatal.length > 0 ? fatal : failures);
  const isCutStream = ({ data }: Entry) =>
    data.notes.partial || (data.notes.request && data.stopReason === 'incomplete');
  return entries.filter((entry) => !isCutStream(entry)).map((entry) => (again.has(entry) ? toTryAgain(entry) : entry));
}

/**
 * For a degraded item: its degraded steps go, with the steps around them and those that may have used their values.
 * If only the result was degraded, any step may be to blame, so all go. An unsafe step stays, with all that is in it.
 */
export function withoutDegraded(journal: ReadonlyMap<string, Entry>): Entry[] {
  const lineage = (entry: Entry) => [entry, ...stepsAround(entry, journal)];
  const entries = [...journal.values()];
  const free = entries.filter((entry) => !lineage(entry).some((outer) => notesOf(outer).unsafe));
  const degraded = free.filter((entry) => entry.degraded);
  const first = degraded.reduce((earliest, entry) => Math.min(earliest, notesOf(entry).place ?? 0), Infinity);
  const later = free.filter((entry) => !notesOf(entry).request && notesOf(entry).after >= first);
  const blamed = entries.some((entry) => entry.degraded) ? [...degraded, ...later] : free;
  const dropped = new Set(blamed.flatMap(lineage));
  return entries.filter((entry) => !dropped.has(entry));
}
