import { hasAttachments, type Message, type ToolCall } from '../../core/messages.js';
import type { Model, ToolSpec } from '../../core/model.js';
import { type AttachmentEncoders, attachedParts, dataURLOf } from '../attachments/parts.js';
import { memoize } from '../memo.js';
import type { WireRequest } from '../protocol.js';
import type { Dialect } from '../providers/dialects.js';
import * as wire from '../wire.js';

const CALL_ID = /^.{1,64}$/;

/** This API's tools are strict unless told otherwise, and strict mode refuses a schema with optional fields. */
const encodeTools = memoize((tools: readonly ToolSpec[]) =>
  wire.toJson(
    tools.map(({ name, description, parameters }) => ({
      type: 'function',
      name,
      description,
      parameters,
      strict: false,
    })),
  ),
);

/** `fields` has the item's id, which pairs it with the reasoning before it. */
const PARTS = {
  text: (text: string, fields?: object) =>
    fields && 'id' in fields
      ? {
          type: 'message',
          role: 'assistant',
          status: 'completed',
          content: [{ type: 'output_text', text, annotations: [] }],
          ...fields,
        }
      : { type: 'message', role: 'assistant', content: text, ...fields },
  call: (call: ToolCall, fields?: object) => ({
    type: 'function_call',
    call_id: wire.legalId(call.id, CALL_ID),
    name: wire.legalName(call.name),
    arguments: wire.legalArguments(call),
    ...fields,
  }),
};

const INPUT: AttachmentEncoders<object> = {
  text: (text) => ({ type: 'input_text', text }),
  image: (url) => ({ type: 'input_image', image_url: url, detail: 'auto' }),
  pdf: (file) => ({ type: 'input_file', filename: file.name, file_data: dataURLOf(file) }),
};

function encodeMessage(message: Message, origin: string): object[] {
  const { role, content } = message;
  if (role === 'assistant') {
    return wire.layOut(message, wire.providerDataOf<{ layout: wire.Layout }>(message, origin).layout ?? [], PARTS);
  }
  const parts = hasAttachments(message) && [
    ...(content ? [INPUT.text(content)] : []),
    ...attachedParts(message, INPUT),
  ];
  if (role !== 'tool') return [{ role, content: parts || content }];
  return [{ type: 'function_call_output', call_id: wire.legalId(message.callId, CALL_ID), output: parts || content }];
}

export function encode(model: Model, request: WireRequest, dialect: Dialect): string {
  const { params, limit } = wire.settingsOf(model, request);
  const origin = dialect.staleReasoning ? 'responses' : wire.originOf(model);
  const toItems = (message: Message) => encodeMessage(message, origin);
  const include = new Set([params.include ?? []].flat());
  if (!dialect.noEncryptedReasoning) include.add('reasoning.encrypted_content');
  const fields = {
    // The ledger keeps the conversation, so the provider need not.
    store: false,
    ...params,
    model: model.name,
    stream: request.streaming,
    include: include.size > 0 ? [...include] : undefined,
    max_output_tokens: limit,
  };
  return wire.joinBody(fields, {
    tools: request.tools.length > 0 ? encodeTools(request.tools) : '',
    input: wire.joinList(request.messages.map((message) => wire.encodeOnce(message, origin, toItems))),
  });
}
