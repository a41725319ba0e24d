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

/** One take of one job. */
interface Tape {
  id: string;
  takes: number;
  backlog: Backlog;
}

export class Recorder {
  readonly #unwritten = new Set<Tape>();
  #due = false;

  constructor(
    private readonly ledger: LedgerHandle,
    private readonly logger: Logger,
  ) {}

  /**
   * Records one take of a job. `close` asks for the last write at once. Unless it is told that the job has its result, the
   * event with the result is left out: for followers, the task goes on.
   */
  open(id: string, takes: number): { hear(event: EngineEvent): void; close(hasResult: boolean): void } {
    const tape = { id, takes, backlog: new Backlog(id) };
    let last: EngineEvent | undefined;
    return {
      hear: (event) => {
        if ((event.type === 'turn_complete' || event.type === 'item_complete') && event.engineId === id) last = event;
        else this.#record(tape, event);
      },
      close: (hasResult) => {
        if (hasResult && last) this.#record(tape, last);
        void this.#flush([tape]);
      },
    };
  }

  #record(tape: Tape, event: EngineEvent): void {
    const { newest } = tape.backlog;
    const isText = event.type === 'text_delta' || event.type === 'reasoning_delta';
    const follows = isText && newest?.type === event.type && newest.engineId === event.engineId;
    if (follows && newest.text.length + event.text.length <= MAX_JOINED_LENGTH) newest.text += event.text;
    else tape.backlog.push({ ...event, seq: event.seq + (tape.takes - 1) * SEQ_RANGE });
    this.#unwritten.add(tape);
    this.#schedule();
  }

  #flush(tapes: Tape[]): Promise<unknown> {
    const unwritten = tapes.filter((tape) => this.#unwritten.delete(tape));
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

function cut({ id, takes, backlog }: Tape): EventChunk {
  const events = Array.from({ length: backlog.size }, () => backlog.shift());
  // A sub-agent's schema may turn its output into anything.
  return { id, takes, body: JSON.stringify(events, (_, value) => (typeof value === 'bigint' ? String(value) : value)) };
}
