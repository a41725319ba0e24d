// Reads a request for the script.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ScriptedRequest, WireMessage } from './types.js';

export const CHARACTERS_PER_TOKEN = 4;
const TOKENS_PER_MESSAGE = 4;
const TOKENS_PER_IMAGE = 85;

export type Body = Record<string, unknown>;

export function textOf(message: WireMessage | undefined): string {
  const content = message?.content ?? '';
  return typeof content === 'string' ? content : content.map((part) => part.text ?? '').join('');
}

export function toolNames({ tools }: Body): string[] {
  return Array.isArray(tools) ? tools.map((tool) => tool?.function?.name ?? tool?.name) : [];
}

export function describeRequest(body: Body, incoming: IncomingMessage, response: ServerResponse): ScriptedRequest {
  // The Responses and embeddings APIs also take a bare string.
  const input = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input;
  const messages = (body.messages ?? input ?? []) as WireMessage[];
  const asked = messages.findLastIndex(({ role }) => role === 'user');
  let signal: AbortSignal | undefined;
  return {
    path: incoming.url ?? '',
    body,
    headers: incoming.headers,
    messages,
    tools: toolNames(body),
    system: textOf(messages.find(({ role }) => role === 'system')),
    prompt: textOf(messages[asked]),
    round: messages.slice(asked + 1).filter(({ role }) => role === 'assistant').length,
    last: messages.at(-1) as WireMessage,
    // Made on demand, because a signal costs more than the rest of this and few scripts read it.
    get signal() {
      signal ??= hangUpSignal(response);
      return signal;
    },
  };
}

function hangUpSignal(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  const closed = () => response.writableEnded || controller.abort();
  if (response.destroyed) closed();
  else response.once('close', closed);
  return controller.signal;
}

export function countInputTokens({ messages, body }: ScriptedRequest): number {
  let characters = body.tools ? JSON.stringify(body.tools).length : 0;
  let tokens = messages.length * TOKENS_PER_MESSAGE;
  for (const message of messages) {
    characters += textOf(message).length;
    for (const call of message.tool_calls ?? [])
      characters += call.function.name.length + call.function.arguments.length;
    if (Array.isArray(message.content)) tokens += message.content.filter((p) => p.image_url).length * TOKENS_PER_IMAGE;
  }
  return tokens + Math.ceil(characters / CHARACTERS_PER_TOKEN);
}
