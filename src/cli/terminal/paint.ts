import type { WriteStream } from 'node:tty';
import { styleText } from 'node:util';

export type Colour = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

export type Paint = (colour: Colour | undefined, text: string) => string;

export function paintFor(stream: WriteStream): Paint {
  return (colour, text) => (colour && text ? styleText(colour, text, { stream }) : text);
}
