// A task's events as what its owner may see of them. Each protocol translates these parts.
import type { ConversationEvent } from '../agents/types.js';
import { isRecord } from '../core/check.js';
import { parentIdOf, runIdOf } from '../core/ids.js';
import type { Ending, Status } from '../core/result.js';
import type { Wait } from '../core/waits.js';
import { type Problem, problemOfEnding } from './problems.js';

/** `agent` is the id of the sub-agent that something comes from. The conversation's own agent has none. */
export interface Call {
  id: string;
  name: string;
  args: unknown;
  agent?: string;
}

export interface SubAgent {
  id: string;
  name: string;
  parent?: string;
  status: 'running' | Status;
}

/** A wait that is the owner's to answer. */
export interface Ask {
  wait: Wait;
  call: Call;
}

export type End = { type: 'end' } & (
  | { status: 'completed'; text: string; output?: unknown; stopReason?: string }
  | { status: 'waiting'; asks: Ask[] }
  /** It is running, or is queued behind a task that is waiting. */
  | { status: 'unfinished' }
  | { status: 'cancelled' }
  | { status: 'failed'; problem: Problem }
);

export type Part =
  /** The conversation's own agent begins a model call. A retry is the same step. */
  | { type: 'step' }
  | { type: 'text' | 'reasoning'; text: string; agent?: string }
  /** The text and reasoning of this step are taken back. */
  | { type: 'reset' }
  | { type: 'call'; call: Call }
  | ({ type: 'answered'; decision?: { approved: boolean; reason?: string } } & Ask)
  | { type: 'result'; call: Call; output?: unknown; error?: string; isDenied?: boolean }
  | { type: 'agent'; agent: SubAgent }
  | End;

/** Their results say why a sub-agent failed, in the words of its error. */
const REPORTING_TOOLS = ['delegate', 'wait_for_agents', 'inspect_agent', 'stop_agent', 'read_report'];

function withoutReason(report: unknown): unknown {
  if (Array.isArray(report)) return report.map(withoutReason);
  if (!isRecord(report)) return report;
  const { reason: _, degraded: __, ...rest } = report;
  return rest;
}

function agentOf(engineId: string | null): string | undefined {
  return engineId?.slice(runIdOf(engineId).length + 1) || undefined;
}

/** A call's id is unique only among those of its own engine. */
export function callIdOf({ engineId, callId = '' }: Pick<Wait, 'engineId' | 'callId'>): string {
  const agent = agentOf(engineId);
  return agent ? `${agent}/${callId}` : callId;
}

export class Reply {
  /** The owner's waits that have opened and not ended. */
  readonly asks = new Map<string, Ask>();
  /** The conversation's own agent is in the middle of a model call. */
  isWriting = false;
  readonly #calls = new Map<string, Call>();
  readonly #denied = new Set<string>();
  readonly #agents = new Map<string, SubAgent>();
  #round = 0;
  #stopReason: string | undefined;

  constructor(private readonly isForOwner: (wait: Wait) => boolean) {}

  *hear(event: ConversationEvent): Generator<Part> {
    const agent = agentOf(event.engineId);
    switch (event.type) {
      case 'task_progressed':
        this.isWriting = true;
        if (event.round !== this.#round) yield { type: 'step' };
        this.#round = event.round;
        return;
      case 'usage':
        if (!agent) [this.isWriting, this.#stopReason] = [false, event.stopReason];
        return;
      case 'text_delta':
        return yield { type: 'text', text: event.text, agent };
      case 'reasoning_delta':
        return yield { type: 'reasoning', text: event.text, agent };
      case 'text_reset':
        return yield { type: 'reset' };
      case 'tool_start':
        // Before its first step, a task only settles the calls that an earlier one left open.
        return void (this.#round > 0 && (yield* this.#meet(event)));
      case 'tool_end':
        return yield* this.#finish(event);
      case 'wait_started': {
        const { wait } = event;
        const call = yield* this.#meet(wait);
        if (this.isForOwner(wait)) this.asks.set(wait.id, { wait, call });
        return;
      }
      case 'approval_decided':
        if (!event.approved && this.asks.has(event.approvalId)) this.#denied.add(callIdOf(event));
        return yield* this.#answer(event.approvalId, { approved: event.approved, reason: event.reason });
      case 'wait_ended':
        return yield* this.#answer(event.id);
      case 'child_started':
        return yield this.#update({
          id: agent as string,
          name: event.name,
          parent: agentOf(parentIdOf(event.engineId)),
          status: 'running',
        });
      case 'child_ended': {
        const known = this.#agents.get(agent as string);
        if (known) yield this.#update({ ...known, status: event.status });
      }
    }
  }

  /** For a task that has ended or paused. One that has ended leaves nothing running. */
  *end(ending: Ending<string> & { text?: string; output?: unknown }, isPause = false): Generator<Part> {
    if (!isPause) {
      for (const call of this.#calls.values()) yield { type: 'result', call, error: 'The tool was stopped.' };
      for (const agent of this.#agents.values()) yield this.#update({ ...agent, status: 'cancelled' });
    }
    const { status, text = '', output } = ending;
    if (status === 'completed') yield { type: 'end', status, text, output, stopReason: this.#stopReason };
    else if (status === 'cancelled') yield { type: 'end', status };
    else yield { type: 'end', status: 'failed', problem: problemOfEnding(ending) };
  }

  *#meet(given: Pick<Wait, 'engineId' | 'callId' | 'name' | 'args'>): Generator<Part, Call> {
    const id = callIdOf(given);
    const known = this.#calls.get(id);
    if (known) return known;
    const call = { id, name: given.name, args: given.args ?? {}, agent: agentOf(given.engineId) };
    this.#calls.set(id, call);
    yield { type: 'call', call };
    return call;
  }

  *#answer(waitId: string, decision?: { approved: boolean; reason?: string }): Generator<Part> {
    const ask = this.asks.get(waitId);
    this.asks.delete(waitId);
    if (ask) yield { type: 'answered', ...ask, decision };
  }

  *#finish(event: Extract<ConversationEvent, { type: 'tool_end' }>): Generator<Part> {
    const call = this.#calls.get(callIdOf(event));
    if (!call) return;
    this.#calls.delete(call.id);
    if (this.#denied.delete(call.id)) yield { type: 'result', call, error: 'The call was denied.', isDenied: true };
    else if (event.isError) yield { type: 'result', call, error: 'The tool failed.' };
    else
      yield {
        type: 'result',
        call,
        output: REPORTING_TOOLS.includes(call.name) ? withoutReason(event.result) : event.result,
      };
  }

  #update(agent: SubAgent): Part {
    if (agent.status === 'running') this.#agents.set(agent.id, agent);
    else this.#agents.delete(agent.id);
    return { type: 'agent', agent };
  }
}
