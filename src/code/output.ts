import { redact } from '../core/text.js';

/** 6 KiB in all, three quarters of it from the head. */
const HEAD_BYTES = 4608;
const TAIL_BYTES = 1536;

/** More is kept than is shown, so that a secret which lies across a cut is still whole when it is hidden. */
const KEPT_BYTES = 16_384;

const NEWLINE = 10;

/** What a block prints, in constant memory. */
export class Output {
  #head = Buffer.alloc(0);
  #tail: Buffer = Buffer.alloc(0);
  #dropped = 0;

  add(chunk: Buffer): void {
    const room = KEPT_BYTES - this.#head.length;
    if (room > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, room)]);
    const rest = chunk.subarray(room);
    const tail = (rest.length < KEPT_BYTES ? Buffer.concat([this.#tail, rest]) : rest).subarray(-KEPT_BYTES);
    this.#dropped += this.#tail.length + rest.length - tail.length;
    this.#tail = tail;
  }

  /** The head and the tail, cut at line ends where there are any. */
  text(secrets: readonly string[]): string {
    const kept = Buffer.from(redact(Buffer.concat([this.#head, this.#tail]).toString(), secrets));
    if (kept.length <= HEAD_BYTES + TAIL_BYTES && this.#dropped === 0) return kept.toString();

    let headEnd = kept.lastIndexOf(NEWLINE, HEAD_BYTES - 1) + 1;
    if (headEnd < HEAD_BYTES / 4) headEnd = startOfCharacter(kept, HEAD_BYTES, -1);
    const earliest = Math.max(headEnd, kept.length - TAIL_BYTES);
    let tailStart = kept.indexOf(NEWLINE, earliest - 1) + 1;
    if (tailStart === 0 || tailStart === kept.length) tailStart = startOfCharacter(kept, earliest, 1);

    const head = kept.toString('utf8', 0, headEnd).replace(/\n$/, '');
    return `${head}\n[… ${this.#dropped + tailStart - headEnd} bytes left out …]\n${kept.toString('utf8', tailStart)}`;
  }
}

function startOfCharacter(bytes: Buffer, near: number, direction: 1 | -1): number {
  let at = near;
  while (((bytes[at] ?? 0) & 0xc0) === 0x80) at += direction;
  return at;
}
