import { blockCalls, codePrompt, presentAsCode } from '../code/strategy.js';
import type { Message, ToolCall } from '../core/messages.js';
import type { Reply, ToolSpec } from '../core/model.js';
import { estimateTokens } from '../models/tokens.js';
import type { CallPlan } from '../threads/protocol.js';

/** How the model acts: all that differs between the two modes on a host. */
export interface Strategy {
  tools: readonly ToolSpec[];
  /** About how many tokens each request holds besides the conversation. */
  overhead: number;
  /** The conversation as the model is to see it, after the system prompt. */
  present(messages: Message[]): Message[];
  callsIn(reply: Reply, cut: boolean): ToolCall[];
}

export function strategyFor({ mode, systemPrompt, tools }: CallPlan): Strategy {
  const content = mode === 'code' ? codePrompt(systemPrompt) : systemPrompt;
  const system: Message[] = content ? [{ role: 'system', content }] : [];
  const overhead = system[0] ? estimateTokens(system[0]) : 0;
  if (mode === 'code') {
    return {
      tools: [],
      overhead,
      present: (messages) => system.concat(presentAsCode(messages)),
      callsIn: ({ text, toolCalls }, cut) => blockCalls({ text, toolCalls, cut }),
    };
  }
  return {
    tools,
    overhead: overhead + estimateTokens(tools),
    present: (messages) => system.concat(messages),
    callsIn: (reply) => reply.toolCalls,
  };
}
