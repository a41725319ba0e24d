// Shorter forms of messages, for the model's view. The ledger keeps the originals.
import type { Message } from '../core/messages.js';
import { clip, plural } from '../core/text.js';
import type { Round } from '../ledger/protocol.js';

/** The images in one request, and the length of their URLs. Past either, half is kept, so that the prefix seldom changes. */
const MAX_IMAGES = 20;
const MAX_IMAGE_CHARACTERS = 12 * 2 ** 20;

const REFUSED_RESULT = '[The call was made, but its result is left out: the server refused the request that held it.]';

/** A second cut starts from the whole text, so that it says truly how much is left out. */
const wholeTexts = new WeakMap<Message, string>();

/** A round that the server refused loses its input. A call keeps a result, or the history would be invalid. */
export function withheld(round: Round): Round {
  if (!round.refused) return round;
  const messages = round.messages
    .filter(({ role }) => role !== 'user')
    .map((message) => (message.role === 'tool' ? { ...message, content: REFUSED_RESULT } : message));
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

function imagesOf({ messages }: Round): string[] {
  return messages.flatMap((message) => (message.role === 'user' && message.images) || []);
}

function exceeds(images: string[], share: number): boolean {
  const characters = images.reduce((sum, image) => sum + image.length, 0);
  return images.length > MAX_IMAGES * share || characters > MAX_IMAGE_CHARACTERS * share;
}

function withoutImages(message: Message): Message {
  if (message.role !== 'user' || !message.images?.length) return message;
  const { images, ...rest } = message;
  return { ...rest, content: `${message.content}\n[${plural(images.length, 'image')} no longer shown]` };
}

/** The rounds without their oldest images, or nothing if none need go. The newest round that has images keeps them. */
export function agedOut(rounds: Round[], spared: (round: Round) => boolean): Round[] | undefined {
  const pictured = rounds.filter((round) => imagesOf(round).length > 0);
  if (!exceeds(pictured.flatMap(imagesOf), 1)) return undefined;
  let first = pictured.length - 1;
  while (first > 0 && !exceeds(pictured.slice(first - 1).flatMap(imagesOf), 0.5)) first--;
  const old = new Set(pictured.slice(0, first).filter((round) => !spared(round)));
  if (old.size === 0) return undefined;
  return rounds.map((round) => (old.has(round) ? { ...round, messages: round.messages.map(withoutImages) } : round));
}
