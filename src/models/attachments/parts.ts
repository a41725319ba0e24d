// How a message's attachments go into a request, whatever the API.
import {
  type Attachments,
  hasAttachments,
  type Message,
  type MessageFile,
  type ToolMessage,
  type UserMessage,
} from '../../core/messages.js';
import { plural } from '../../core/text.js';
import { memoize } from '../memo.js';
import { PDF } from './formats.js';

export interface AttachmentEncoders<Part> {
  text(text: string): Part;
  image(url: string): Part;
  pdf(file: MessageFile): Part;
}

export const isPdf = ({ mediaType }: MessageFile) => mediaType === PDF;

/** Whether it has an image or a PDF, which not every server takes. */
export function needsVision(message: Message): message is UserMessage | ToolMessage {
  return hasAttachments(message) && Boolean(message.images?.length || message.files?.some(isPdf));
}

export const dataURLOf = ({ mediaType, data }: MessageFile) => `data:${mediaType};base64,${data}`;

/** Returns `undefined` for a URL that is not a data URL. */
export function splitDataURL(url: string): { mediaType: string; data: string } | undefined {
  const [header, mediaType = ''] = /^data:([^;,]+)[^,]*,/i.exec(url) ?? [];
  return header ? { mediaType, data: url.slice(header.length) } : undefined;
}

/** A text file goes as text, which every server takes. */
export const textOf = memoize(
  ({ name, data }: MessageFile) => `<file name=${JSON.stringify(name)}>\n${Buffer.from(data, 'base64')}\n</file>`,
);

export function attachedParts<Part>(
  { images = [], files = [] }: Attachments,
  encode: AttachmentEncoders<Part>,
): Part[] {
  return [
    ...images.map(encode.image),
    ...files.map((file) => (isPdf(file) ? encode.pdf(file) : encode.text(textOf(file)))),
  ];
}

/** Such as `2 images and the file report.pdf`. */
export function namesOf(messages: Attachments[]): string {
  const images = messages.flatMap(({ images = [] }) => images).length;
  const files = messages.flatMap(({ files = [] }) => files.map(({ name }) => `the file ${name}`));
  return [...(images > 0 ? [plural(images, 'image')] : []), ...new Set(files)].join(' and ');
}

const parted = memoize(({ images, files, ...result }: ToolMessage): [ToolMessage, UserMessage] => [
  result,
  { role: 'user', content: `[Attached to the result of ${result.name}, call ${result.callId}]`, images, files },
]);

/** For an API whose tool results are text alone: their attachments follow the round's last result, as the user's. */
export function withAttachmentsAfterResults(messages: readonly Message[]): readonly Message[] {
  if (!messages.some((message) => message.role === 'tool' && hasAttachments(message))) return messages;
  const held: Message[] = [];
  return messages.flatMap((message, index) => {
    if (message.role !== 'tool') return message;
    const [result, ...attached] = hasAttachments(message) ? parted(message) : [message];
    held.push(...attached);
    return messages[index + 1]?.role === 'tool' ? result : [result, ...held.splice(0)];
  });
}
