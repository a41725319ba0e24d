import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { roomIn } from './layout.js';
import { paintFor } from './paint.js';
import { err, out } from './streams.js';
import { safe } from './text.js';

/** Lines that fit the screen's `width` and `height`, which may have changed since it was last called. */
type Frame = () => string[];

const FRAME_MS = 100;

/** How many lines may wait for a question to be answered. The ledger has the rest. */
const MAX_HELD = 1_000;

const ERASE_DOWN = '\r\x1b[J';
const NO_WRAP = '\x1b[?7l';
const WRAP = '\x1b[?7h';

/**
 * stderr as lines that stay, and in a terminal a frame below them that is redrawn. The cursor rests on the blank line
 * above the frame, so erasing needs no count of rows, which a resize would spoil. No mode is left switched on.
 */
export class Screen {
  readonly paint = paintFor(process.stderr);
  /** Whether it can show a frame. Logs go straight to stderr, and would tear one. */
  readonly live = process.stderr.isTTY && process.env.TERM !== 'dumb' && !process.env.ROOKERY_LOG;
  #frame: Frame | undefined;
  #timer: NodeJS.Timeout | undefined;
  #drawn = '';
  #lines: string[] = [];
  #skipped = 0;
  #held = false;
  /** Text for stdout that has yet to be written. */
  #speech = '';
  /** What stdout was last given did not end its line. */
  #isMidLine = false;

  get width(): number {
    return roomIn(process.stderr);
  }

  /** Leaves a third of the terminal to the lines above the frame. */
  get height(): number {
    return Math.max(1, Math.floor(((process.stderr.rows || 24) * 2) / 3));
  }

  print(...lines: string[]): void {
    if (this.#held && this.#lines.length >= MAX_HELD) this.#skipped += lines.length;
    else this.#lines.push(lines.join('\n'));
    if (!this.#frame) this.#draw();
  }

  /**
   * Writes safe text to stdout as it comes. Where that is the terminal too, the frame is hidden until the line ends.
   */
  speak(text: string): void {
    this.#speech += text;
    this.#draw([]);
  }

  /** Ends the line that `speak` has left open. */
  endLine(): void {
    if (this.#speech ? !this.#speech.endsWith('\n') : this.#isMidLine) this.speak('\n');
  }

  /** Keeps `frame` drawn. With none, takes it away. */
  show(frame: Frame | undefined): void {
    clearInterval(this.#timer);
    this.#frame = frame;
    if (frame) this.#timer = setInterval(() => this.#draw(), FRAME_MS).unref();
    this.#draw();
  }

  /** Leaves the terminal to `use`, and catches up afterwards. */
  async lend<T>(use: () => Promise<T>): Promise<T> {
    if (process.stdout.isTTY) this.endLine();
    this.#draw([]);
    this.#held = true;
    try {
      return await use();
    } finally {
      this.#held = false;
      if (this.#skipped > 0) this.#lines.push(`(${this.#skipped} more lines)`);
      this.#skipped = 0;
      this.#draw();
    }
  }

  /** A `console.log` in a config file or a tool must neither join the results nor tear the frame. */
  captureConsole(): void {
    const lines = new Writable({
      write: (chunk, _encoding, done) => {
        this.print(safe(String(chunk).replace(/\n$/, '')));
        done();
      },
    });
    Object.assign(console, new Console({ stdout: lines, colorMode: false }));
  }

  #draw(given?: string[]): void {
    if (this.#held) return;
    const isInTheWay = this.#isMidLine && process.stdout.isTTY;
    const rows = isInTheWay || this.#speech ? [] : (given ?? this.#frame?.() ?? []);
    // With wrapping off, a character that is wider than it was measured costs the end of its line, not the count of rows.
    const frame = rows.length > 0 ? `${NO_WRAP}\n${rows.join('\n')}${WRAP}\x1b[${rows.length}A\r` : '';
    if (frame === this.#drawn && this.#lines.length === 0 && !this.#speech) return;
    if (isInTheWay && this.#lines.length > 0) this.#write('\n');
    const lines = this.#lines.splice(0).map((line) => `${line}\n`);
    err((this.#drawn ? ERASE_DOWN : '') + lines.join('') + frame);
    this.#drawn = frame;
    if (this.#speech) this.#write(this.#speech);
    this.#speech = '';
  }

  #write(text: string): void {
    out(text);
    this.#isMidLine = !text.endsWith('\n');
  }
}
