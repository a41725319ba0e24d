// Shorter forms of messages, for the model's view. The ledger keeps the originals.

import { hasAttachments, MAX_ATTACHMENTS, type Message } from '../core/messages.js';
import { clip } from '../core/text.js';
import type { Round } from '../ledger/protocol.js';
import { isPdf, namesOf, needsVision } from '../models/attachments/parts.js';
import { memoize } from '../models/memo.js';

/** For a request's images and files, in base64. Past this or `MAX_ATTACHMENTS`, half are kept, so that the prefix seldom changes. */
const MAX_ATTACHED_CHARACTERS = 12 * 2 ** 20;

const REFUSED_RESULT = '[The call was made, but its result is left out: the server refused the request that held it.]';

/** A second cut starts from the whole text, so that it says truly how much is left out. */
const wholeTexts = new WeakMap<Message, string>();

/** A round that the server refused loses its input. A call keeps a result, or the history would be invalid. */
export function withheld(round: Round): Round {
  if (!round.refused) return round;
  const messages = round.messages
    .filter(({ role }) => role !== 'user')
    .map((message) =>
      message.role === 'tool' ? { ...message, content: REFUSED_RESULT, images: undefined, files: undefined } : message,
    );
  return { ...round, messages };
}

/** The length to which the longest texts must be cut for all of them to fit in `room`. */
export function fairShare(texts: string[], room: number): number {
  let left = room;
  for (const [index, length] of texts
    .map((text) => text.length)
    .sort((a, b) => a - b)
    .entries()) {
    const share = Math.floor(left / (texts.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Number.POSITIVE_INFINITY;
}

/** A tool's result without its middle, if it is longer than `length`. */
export function cutResult(message: Message, length: number): Message {
  if (message.role !== 'tool' || message.content.length <= length) return message;
  const whole = wholeTexts.get(message) ?? message.content;
  const cut = { ...message, content: clip(whole, length) };
  wholeTexts.set(cut, whole);
  return cut.content.length < message.content.length ? cut : message;
}

function attachedIn({ messages }: Round): string[] {
  return messages
    .filter(hasAttachments)
    .flatMap(({ images = [], files = [] }) => [...images, ...files.map(({ data }) => data)]);
}

function exceeds(attached: string[], share: number): boolean {
  const characters = attached.reduce((sum, { length }) => sum + length, 0);
  return attached.length > MAX_ATTACHMENTS * share || characters > MAX_ATTACHED_CHARACTERS * share;
}

function withoutAttachments(message: Message): Message {
  if (!hasAttachments(message)) return message;
  const { images: _, files: __, ...rest } = message;
  return { ...rest, content: `${message.content}\n[${namesOf([message])} no longer shown]` };
}

/** For a server that takes only text. Text files stay. */
export const asText = memoize((message: Message): Message => {
  if (!needsVision(message)) return message;
  const left = namesOf([{ images: message.images, files: message.files?.filter(isPdf) }]);
  const content = `${message.content}\n[${left} left out: this model's server does not take them]`;
  return { ...message, content, images: undefined, files: message.files?.filter((file) => !isPdf(file)) };
});

/**
 * The rounds without their oldest attachments, or `undefined` if all of them fit. The newest round that has any keeps
 * them.
 */
export function agedOut(rounds: Round[], spared: (round: Round) => boolean): Round[] | undefined {
  const laden = rounds.filter((round) => attachedIn(round).length > 0);
  if (!exceeds(laden.flatMap(attachedIn), 1)) return undefined;
  let first = laden.length - 1;
  while (first > 0 && !exceeds(laden.slice(first - 1).flatMap(attachedIn), 0.5)) first--;
  const old = new Set(laden.slice(0, first).filter((round) => !spared(round)));
  if (old.size === 0) return undefined;
  return rounds.map((round) =>
    old.has(round) ? { ...round, messages: round.messages.map(withoutAttachments) } : round,
  );
}
