import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import * as check from '../../core/check.js';
import { CUSTOMER_CHECKS } from '../../core/customer.js';
import { decode } from '../../core/decode.js';
import { messageOf, RookeryError } from '../../core/errors.js';
import { checkName, checkRunId, parentIdOf } from '../../core/ids.js';
import { excessOf } from '../../core/json.js';
import { type AssistantMessage, hasAttachments, type Message } from '../../core/messages.js';
import { isReply, type Step } from '../../core/steps.js';
import type { RecordedNode, RecordedTask, Recording } from '../../ledger/recording.js';
import { checkMessage } from '../../runtime/options/history.js';
import { keyOf } from '../tasks.js';
import { FILE_REFERENCE, FORMAT, VERSION } from './format.js';

const { shape, string, integer, amount, boolean, record, anything, listOf, oneOf, refuse } = check;

const STATUSES =
  'running suspended completed max_rounds context_limit wall_clock stop_condition step_timeout stalled guardrail_blocked budget_exceeded credit_exhausted cancelled failed';

const checkError = shape({ name: string, message: string, code: string, status: anything, cause: record }, [
  'name',
  'message',
]);
const checkDecision = shape({ approved: boolean, reason: string, args: anything, always: boolean }, ['approved']);
const tokens = ['inputTokens', 'outputTokens', 'cachedInputTokens', 'costUsd'];

/** Only what the replay reads is checked of these two, which a later release may add to. */
const some =
  (checks: Record<string, check.Check>): check.Check =>
  (value, path) => {
    record(value, path);
    for (const [name, field] of Object.entries(value as object))
      if (Object.hasOwn(checks, name)) checks[name]?.(field, `${path}.${name}`);
  };
const checkMeta = some({
  ...CUSTOMER_CHECKS,
  singleTurn: boolean,
  toolsEnabled: boolean,
  maxRounds: integer(0),
  completionPhrases: listOf(string),
});
const checkData = some({
  callId: string,
  failure: string,
  stopReason: string,
  value: string,
  error: checkError,
  offer: shape({ model: string, system: string, tools: check.mapOf(string) }, ['model', 'system', 'tools']),
});

const CHECKS = {
  engine: shape(
    {
      id: string,
      kind: oneOf('engine', 'item', 'group'),
      purpose: string,
      conversation: string,
      originTask: string,
      meta: record,
      agent: string,
    },
    ['id', 'kind', 'purpose'],
  ),
  task: shape(
    {
      nodeId: string,
      taskId: checkName,
      status: oneOf(...STATUSES.split(' ')),
      reason: string,
      error: checkError,
      degraded: string,
      meta: checkMeta,
      hadHistory: boolean,
      approvals: listOf(shape({ callId: string, decision: checkDecision }, ['callId'])),
    },
    ['nodeId', 'taskId', 'status', 'approvals'],
  ),
  step: shape(
    {
      n: integer(1),
      kind: oneOf('input', 'model', 'summary', 'tool', 'handoff'),
      label: string,
      status: oneOf('begun', 'done', 'failed', 'lost'),
      attempt: integer(1),
      beganAt: amount,
      endedAt: amount,
      message: (value, path) => checkMessage(value, path),
      usage: shape(
        { ...Object.fromEntries(tokens.map((name) => [name, amount])), estimated: boolean, unpriced: boolean },
        tokens,
      ),
      degraded: string,
      data: checkData,
    },
    ['n', 'kind', 'label', 'status', 'beganAt'],
  ),
  file: shape({ id: integer(1), data: string }, ['id', 'data']),
  end: shape({ lines: integer(1) }, ['lines']),
};

const ROLES: Partial<Record<Step['kind'], Message['role']>> = {
  input: 'user',
  summary: 'user',
  model: 'assistant',
  tool: 'tool',
};

function checkHeader({ type, format, version }: Record<string, unknown>): void {
  if (type !== 'header' || format !== FORMAT) refuse('this is not a file that `rookery export` wrote.');
  integer(1)(version, 'version');
  if (Number(version) > VERSION)
    refuse(`the file has version ${version}, and this Rookery reads up to ${VERSION}. Upgrade Rookery.`);
}

/** Takes a file's lines in order, and refuses one that does not fit those before it. */
class Reader {
  readonly recording: Recording = { nodes: [], tasks: [] };
  hasEnded = false;
  #count = 0;
  readonly #known = new Set<string | null>();
  readonly #files = new Map<string, string>();

  read(text: string): void {
    if (this.hasEnded) refuse('there is more after the end line.');
    const excess = excessOf(text, Number.POSITIVE_INFINITY);
    if (excess) refuse(`it is ${excess}.`);
    const parsed = JSON.parse(text);
    record(parsed, 'a line');
    if (this.#count++ === 0) checkHeader(parsed);
    else this.#add(parsed);
  }

  #add({ type, ...fields }: ReturnType<typeof JSON.parse>): void {
    oneOf(...Object.keys(CHECKS))(type, 'type');
    CHECKS[type as keyof typeof CHECKS](fields, type);
    if (type === 'engine') this.#addNode(fields);
    else if (type === 'task') this.#addTask(fields);
    else if (type === 'step') this.#addStep(fields);
    else if (type === 'file') this.#files.set(FILE_REFERENCE + fields.id, fields.data);
    else if (fields.lines !== this.#count)
      refuse(
        `the file should have ${fields.lines} lines, and has ${this.#count}. If you added or removed some, correct this number.`,
      );
    else this.hasEnded = true;
  }

  #addNode(node: RecordedNode): void {
    if (this.#known.size === 0) checkRunId(node.id, 'engine.id');
    else if (!this.#known.has(parentIdOf(node.id))) refuse(`no line before it has the parent of ${node.id}.`);
    if (this.#known.has(node.id)) refuse(`the engine ${node.id} is there twice.`);
    this.#known.add(node.id);
    this.recording.nodes.push(node);
  }

  #addTask(task: RecordedTask): void {
    if (!this.#known.has(task.nodeId)) refuse(`no line before it has the engine ${task.nodeId}.`);
    if (this.#known.has(keyOf(task))) refuse(`the task ${task.taskId} is there twice.`);
    this.#known.add(keyOf(task));
    this.recording.tasks.push({ ...task, steps: [] });
  }

  #addStep(step: Step): void {
    const { steps } = this.recording.tasks.at(-1) ?? refuse('a step must follow its task.');
    const { n, kind, status, message, data } = step;
    if (n <= (steps.at(-1)?.n ?? 0)) refuse(`step ${n} follows step ${steps.at(-1)?.n}.`);
    const needsMessage = kind !== 'handoff' && (status === 'done' || (kind === 'tool' && status === 'failed'));
    if ((needsMessage || message) && message?.role !== ROLES[kind])
      refuse(`a step of the kind ${kind} needs a message with the role ${ROLES[kind]}.`);
    const calls = (steps.findLast(isReply)?.message as AssistantMessage | undefined)?.toolCalls ?? [];
    if (kind === 'tool' && !calls.some(({ id }) => id === data?.callId))
      refuse(`the reply before it has no call ${data?.callId}.`);
    // Such a result is parsed when it is read.
    if (data?.value ?? (data?.json && data.edited === undefined)) JSON.parse(data.value ?? message?.content ?? '');
    if (hasAttachments(message)) {
      const dataOf = (name: string) =>
        this.#files.get(name) ?? refuse(`no line before it has the ${name.slice(0, 40)}.`);
      if (message.images) message.images = message.images.map(dataOf);
      for (const file of message.files ?? []) file.data = dataOf(file.data);
    }
    steps.push(step);
  }
}

export async function readExport(path: string | URL): Promise<Recording> {
  const reader = new Reader();
  const failure = (what: string, cause?: unknown) => new RookeryError('invalid_recording', `${path}${what}`, { cause });
  const input = Readable.from(decode(createReadStream(path)));
  let number = 0;
  let isReading = true;
  try {
    for await (const text of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      number++;
      isReading = false;
      if (text.trim() !== '') reader.read(text);
      isReading = true;
    }
  } catch (cause) {
    if (isReading) throw failure(` cannot be read: ${messageOf(cause)}`, cause);
    const why =
      cause instanceof SyntaxError ? `it is cut short, or is not valid JSON (${cause.message}).` : messageOf(cause);
    throw failure(`, line ${number}: ${why}`, cause);
  } finally {
    input.destroy();
  }
  if (number === 0) throw failure(' is empty.');
  if (!reader.hasEnded)
    throw failure(`, line ${number}: the file stops here, with no end line, so it has been cut short.`);
  return reader.recording;
}
