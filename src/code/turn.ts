// Rebuilds a turn from its steps. Guards and pace keep no state of their own, so they judge alike after a crash.
import { isRecord } from '../core/check.js';
import type { BlockRun, CodeTurn } from '../core/code.js';
import type { ToolCall } from '../core/messages.js';
import type { Step } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import type { Change } from './workspace.js';

/** What a block's step keeps for later verdicts. */
export type BlockNotes = { exitCode?: number; changes?: Change[] };

export interface Turn extends CodeTurn {
  /** The output limit ended the latest reply. */
  cut: boolean;
  /** The text matters because nudges may share a name, as the guard and the pace signal `no-edit` do. */
  timesTold(name: string, text: string): number;
}

export function readTurn(steps: readonly Step[], expectsOutput: boolean): Turn {
  const turn: Turn = {
    prompt: '',
    reply: '',
    modelCalls: 0,
    rounds: [],
    changed: [],
    expectsOutput,
    cut: false,
    timesTold: (name, text) => steps.filter((step) => step.label === name && step.message?.content === text).length,
  };
  const hashes = new Map<string, { first: string | null; last: string | null }>();
  let calls: ToolCall[] = [];
  for (const { kind, label, status, message, data } of steps) {
    if (kind === 'input' && label === 'prompt') turn.prompt = message?.content ?? '';
    else if (kind === 'model' && status === 'done' && message?.role === 'assistant') {
      turn.modelCalls++;
      turn.reply = message.content;
      turn.cut = data?.failure === 'length';
      calls = message.toolCalls ?? [];
      if (calls.length > 0) turn.rounds.push([]);
    } else if (message?.role === 'tool') {
      const { exitCode, changes } = (data?.notes ?? (data?.failure === 'denied' ? { changes: [] } : {})) as BlockNotes;
      turn.rounds.at(-1)?.push({
        ...blockOf(calls.find((call) => call.id === message.callId)),
        output: message.content,
        exitCode,
        failure: data?.failure,
        changed: changes?.map(([path]) => path),
      });
      for (const [path, first, last] of changes ?? []) hashes.set(path, { first, ...hashes.get(path), last });
    }
  }
  turn.changed = [...hashes].filter(([, { first, last }]) => first !== last).map(([path]) => path);
  return turn;
}

function blockOf(call: ToolCall | undefined): Pick<BlockRun, 'language' | 'code'> {
  const args = parseJson(call?.arguments ?? '');
  return isRecord(args) ? { language: String(args.language), code: String(args.code) } : { language: '', code: '' };
}
