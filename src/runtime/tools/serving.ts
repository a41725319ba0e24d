import type { ToolCall } from '../../core/messages.js';
import { outcomeOf } from '../../tools/outcome.js';
import type { Serving } from '../../tools/serving.js';
import { type CallContext, conversationOf } from '../call/context.js';

export function servingOf(call: CallContext, { id: callId, name }: ToolCall): Serving {
  return {
    callId,
    async messages() {
      const { ledger } = call.node.services;
      const conversation = conversationOf(call);
      const [summary, rounds] = await Promise.all([
        ledger.call('summary', { conversation }),
        ledger.call('rounds', { conversation }),
      ]);
      const earlier = summary?.message ? [summary.message] : (call.request.history ?? []);
      return [...earlier, ...rounds.flatMap((round) => round.messages)];
    },
    report(value) {
      const { content, json } = call.node.tree.secrets.hideIn(outcomeOf(value));
      call.emit({ type: 'tool_progress', callId, name, result: json ? JSON.parse(content) : content });
    },
  };
}
