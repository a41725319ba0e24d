import type { WriteStream } from 'node:tty';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

export type Colour = keyof typeof CODES;

export type Paint = (colour: Colour | undefined, text: string) => string;

/** Colours text for a terminal, unless `NO_COLOR` is set. `FORCE_COLOR` colours a pipe too. */
export function paintFor(stream: WriteStream): Paint {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  const wanted = FORCE_COLOR ? !['0', 'false'].includes(FORCE_COLOR) : stream.isTTY && TERM !== 'dumb';
  if (NO_COLOR || !wanted) return (_, text) => text;
  return (colour, text) => (colour && text ? `\x1b[${CODES[colour]}m${text}\x1b[0m` : text);
}
