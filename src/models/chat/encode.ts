import { type AssistantMessage, hasAttachments, type Message } from '../../core/messages.js';
import type { Model, ToolSpec } from '../../core/model.js';
import {
  type AttachmentEncoders,
  attachedParts,
  dataURLOf,
  withAttachmentsAfterResults,
} from '../attachments/parts.js';
import { memoize } from '../memo.js';
import type { WireRequest } from '../protocol.js';
import type { Dialect } from '../providers/dialects.js';
import * as wire from '../wire.js';
import type { ChatData } from './decode.js';

/** Mistral wants the assistant to speak between a tool and the user, and the user to speak after the assistant. */
const BRIDGE = wire.toJson({ role: 'assistant', content: 'Done.' });
const PROMPT = wire.toJson({ role: 'user', content: wire.GO_ON });

/** Gemini's documented stand-in for the signature of a call that it did not make. */
const UNSIGNED = { google: { thought_signature: 'skip_thought_signature_validator' } };

const encodeTools = memoize((tools: readonly ToolSpec[]) =>
  wire.toJson(
    tools.map(({ name, description, parameters }) => ({
      type: 'function',
      function: { name, description, parameters },
    })),
  ),
);

const PARTS: AttachmentEncoders<{ type: string; text?: string }> = {
  text: (text) => ({ type: 'text', text }),
  image: (url) => ({ type: 'image_url', image_url: { url } }),
  pdf: (file) => ({ type: 'file', file: { filename: file.name, file_data: dataURLOf(file) } }),
};

function callId(id: string, dialect: Dialect): string {
  return wire.legalId(id, dialect.mistral ? /^[a-z\d]{9}$/i : /^.{1,40}$/);
}

function encodeAssistant(message: AssistantMessage, origin: string, dialect: Dialect): object {
  const data = dialect.staleReasoning ? {} : wire.providerDataOf<ChatData>(message, origin);
  const calls = message.toolCalls?.map((call, index) => ({
    id: callId(call.id, dialect),
    type: 'function',
    function: { name: wire.legalName(call.name), arguments: wire.legalArguments(call) },
    extra_content: data.callExtras?.[index] ?? (dialect.signedCalls && index === 0 ? UNSIGNED : undefined),
  }));
  const noText = dialect.emptyContent ? '' : null;
  return {
    role: 'assistant',
    content: message.content || (calls?.length ? noText : wire.NOTHING),
    extra_content: data.extra,
    reasoning_content: dialect.reasoningContent ? (message.reasoning ?? '') : undefined,
    reasoning_details: data.reasoningDetails,
    tool_calls: calls?.length ? calls : undefined,
  };
}

function encodeMessage(message: Message, origin: string, dialect: Dialect): object {
  const { role, content } = message;
  if (role === 'assistant') return encodeAssistant(message, origin, dialect);
  if (role === 'tool') return { role, tool_call_id: callId(message.callId, dialect), content };
  if (!hasAttachments(message)) return { role, content };
  const parts = [...(content ? [PARTS.text(content)] : []), ...attachedParts(message, PARTS)];
  // Some servers take only a string.
  return { role, content: parts.every(({ text }) => text) ? parts.map(({ text }) => text).join('\n\n') : parts };
}

/** Asks for the prompt to be cached as far as the end of this message. */
function withCacheMark(encoded: { content?: unknown }): object {
  const { content } = encoded;
  const parts = Array.isArray(content) ? content : [{ type: 'text', text: content || wire.NOTHING }];
  return { ...encoded, content: parts.with(-1, { ...parts.at(-1), cache_control: { type: 'ephemeral' } }) };
}

function encodeHistory(messages: readonly Message[], origin: string, given: Dialect): string {
  const reasoningContent =
    given.reasoningContent ??
    messages.some((message) => message.role === 'assistant' && wire.providerDataOf<ChatData>(message, origin).echo);
  const dialect = { ...given, reasoningContent };
  const style = origin + JSON.stringify(dialect);
  const encode = (message: Message) => [encodeMessage(message, origin, dialect)];
  const marked = dialect.cacheMarks ? wire.cacheMarksIn(messages) : [];
  const parts = messages.map((message, index) => {
    const json = marked.includes(index)
      ? wire.toJson(withCacheMark(encodeMessage(message, origin, dialect)))
      : wire.encodeOnce(message, style, encode);
    return dialect.mistral && message.role === 'user' && messages[index - 1]?.role === 'tool'
      ? `${BRIDGE},${json}`
      : json;
  });
  if (dialect.mistral && messages.at(-1)?.role === 'assistant') parts.push(PROMPT);
  return wire.joinList(parts);
}

export function encode(model: Model, request: WireRequest, dialect: Dialect): string {
  const { params, limit } = wire.settingsOf(model, request);
  const asksUsage = request.streaming && !dialect.noStreamOptions;
  const fields = {
    ...params,
    model: model.name,
    stream: request.streaming,
    stream_options: asksUsage ? { ...(params.stream_options as object), include_usage: true } : undefined,
    [dialect.maxCompletionTokens ? 'max_completion_tokens' : 'max_tokens']: limit,
  };
  return wire.joinBody(fields, {
    tools: request.tools.length > 0 ? encodeTools(request.tools) : '',
    messages: encodeHistory(withAttachmentsAfterResults(request.messages), wire.originOf(model), dialect),
  });
}
