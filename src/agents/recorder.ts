// Writes jobs' events to the ledger for whoever follows them. No job ever waits for it.
import type { EngineEvent } from '../core/events.js';
import { groupBy } from '../core/group.js';
import { runIdOf } from '../core/ids.js';
import { harmless, type Logger } from '../core/logger.js';
import type { EventChunk } from '../ledger/jobs.js';
import type { LedgerHandle } from '../ledger/open.js';
import { Backlog } from '../task/backlog.js';

const FLUSH_MS = 100;

/** Text that is joined to a waiting event escapes the backlog's limit on bytes. */
const MAX_JOINED_LENGTH = 4_096;

/** Each worker counts `seq` from 1, so each take of a job gets a range of its own, above the last. */
const SEQ_RANGE = 2 ** 32;

/** A conversation records only its live text, each piece with its model step and its place in that step's text. */
export type Recorded = EngineEvent & { draft?: { step: number; offset: number } };

/** Records a job's events, from when a process takes the job until it lets go. */
export interface Tape {
  hear(event: Recorded): void;
  /** Asks for the last write at once. Without `hasResult`, the event with the result is left out: for followers, the task goes on. */
  close(hasResult: boolean): void;
  /** Drops what has not been written. */
  discard(): void;
}

interface Reel {
  id: string;
  takes: number;
  backlog: Backlog;
}

export class Recorder {
  readonly #unwritten = new Set<Reel>();
  #due = false;

  constructor(
    private readonly ledger: LedgerHandle,
    private readonly logger: Logger,
  ) {}

  open(id: string, takes: number): Tape {
    const reel = { id, takes, backlog: new Backlog(id) };
    let last: EngineEvent | undefined;
    return {
      hear: (event) => {
        if ((event.type === 'turn_complete' || event.type === 'item_complete') && event.engineId === id) last = event;
        else this.#record(reel, event);
      },
      close: (hasResult) => {
        if (hasResult && last) this.#record(reel, last);
        void this.#flush([reel]);
      },
      discard: () => {
        reel.backlog = new Backlog(id);
        this.#unwritten.delete(reel);
      },
    };
  }

  #record(reel: Reel, event: Recorded): void {
    const newest: Recorded | undefined = reel.backlog.newest;
    const isText = event.type === 'text_delta' || event.type === 'reasoning_delta';
    const follows =
      isText &&
      newest?.type === event.type &&
      newest.engineId === event.engineId &&
      newest.draft?.step === event.draft?.step;
    if (follows && newest.text.length + event.text.length <= MAX_JOINED_LENGTH) newest.text += event.text;
    else reel.backlog.push({ ...withoutAttachments(event), seq: event.seq + (reel.takes - 1) * SEQ_RANGE });
    this.#unwritten.add(reel);
    this.#schedule();
  }

  #flush(reels: Reel[]): Promise<unknown> {
    const unwritten = reels.filter((reel) => this.#unwritten.delete(reel));
    const writes = [...groupBy(unwritten, ({ id }) => runIdOf(id))].map(([runId, ofRun]) =>
      harmless(this.logger, 'Recording events', () => this.ledger.call('addEvents', { runId, chunks: ofRun.map(cut) })),
    );
    return Promise.all(writes);
  }

  /** One write at a time. While the ledger is slow, events wait in their backlogs, which are bounded. */
  #schedule(): void {
    if (this.#due) return;
    this.#due = true;
    setTimeout(async () => {
      await this.#flush([...this.#unwritten]);
      this.#due = false;
      if (this.#unwritten.size > 0) this.#schedule();
    }, FLUSH_MS).unref();
  }
}

/** The ledger has them once already. */
function withoutAttachments(event: Recorded): Recorded {
  if (event.type !== 'turn_complete') return event;
  const messages = event.result.messages.map((message) => ({ ...message, images: undefined, files: undefined }));
  return { ...event, result: { ...event.result, messages } };
}

function cut({ id, takes, backlog }: Reel): EventChunk {
  const events = Array.from({ length: backlog.size }, () => backlog.shift());
  // A sub-agent's schema may turn its output into anything.
  return { id, takes, body: JSON.stringify(events, (_, value) => (typeof value === 'bigint' ? String(value) : value)) };
}
