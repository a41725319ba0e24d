// Messages as an AI SDK model takes them.
import type { LanguageModelV4Message } from '@ai-sdk/provider';
import { hasAttachments, type Message, type ToolCall, type ToolMessage } from '../../core/messages.js';
import type { LanguageModel } from '../../core/model.js';
import {
  type AttachmentEncoders,
  attachedParts,
  splitDataURL,
  withAttachmentsAfterResults,
} from '../attachments/parts.js';
import * as wire from '../wire.js';

export interface Reader extends Pick<LanguageModel, 'specificationVersion' | 'provider'> {
  /** Only provider data of this origin is sent back. */
  origin: string;
}

/** All that differs between the two specifications here is how a file's data is given. */
function attachmentEncoders({ specificationVersion }: Reader): AttachmentEncoders<object> {
  const isTagged = specificationVersion === 'v4';
  const inline = (data: string) => (isTagged ? { type: 'data', data } : data);
  return {
    text: (text) => ({ type: 'text', text }),
    image(given) {
      const split = splitDataURL(given);
      if (split) return { type: 'file', mediaType: split.mediaType, data: inline(split.data) };
      const url = new URL(given);
      const [, extension = ''] = /\.(png|gif|webp)$/i.exec(url.pathname) ?? [];
      return {
        type: 'file',
        mediaType: `image/${extension.toLowerCase() || 'jpeg'}`,
        data: isTagged ? { type: 'url', url } : url,
      };
    },
    pdf: ({ name, mediaType, data }) => ({ type: 'file', filename: name, mediaType, data: inline(data) }),
  };
}

export function encodeMessages(given: readonly Message[], reader: Reader): LanguageModelV4Message[] {
  const attached = attachmentEncoders(reader);
  const idOf = (id: string) => wire.legalId(id, /mistral/.test(reader.provider) ? /^[a-z\d]{9}$/i : /^[\w-]{1,40}$/);
  const said = {
    text: (text: string, fields?: object) => ({ type: 'text', text, ...fields }),
    call: (call: ToolCall, fields?: object) => ({
      type: 'tool-call',
      toolCallId: idOf(call.id),
      toolName: wire.legalName(call.name),
      input: JSON.parse(wire.legalArguments(call)),
      ...fields,
    }),
  };
  const resultOf = ({ callId, name, content, isError }: ToolMessage) => ({
    type: 'tool-result',
    toolCallId: idOf(callId),
    toolName: wire.legalName(name),
    output: { type: isError ? 'error-text' : 'text', value: content.trim() ? content : wire.NOTHING },
  });

  const encoded: { role: Message['role']; content: string | object[] }[] = [];
  // Some providers would write an image inside a result out as text.
  for (const message of withAttachmentsAfterResults(given)) {
    const { role, content } = message;
    const last = encoded.at(-1);
    if (role === 'system') encoded.push({ role, content });
    else if (role === 'assistant') {
      const { layout = [] } = wire.providerDataOf<{ layout: wire.Layout }>(message, reader.origin);
      encoded.push({ role, content: wire.layOut(message, layout, said) });
    } else if (role === 'user') {
      const parts = hasAttachments(message) ? attachedParts(message, attached) : [];
      const text = content.trim() ? [said.text(content)] : parts.length > 0 ? [] : [said.text(wire.NOTHING)];
      encoded.push({ role, content: [...text, ...parts] });
    }
    // Gemini needs all of a round's results in one message.
    else if (last?.role === 'tool') (last.content as object[]).push(resultOf(message));
    else encoded.push({ role, content: [resultOf(message)] });
  }
  return encoded as LanguageModelV4Message[];
}
