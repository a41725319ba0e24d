// A reader's position in a conversation's events, and the events that follow it.
import { crc32 } from 'node:zlib';
import { refuse } from '../core/check.js';
import type { EventBody } from '../core/events.js';
import { parentIdOf } from '../core/ids.js';
import type { AssistantMessage } from '../core/messages.js';
import type { Status } from '../core/result.js';
import { argumentsOf, isReply } from '../core/steps.js';
import type { Mark } from '../ledger/inbox.js';
import { resultOfTool } from '../runtime/call/transcript.js';
import { eventsOf } from '../task/audience.js';
import { eventsOfClosing, eventsOfOpening } from '../task/waits.js';
import { resultOfPost } from './result.js';
import type { ConversationEvent } from './types.js';

export const DELTAS = ['reasoning_delta', 'text_delta'] as const;

type Body = EventBody | { type: 'child_started'; name: string } | { type: 'child_ended'; status: Status };

type Delta = (typeof DELTAS)[number];

/** How much of the root's reply in progress the follower has, with a checksum to tell whether it begins the stored text. */
type Shown = { step: number } & Record<Delta, { length: number; sum: number }>;

const NOTHING = { length: 0, sum: 0 };

/** `seq` counts marks in steps of this size, which leaves room for the live text between two of them. */
const SEQ_PER_MARK = 2 ** 22;

const fresh = (step: number): Shown => ({ step, reasoning_delta: NOTHING, text_delta: NOTHING });

/** Over UTF-16, since a piece of text may end in the middle of a character. */
const sumOf = (text: string, before = 0) => (text ? crc32(Buffer.from(text, 'utf16le'), before) : before);

function subjectOf(mark: Mark): string | undefined {
  return 'wait' in mark ? mark.wait.nodeId : 'nodeId' in mark ? mark.nodeId : undefined;
}

export class Position {
  /** How many events of the next mark the follower already has. */
  #skip = 0;
  #shown = fresh(0);

  /** `mark` is the last one whose events it has all had. */
  constructor(
    private readonly runId: string,
    public mark: number,
  ) {}

  static at(runId: string, cursor: string): Position {
    if (!/^[\da-z]{1,10}(\.[\da-z]{1,10}){6}$/.test(cursor))
      refuse("options.after must be the cursor of one of a conversation's events.");
    const [mark = 0, skip = 0, step = 0, ...rest] = cursor.split('.').map((part) => Number.parseInt(part, 36));
    const position = new Position(runId, mark);
    position.#skip = skip;
    position.#shown = fresh(step);
    for (const type of DELTAS) position.#shown[type] = { length: rest.shift() ?? 0, sum: rest.shift() ?? 0 };
    return position;
  }

  /**
   * Yields the unseen part of a piece of live text that begins at `offset`. Yields nothing if the piece does not
   * continue the text that was shown.
   */
  *live(type: Delta, step: number, offset: number, piece: string): Generator<ConversationEvent> {
    const { length, sum } = this.#shown[type];
    // A cursor from the middle of a mark's events may already have had this text from the stored step.
    const text = this.#skip === 0 && step === this.#shown.step && offset <= length ? piece.slice(length - offset) : '';
    if (!text) return;
    this.#shown[type] = { length: length + text.length, sum: sumOf(text, sum) };
    const seq = this.mark * SEQ_PER_MARK + this.#shown.reasoning_delta.length + this.#shown.text_delta.length;
    yield this.#stamp({ type, text }, this.runId, { at: Date.now(), seq });
  }

  *pass(mark: Mark): Generator<ConversationEvent> {
    const engineId = subjectOf(mark) ?? this.runId;
    const { bodies, shown } = this.#eventsOf(mark, engineId === this.runId);
    const moveOn = () => {
      this.mark = mark.ref;
      this.#skip = 0;
      this.#shown = shown;
    };
    const rest = bodies.slice(this.#skip);
    if (rest.length === 0) moveOn();
    for (const [index, body] of rest.entries()) {
      const left = rest.length - 1 - index;
      if (left === 0) moveOn();
      else this.#skip++;
      yield this.#stamp(body, engineId, { at: mark.at, seq: mark.ref * SEQ_PER_MARK - left });
    }
  }

  #stamp(body: Body, engineId: string, when: { at: number; seq: number }): ConversationEvent {
    const shown = this.#shown;
    const parts = [
      this.mark,
      this.#skip,
      shown.step,
      ...DELTAS.flatMap((type) => [shown[type].length, shown[type].sum]),
    ];
    const cursor = parts.map((part) => part.toString(36)).join('.');
    return { ...body, runId: this.runId, engineId, parentId: parentIdOf(engineId), attempt: 1, ...when, cursor };
  }

  /** Takes back live text that will never be stored. */
  #reset(): EventBody[] {
    return DELTAS.some((type) => this.#shown[type].length > 0) ? [{ type: 'text_reset' }] : [];
  }

  /** The same mark from the same position always produces the same events, which is what lets a cursor count them. */
  #eventsOf(mark: Mark, isRoot: boolean): { bodies: Body[]; shown: Shown } {
    const unchanged = (bodies: Body[]) => ({ bodies, shown: this.#shown });
    switch (mark.kind) {
      case 'task':
        return unchanged([{ type: 'task_started', taskId: mark.taskId }]);
      case 'child':
        return unchanged([{ type: 'child_started', name: mark.name }]);
      case 'child_ended':
        return unchanged([{ type: 'child_ended', status: mark.status }]);
      case 'wait':
        return unchanged(eventsOfOpening(mark.wait));
      case 'waited':
        return unchanged(eventsOfClosing(mark.wait));
      case 'result': {
        const result = resultOfPost(mark.ending, mark.work);
        return { bodies: [...this.#reset(), { type: 'turn_complete', taskId: mark.taskId, result }], shown: fresh(0) };
      }
    }
    const { step, kind } = mark;
    const { n, label: name, data: { callId = '' } = {} } = step;
    if (step.kind === 'tool') {
      if (kind === 'end') return unchanged([{ type: 'tool_end', callId, name, ...resultOfTool(step) }]);
      const call = (mark.reply as AssistantMessage | undefined)?.toolCalls?.find(({ id }) => id === callId);
      const args = step.data?.allowed
        ? JSON.parse(step.data.allowed.json)
        : (step.data?.edited ?? (call && argumentsOf(call)));
      return unchanged([{ type: 'tool_start', callId, name, args }]);
    }
    if (mark.progress)
      return { bodies: [...this.#reset(), { type: 'task_progressed', ...mark.progress }], shown: fresh(n) };
    if (kind === 'begin') return unchanged([]);

    const reply = isReply(step) ? (step.message as AssistantMessage) : undefined;
    const stored = { reasoning_delta: reply?.reasoning ?? '', text_delta: reply?.content ?? '' };
    const isLive = isRoot && step.kind === 'model';
    const had = isLive ? this.#shown : fresh(n);
    const goesOn = DELTAS.every(
      (type) =>
        stored[type].length >= had[type].length && sumOf(stored[type].slice(0, had[type].length)) === had[type].sum,
    );
    const deltas = DELTAS.map((type) => ({ type, text: stored[type].slice(goesOn ? had[type].length : 0) }));
    const bodies = [...(goesOn ? [] : this.#reset()), ...deltas.filter(({ text }) => text), ...eventsOf(step)];
    return isLive ? { bodies, shown: fresh(0) } : unchanged(bodies);
  }
}
