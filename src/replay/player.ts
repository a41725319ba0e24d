// Answers a replayed tree from its recording, in place of its tools, its approvers and perhaps its models.
import { groupBy } from '../core/group.js';
import { nameOf, parentIdOf } from '../core/ids.js';
import type { ToolCall, ToolMessage } from '../core/messages.js';
import { CANCELLED, type Ending, failure, type Status } from '../core/result.js';
import { isReply, type Step, type ToolOutcome } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import type { TaskKey } from '../ledger/protocol.js';
import type { RecordedTask, Recording } from '../ledger/recording.js';
import type { ApprovalDecision } from '../ledger/waits.js';
import { lastReply } from '../runtime/call/transcript.js';
import { TRANSFER } from '../runtime/options/agents.js';
import { DELEGATED_TASK } from '../runtime/tools/delegations.js';
import { childIdFor } from '../runtime/tree/names.js';
import type { StandIn, StandInCall } from '../runtime/tree/types.js';
import type { Playback, ToolAnswer } from '../threads/protocol.js';
import { Unchecked } from '../tools/arguments.js';
import { callsIn, isUnfinished, keyOf, type RecordedCall, signatureOf, wasCutShort } from './tasks.js';

/** Rookery's own tools that reach nothing but the tree's other engines. */
const AGENT_TOOLS = /^(delegate|wait_for_agents|inspect_agent|message_agent|stop_agent|read_report)$/;

const NOT_RECORDED: ToolOutcome = {
  failure: 'not_recorded',
  content: 'Not run: this is a replay, and the recording has no result for this tool with these arguments.',
};

const UNANSWERED: ToolOutcome = { failure: 'cancelled', content: 'Not run: the recording ends before this result.' };

const PLAYED_OUT = failure({
  name: 'RookeryError',
  code: 'not_recorded',
  message: 'The task asks the model for another reply, and the recording has no more.',
});

interface Entry extends RecordedCall {
  task: RecordedTask;
  used?: true;
}

/**
 * Returns a call's recorded result, or undefined if the tool never ran. A module tool validates its own arguments, so
 * its recorded `bad_arguments` is returned as a result.
 */
function outcomeOf({ step }: Entry, args?: unknown): ToolOutcome | undefined {
  if (!step?.message) return undefined;
  const { failure: why, error, json, value, notes, edited } = step.data ?? {};
  if (/^(denied|unknown_tool|cut)$/.test(`${why}`) || (why === 'bad_arguments' && !(args instanceof Unchecked)))
    return undefined;
  const { content: told, images, files } = step.message as ToolMessage;
  // The approver's edit is made again, and adds its first line to the result again.
  const content = edited === undefined ? told : told.slice(told.indexOf('\n') + 1);
  return { content, images, files, failure: why, error, json, value, notes };
}

/**
 * The ending for a task that has used up its recorded replies. If the recorded task ended by itself at this point, the
 * replay should not have asked for more, so it fails.
 */
function endingOf(task: RecordedTask): Ending {
  const { status, reason, error } = task;
  if (isUnfinished(task)) return CANCELLED;
  const wasOwnDoing = /^(completed|max_rounds|stalled)$/.test(status) || error?.code === 'output_invalid';
  return wasOwnDoing ? PLAYED_OUT : { status: status as Status, reason, error: error as Ending['error'] };
}

const isObjection = ({ kind, label }: Step) => kind === 'input' && label === 'verify';

/** What `code.verify` said each time that it failed, by the number of replies before. */
function objectionsIn({ steps, status, error }: RecordedTask): Map<number, string> {
  const objections = new Map<number, string>();
  let replies = 0;
  for (const step of steps) {
    if (isReply(step)) replies++;
    else if (isObjection(step)) objections.set(replies, step.message?.content ?? '');
  }
  if (error?.code === 'verify_failed') objections.set(replies, error.message);
  // A limit ended the task before the model could be told, so the words were never stored.
  const endsOnAnswer = !lastReply(steps)?.toolCalls && steps.findLast((step) => step.message)?.kind === 'model';
  if (endsOnAnswer && status !== 'completed' && !error) objections.set(replies, 'The check failed.');
  return objections;
}

export class Player implements StandIn {
  readonly isolated = new Set<string>();
  readonly #tasks: Map<string, RecordedTask>;
  readonly #entries: Entry[];
  readonly #bySignature: Map<string, Entry[]>;
  /** A call that has been matched for its approval keeps that match for its result. */
  readonly #matched = new Map<string, Entry | undefined>();
  /** The recorded delegations whose children have been started again. */
  readonly #taken = new Set<Entry>();
  /** What parents said to their children, which a live parent says for itself. */
  readonly #saidByParents: Set<unknown>;

  constructor(
    recording: Recording,
    readonly hasModels: boolean,
  ) {
    this.#tasks = new Map(recording.tasks.map((task) => [keyOf(task), task]));
    this.#entries = recording.tasks.flatMap((task) =>
      [...callsIn(task).values()].flat().map((call) => ({ ...call, task })),
    );
    this.#bySignature = groupBy(this.#entries, ({ toolCall }) => signatureOf(toolCall));
    const messages = this.#entries.filter(({ toolCall }) => toolCall.name === 'message_agent');
    this.#saidByParents = new Set(messages.map(({ toolCall }) => Object(parseJson(toolCall.arguments)).text));
  }

  playbackFor(key: TaskKey, played: readonly Step[]): Playback | undefined {
    const task = this.#tasks.get(keyOf(key));
    if (!task) return this.hasModels ? undefined : { cues: [], stop: { after: 0, ending: PLAYED_OUT } };
    const replies: Step[] = [];
    const cues: Playback['cues'] = [];
    const isChild = parentIdOf(key.nodeId) !== null;
    for (const step of task.steps) {
      const isSteer = step.kind === 'input' && step.label === 'steer';
      const isCue = this.hasModels
        ? isSteer && !(isChild && this.#saidByParents.has(step.message?.content))
        : isSteer || (step.kind === 'summary' && step.status === 'done');
      if (isCue) cues.push({ after: replies.length, step });
      else if (isReply(step)) replies.push(step);
    }
    cues.splice(0, played.filter(({ data }) => data?.cued).length);
    const stop = { after: replies.length, ending: endingOf(task) };
    if (!this.hasModels) return { cues, replies, stop };
    return { cues, stop: wasCutShort(task) && !isChild ? stop : undefined };
  }

  /** A call that was never asked about is let through, and the comparison reports that it asked. */
  decide(key: TaskKey, toolCall: ToolCall): ApprovalDecision {
    return this.#match(key, toolCall)?.approval?.decision ?? { approved: true };
  }

  async answer(key: TaskKey, call: StandInCall): Promise<ToolAnswer> {
    const { toolCall, step, args, perform } = call;
    const entry = this.#match(key, toolCall);
    const recorded = entry && outcomeOf(entry, args);
    const wasCut = entry !== undefined && (!entry.step?.message || recorded?.failure === 'cancelled');
    if (perform && toolCall.name === 'delegate') {
      if (this.hasModels) return perform(args, this.#stepFor(key, call, entry));
      await this.#replayChild(key, call, entry);
    } else if (
      perform &&
      (toolCall.name.startsWith(TRANSFER)
        ? this.hasModels || !wasCut
        : this.hasModels && AGENT_TOOLS.test(toolCall.name))
    )
      return perform(args, step);
    return { outcome: recorded ?? (wasCut ? UNANSWERED : NOT_RECORDED) };
  }

  verify(key: TaskKey, played: readonly Step[]): ToolOutcome {
    const task = this.#tasks.get(keyOf(key));
    const objections = task ? objectionsIn(task) : new Map<number, string>();
    // A live model may finish after another number of replies, and then meets the same objections in turn.
    const next = this.hasModels
      ? [...objections.values()][played.filter(isObjection).length]
      : objections.get(played.filter(isReply).length);
    // The check's own output follows one line of Rookery's.
    return next === undefined ? { content: '' } : { failure: 'exit', content: next.slice(next.indexOf('\n') + 1) };
  }

  changesOf(childId: string): object {
    const reports = this.#entries
      .filter(({ task, toolCall }) => task.nodeId === parentIdOf(childId) && AGENT_TOOLS.test(toolCall.name))
      .flatMap(({ step }) => Object(parseJson(step?.message?.content ?? '')));
    const { changes = [], moreChanges } =
      reports.findLast(({ id, changes }) => id === nameOf(childId) && changes) ?? {};
    return { changes, moreChanges };
  }

  /** The next such call of this task, or else the nearest in the run, so that a model that asks again gets an answer. */
  #match(key: TaskKey, toolCall: ToolCall): Entry | undefined {
    const id = keyOf(key) + toolCall.id;
    if (this.#matched.has(id)) return this.#matched.get(id);
    const like = this.#bySignature.get(signatureOf(toolCall)) ?? [];
    const own = like.filter(({ task }) => keyOf(task) === keyOf(key));
    const next = own.find(({ used }) => !used);
    if (next) next.used = true;
    const entry = next ?? own.at(-1) ?? like.find(({ task }) => task.nodeId === key.nodeId) ?? like[0];
    this.#matched.set(id, entry);
    return entry;
  }

  /**
   * A child is named after the step that starts it. It gets the recorded child's name, and with that its recording, if it has
   * the same task, or else is the next one of that kind.
   */
  #stepFor(key: TaskKey, { args, step }: StandInCall, matched: Entry | undefined): number {
    const { agent } = args as { agent: string };
    const isFree = (entry: Entry) =>
      keyOf(entry.task) === keyOf(key) &&
      entry.step !== undefined &&
      !this.#taken.has(entry) &&
      entry.toolCall.name === 'delegate' &&
      Object(parseJson(entry.toolCall.arguments)).agent === agent;
    const entry = matched && isFree(matched) ? matched : this.#entries.find(isFree);
    if (entry) this.#taken.add(entry);
    // Beyond any recorded step of this engine.
    const last = [...this.#tasks.values()].findLast(({ nodeId }) => nodeId === key.nodeId)?.steps.at(-1)?.n ?? 0;
    return entry?.step?.n ?? last + step;
  }

  /**
   * Runs the child to its end, even if it originally ran in the background. The parent's view of its progress comes
   * from the parent's own recording.
   */
  async #replayChild(key: TaskKey, { args, perform }: StandInCall, entry: Entry | undefined): Promise<void> {
    const given = args as { agent: string };
    const step = entry?.step?.n;
    const nodeId = childIdFor(key.nodeId, given.agent, { step });
    if (step !== undefined && this.#tasks.has(keyOf({ nodeId, taskId: DELEGATED_TASK })))
      await perform?.({ ...given, background: false }, step);
  }
}
