// A call's result is a function of its steps, so a live call, a resumed one and a stored one all read the same.
import type { AssistantMessage, Message, ToolCall, ToolMessage } from '../../core/messages.js';
import type { Result, ToolResult } from '../../core/result.js';
import { argumentsOf, isReply, type Step } from '../../core/steps.js';

export function lastReply(steps: readonly Step[]): AssistantMessage | undefined {
  return steps.findLast(isReply)?.message as AssistantMessage | undefined;
}

/** A summary or a notice is for the model alone: it tells of what came before the task. */
export function isTaskMessage({ kind, label }: Step): boolean {
  return kind !== 'summary' && !(kind === 'input' && label === 'notice');
}

/** The result of a finished tool step. */
export function resultOfTool({ message, data }: Step): Pick<ToolResult, 'result' | 'isError' | 'error'> {
  const { content: told, isError = false } = message as ToolMessage;
  const content = data?.edited === undefined ? told : told.slice(told.indexOf('\n') + 1);
  const json = data?.value ?? (data?.json && content);
  return { result: json ? JSON.parse(json) : content, isError, ...(data?.error && { error: data.error }) };
}

/** The work so far. A call that is still open is given a placeholder result, so that `messages` is a valid history. */
export function workIn(steps: readonly Step[]): Pick<Result, 'text' | 'messages' | 'toolResults' | 'rounds'> {
  const messages: Message[] = [];
  const toolResults: ToolResult[] = [];
  const answers = new Map<string | undefined, Step>();
  let calls: ToolCall[] = [];
  const closeRound = () => {
    for (const call of calls) {
      const { id: callId, name } = call;
      const step = answers.get(callId);
      messages.push(
        step?.message ?? { role: 'tool', callId, name, content: 'No result: the turn ended first.', isError: true },
      );
      if (!step) continue;
      const { edited, failure } = step.data ?? {};
      toolResults.push({
        callId,
        name,
        args: edited ?? argumentsOf(call),
        ...resultOfTool(step),
        ...(failure && { failure }),
      });
    }
    answers.clear();
  };

  for (const step of steps) {
    if (!step.message || !isTaskMessage(step)) continue;
    if (step.kind === 'tool') answers.set(step.data?.callId, step);
    else {
      closeRound();
      messages.push(step.message);
      calls = (step.message as AssistantMessage).toolCalls ?? [];
    }
  }
  closeRound();
  return { text: lastReply(steps)?.content ?? '', messages, toolResults, rounds: steps.filter(isReply).length };
}
