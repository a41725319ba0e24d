// A reply as AG-UI events. One run lasts until the task ends or needs its owner.
import type { Ask, Call, End, Part, SubAgent } from '../reply.js';
import type { Translation } from '../stream.js';

type Event = { type: string; [field: string]: unknown };

interface Message {
  id: string;
  role: 'assistant' | 'reasoning' | 'tool';
  content: string;
  subagentRunId?: string;
  toolCalls?: object[];
  toolCallId?: string;
}

export interface Run {
  threadId: string;
  runId: string;
  taskId: string;
  /** The client's messages up to and including the prompt. They are only sent back to it, as the start of a snapshot. */
  earlier: unknown[];
  /** The client has some of this reply from an earlier run. */
  hasSome: boolean;
  /** The interrupts that this run answers. All that came before the first answer is sent as one snapshot. */
  resumed: string[];
}

const APPROVAL_SCHEMA = {
  type: 'object',
  properties: { approved: { type: 'boolean' }, reason: { type: 'string' } },
  required: ['approved'],
};

function interruptOf({ wait: { id, kind, data, dueAt, schema }, call }: Ask) {
  const isApproval = kind === 'approval';
  return {
    id,
    reason: isApproval ? 'tool_call' : 'input_required',
    message: isApproval ? `Allow ${call.name}?` : Object(data).question?.toString(),
    toolCallId: call.id,
    subagentRunId: call.agent,
    responseSchema: isApproval ? APPROVAL_SCHEMA : schema,
    expiresAt: dueAt && new Date(dueAt).toISOString(),
    metadata: data === undefined ? undefined : { data },
  };
}

function startOf({ id, name, parent }: SubAgent): Event {
  return { type: 'SUBAGENT_STARTED', subagentRunId: id, name, parentSubagentRunId: parent };
}

/** The events that go before and after a message's text, and the type of those that carry it. */
function framing({ id: messageId, role, subagentRunId }: Message) {
  const ids = { messageId, subagentRunId };
  const events = (...types: string[]): Event[] => types.map((type) => ({ type, ...ids }));
  return role === 'reasoning'
    ? {
        start: [...events('REASONING_START'), { type: 'REASONING_MESSAGE_START', ...ids, role }],
        content: { type: 'REASONING_MESSAGE_CONTENT', ...ids },
        end: events('REASONING_MESSAGE_END', 'REASONING_END'),
      }
    : {
        start: [{ type: 'TEXT_MESSAGE_START', ...ids, role }],
        content: { type: 'TEXT_MESSAGE_CONTENT', ...ids },
        end: events('TEXT_MESSAGE_END'),
      };
}

export class AgUiStream implements Translation {
  /** The reply so far, as the client has it. */
  readonly #messages = new Map<string, Message>();
  readonly #agents = new Map<string, SubAgent>();
  #open: Message | undefined;
  #step = 0;
  #childMessages = 0;
  #isCatchingUp: boolean;

  constructor(private readonly run: Run) {
    this.#isCatchingUp = run.resumed.length > 0;
  }

  start(): Event[] {
    const { threadId, runId, hasSome } = this.run;
    const started = { type: 'RUN_STARTED', threadId, runId };
    return hasSome && !this.#isCatchingUp ? [started, this.#snapshot()] : [started];
  }

  *translate(part: Part): Generator<Event> {
    const isNew = part.type === 'end' || (part.type === 'answered' && this.run.resumed.includes(part.wait.id));
    if (this.#isCatchingUp && isNew) {
      this.#isCatchingUp = false;
      yield* [...this.#agents.values()].map(startOf);
      yield this.#snapshot();
      if (this.#open) yield* framing(this.#open).start;
    }
    for (const event of this.#eventsOf(part)) if (!this.#isCatchingUp) yield event;
  }

  *#eventsOf(part: Part): Generator<Event> {
    switch (part.type) {
      case 'step':
        this.#step++;
        return yield* this.#closeText();
      case 'text':
      case 'reasoning':
        return yield* this.#say(this.#message(part.type === 'text' ? 'assistant' : 'reasoning', part.agent), part.text);
      case 'reset':
        // AG-UI cannot take text back, but a snapshot replaces it.
        for (const role of ['assistant', 'reasoning'] as const) {
          const message = this.#messages.get(this.#idOf(role));
          if (message) message.content = '';
        }
        return yield this.#snapshot();
      case 'call':
        return yield* this.#call(part.call);
      case 'result': {
        const { call, output = null, error } = part;
        const content = error ?? (typeof output === 'string' ? output : JSON.stringify(output));
        const result = { role: 'tool' as const, content, toolCallId: call.id, subagentRunId: call.agent };
        const id = `${this.run.taskId}-result-${call.id}`;
        this.#messages.set(id, { id, ...result });
        return yield { type: 'TOOL_CALL_RESULT', messageId: id, ...result };
      }
      case 'agent':
        return yield* this.#agent(part.agent);
      case 'end':
        return yield* this.#end(part);
    }
  }

  #snapshot(): Event {
    return {
      type: 'MESSAGES_SNAPSHOT',
      messages: [...this.run.earlier, ...structuredClone([...this.#messages.values()])],
    };
  }

  #idOf(role: string): string {
    return `${this.run.taskId}-${role}-${this.#step}`;
  }

  /** A sub-agent's text comes whole, so each piece is a message of its own. */
  #message(role: 'assistant' | 'reasoning', agent: string | undefined): Message {
    const id = agent ? `${this.run.taskId}-agent-${++this.#childMessages}` : this.#idOf(role);
    const message = this.#messages.get(id) ?? { id, role, content: '', subagentRunId: agent };
    this.#messages.set(id, message);
    return message;
  }

  *#say(message: Message, delta: string): Generator<Event> {
    const { start, content, end } = framing(message);
    message.content += delta;
    if (message.subagentRunId) return yield* [...start, { ...content, delta }, ...end];
    if (this.#open !== message) yield* [...this.#closeText(), ...start];
    this.#open = message;
    yield { ...content, delta };
  }

  *#closeText(): Generator<Event> {
    if (this.#open) yield* framing(this.#open).end;
    this.#open = undefined;
  }

  *#call({ id, name, args, agent }: Call): Generator<Event> {
    if (!agent) yield* this.#closeText();
    const message = this.#message('assistant', agent);
    const delta = JSON.stringify(args);
    message.toolCalls = [...(message.toolCalls ?? []), { id, type: 'function', function: { name, arguments: delta } }];
    const ids = { toolCallId: id, subagentRunId: agent };
    yield { type: 'TOOL_CALL_START', ...ids, toolCallName: name, parentMessageId: message.id };
    yield { type: 'TOOL_CALL_ARGS', ...ids, delta };
    yield { type: 'TOOL_CALL_END', ...ids };
  }

  *#agent(agent: SubAgent): Generator<Event> {
    const { id: subagentRunId, status } = agent;
    if (status === 'running') {
      if (!this.#agents.has(agent.id)) yield startOf(agent);
      this.#agents.set(agent.id, agent);
    } else if (this.#agents.delete(agent.id)) {
      if (status === 'completed') yield { type: 'SUBAGENT_FINISHED', subagentRunId };
      else yield { type: 'SUBAGENT_ERROR', subagentRunId, code: status, message: 'The sub-agent did not finish.' };
    }
  }

  *#end(end: End): Generator<Event> {
    yield* this.#closeText();
    if (end.status === 'failed') return yield { type: 'RUN_ERROR', ...end.problem };
    if (end.status === 'unfinished')
      return yield {
        type: 'RUN_ERROR',
        code: 'conversation_busy',
        message: 'An earlier message is waiting for an answer.',
      };
    const asks = end.status === 'waiting' ? end.asks : [];
    for (const subagentRunId of [...this.#agents.keys()].reverse()) {
      const interruptIds = asks.filter(({ call }) => call.agent === subagentRunId).map(({ wait }) => wait.id);
      yield { type: 'SUBAGENT_FINISHED', subagentRunId, outcome: { type: 'suspended', interruptIds } };
    }
    const { threadId, runId } = this.run;
    const finished = { type: 'RUN_FINISHED', threadId, runId };
    if (end.status === 'completed')
      yield { ...finished, outcome: { type: 'success' }, result: end.output ?? undefined };
    else if (end.status === 'cancelled') yield { ...finished, outcome: { type: 'cancelled' } };
    else yield { ...finished, outcome: { type: 'interrupt', interrupts: asks.map(interruptOf) } };
  }
}
