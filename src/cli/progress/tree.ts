// What a run's events add up to: one row for each engine.
import type { EngineEvent, EngineState } from '../../core/events.js';
import { parentIdOf } from '../../core/ids.js';
import { SUSPENDED } from '../../core/result.js';
import { sumUsage, type Usage } from '../../core/usage.js';
import type { Wait } from '../../core/waits.js';
import type { NodeView } from '../../ledger/views.js';
import { gist } from '../terminal/format.js';
import { oneLine } from '../terminal/text.js';

export interface ToolUse {
  name: string;
  gist: string;
  startedAt: number;
  /** What the tool threw. */
  error?: string;
  done?: { ok: boolean; durationMs: number; reason?: string };
}

export interface Row {
  id: string;
  parent: Row | undefined;
  children: Row[];
  state: EngineState;
  /** How its call ended, once it has. */
  status?: string;
  reason?: string;
  restarts: number;
  retrying: boolean;
  /** Its open waits, by id. */
  waits: Map<string, Wait['kind']>;
  running: Map<string, ToolUse>;
  lastTool?: ToolUse;
  /** Undefined if an earlier process worked on this engine, since no events report the calls that it made. */
  toolCalls?: number;
  /** By this engine and all below it. */
  usage: Usage;
  changedAt: number;
}

export class Tree {
  readonly rows = new Map<string, Row>();

  /** `known` is what the ledger holds of the run from earlier processes. */
  constructor(known: NodeView[]) {
    for (const { id, status, spent } of known) {
      if (status === 'idle') this.row(id);
      else Object.assign(this.row(id), { usage: spent, toolCalls: undefined, ...(status !== 'running' && { status }) });
    }
  }

  row(id: string): Row {
    const known = this.rows.get(id);
    if (known) return known;
    const parentId = parentIdOf(id);
    const row: Row = {
      id,
      parent: parentId === null ? undefined : this.row(parentId),
      children: [],
      state: 'idle',
      restarts: 0,
      toolCalls: 0,
      retrying: false,
      waits: new Map(),
      running: new Map(),
      usage: sumUsage([]),
      changedAt: 0,
    };
    row.parent?.children.push(row);
    this.rows.set(id, row);
    return row;
  }

  hear(event: EngineEvent): Row {
    const row = this.row(event.engineId);
    switch (event.type) {
      case 'task_started':
        row.status = row.reason = undefined;
        break;
      case 'state_changed':
        row.state = event.to;
        if (event.to === 'reasoning') row.status = row.reason = undefined;
        break;
      case 'engine_restarted':
        row.restarts++;
        break;
      case 'model_retry':
        row.retrying = true;
        break;
      case 'text_delta':
      case 'reasoning_delta':
        row.retrying = false;
        break;
      case 'usage':
        if (!event.error) row.retrying = false;
        for (let at: Row | undefined = row; at; at = at.parent) at.usage = sumUsage([at.usage, event.usage]);
        break;
      case 'tool_start':
        row.running.set(event.callId, {
          name: oneLine(event.name),
          gist: gist(event.name, event.args),
          startedAt: event.at,
        });
        break;
      case 'tool_end': {
        const use = row.running.get(event.callId);
        if (use) use.error = event.error?.message;
        if (row.toolCalls !== undefined) row.toolCalls++;
        break;
      }
      case 'thinking_done': {
        const use = row.running.get(event.callId);
        row.running.delete(event.callId);
        row.lastTool = use && { ...use, done: event };
        break;
      }
      case 'wait_started':
        row.waits.set(event.wait.id, event.wait.kind);
        break;
      case 'wait_ended':
        row.waits.delete(event.id);
        break;
      case 'turn_complete': {
        const { status, reason } = event.result;
        const suspended = reason === SUSPENDED.reason;
        Object.assign(row, { status: suspended ? 'suspended' : status, reason: suspended ? undefined : reason });
        row.changedAt = event.at;
        row.running.clear();
        row.waits.clear();
        break;
      }
    }
    return row;
  }
}
