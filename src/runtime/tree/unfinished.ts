// The tasks that an engine has begun and not completed.

import { RookeryError } from '../../core/errors.js';
import { nameOf } from '../../core/ids.js';
import { isPause, type Status } from '../../core/result.js';
import { isReply, type Step } from '../../core/steps.js';
import { clip } from '../../core/text.js';
import type { Ledger, Operations, TaskKey } from '../../ledger/protocol.js';
import type { CallRequest } from '../call/requests.js';
import { lastReply, workIn } from '../call/transcript.js';

/** What the ledger keeps of a request, beside its prompt. */
export interface TaskMeta
  extends Pick<
    CallRequest,
    'singleTurn' | 'maxRounds' | 'completionPhrases' | 'toolsEnabled' | 'toolChoice' | 'context' | 'accounts'
  > {
  tools?: string[];
  /** Digests of the options that the answer rests on, by name, as the task's latest call had them. */
  basis?: Record<string, string>;
  /** The digest under which the run keeps the system prompt that the task began with. */
  system?: string;
  /** The call had a schema or a history, which the ledger does not hold. */
  needsCaller?: true;
}

interface Owner {
  services: { ledger: Ledger };
  write<K extends keyof Operations>(
    operation: K,
    args: Parameters<Operations[K]>[0],
  ): Promise<ReturnType<Operations[K]>>;
}

/** How many characters of each call's arguments and result a notice quotes: enough to recognise it. */
const NOTICE_LENGTH = 500;

/** As many as can wait in an engine's queue, and so pause together. */
const MAX_PAUSED = 1_000;

export class Unfinished {
  /** The latest task, if it may have left a round open. */
  interrupted: string | undefined;
  #paused: CallRequest[] = [];
  #latest: CallRequest | undefined;

  /** What `resume` continues: the calls that paused, oldest first, or else the latest. */
  get next(): CallRequest | undefined {
    return this.#paused[0] ?? this.#latest;
  }

  record(request: CallRequest, status: Status, open = false): void {
    const known = this.#paused.findIndex(({ taskId }) => taskId === request.taskId);
    if (isPause(status) && known < 0) this.#paused = [...this.#paused, request].slice(-MAX_PAUSED);
    // A new call that runs to its end shows that the caller has moved on from the paused ones.
    if (!isPause(status)) this.#paused = known < 0 ? [] : this.#paused.toSpliced(known, 1);
    this.#latest = status === 'completed' ? undefined : request;
    if (!request.history) this.interrupted = open ? request.taskId : undefined;
  }
}

/** The request that continues an engine's latest task, for a process that did not start it. */
export async function storedRequest(ledger: Ledger, id: string): Promise<CallRequest> {
  const task = await ledger.call('lastTask', { nodeId: id });
  const steps = task ? (await ledger.call('steps', { nodeId: id, taskId: task.taskId })).steps : [];
  const prompt = workIn(steps).messages[0];
  if (!task || task.status === 'completed' || prompt?.role !== 'user') {
    throw new RookeryError('nothing_to_resume', `The engine ${id} has no unfinished call.`);
  }
  const { tools: _, basis: __, system: ___, needsCaller, ...options } = task.meta as TaskMeta;
  if (needsCaller) {
    const message = `The task ${task.taskId} has an output schema or a history, which the ledger does not hold. Run it again with that taskId.`;
    throw new RookeryError('nothing_to_resume', message);
  }
  return { ...options, prompt, taskId: task.taskId, taskName: task.name };
}

const BEGUN = '(begun, outcome unknown)';
const OVERTAKEN = 'a later task took over';

/**
 * Settles the round that the last task left open, and returns a notice about it for the new task. The round stays out of the
 * conversation, since that task may yet be continued. The model may now make the calls that never began, so those are
 * given up, or continuing would make them a second time. Their steps move `numbers.last` on.
 */
export async function setAside(owner: Owner, key: TaskKey, numbers: { last: number }): Promise<string | undefined> {
  const { ledger } = owner.services;
  const [{ steps }, appended, withdrawn] = await Promise.all([
    ledger.call('steps', key),
    ledger.call('appended', key),
    owner.write('withdraw', { ...key, reason: OVERTAKEN }),
  ]);
  const reply = steps.findLast(isReply);
  const open = reply && !appended.includes(reply.n) ? (lastReply(steps)?.toolCalls ?? []) : [];
  const content = `Not run: ${OVERTAKEN}.`;
  const line = (name: string, args: string, result: string) =>
    `- ${name}(${clip(args, NOTICE_LENGTH)}): ${clip(result, NOTICE_LENGTH)}`;

  const own = open.map(async ({ id: callId, name, arguments: args }) => {
    const begun = steps.find(({ n, data }) => n > (reply?.n ?? 0) && data?.callId === callId);
    if (begun) return line(name, args, begun.message?.content ?? BEGUN);
    const now = Date.now();
    const step: Step = {
      n: ++numbers.last,
      kind: 'tool',
      label: name,
      status: 'failed',
      attempt: 1,
      beganAt: now,
      endedAt: now,
      message: { role: 'tool', callId, name, content, isError: true },
      data: { callId, failure: 'cancelled' },
    };
    await owner.write('finish', { ...key, step });
    return line(name, args, content);
  });
  const below = withdrawn
    .filter(({ engineId }) => engineId !== key.nodeId)
    .map(({ engineId, kind, name, args }) =>
      line(`${nameOf(engineId)}'s ${name}`, JSON.stringify(args), kind === 'approval' ? content : BEGUN),
    );
  const lines = [...(await Promise.all(own)), ...below];
  return lines.length > 0 ? `[Your previous task was interrupted after these calls]\n${lines.join('\n')}` : undefined;
}
