import { GUARDRAIL_ERROR, type Screened } from './guard.js';

interface Options {
  size: number;
  screen(text: string): Promise<Screened>;
  /** Gets sanitised text that no match of `size` characters or fewer can change. */
  release(text: string): void;
  block(label: string): void;
}

/**
 * Lets a guarded reply out while it streams.
 *
 * A sanitiser is a black box that may change lengths, so no position in its output maps to one in its input. Instead the
 * held text is cut in two, at least a window from its end, and the cut is clean if the halves, screened apart, join to
 * what the whole gave. A match that starts before the cut and fits in the window has all arrived, so it either lies in
 * the first half or spoils the cut. The first half is then released and forgotten, which keeps the total cost linear.
 */
export class GuardWindow {
  readonly #options: Options;
  /** The unsanitised text since the last clean cut. */
  #held = '';
  /** The length of `#held` at which it is next worth screening. */
  #due: number;
  /** The length that `#held` had when it began to look unsafe. */
  #suspectAt: number | undefined;
  #busy = false;
  #closed = false;

  constructor(options: Options) {
    this.#options = options;
    this.#due = options.size + 1;
  }

  push(piece: string): void {
    this.#held += piece;
    // If screening itself fails, nothing more is released, and screening the whole reply reports the failure.
    if (!this.#busy) this.#drain().catch(() => this.close());
  }

  close(): void {
    this.#closed = true;
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    while (!this.#closed && this.#held.length >= this.#due) await this.#advance(this.#held);
    this.#busy = false;
  }

  async #advance(held: string): Promise<void> {
    const { size, release } = this.#options;
    const whole = await this.#screen(held);
    if ('blocked' in whole) return this.#suspect(held.length, whole.blocked);
    this.#suspectAt = undefined;

    for (const cut of cutsOf(held, size)) {
      const head = await this.#screen(held.slice(0, cut));
      // A window of sanitised text stays behind as well, for a phrase that the sanitiser has drawn together.
      if ('blocked' in head || head.text.length > whole.text.length - size || !whole.text.startsWith(head.text))
        continue;
      const tail = await this.#screen(held.slice(cut));
      if ('blocked' in tail || head.text + tail.text !== whole.text || this.#closed) continue;
      this.#held = this.#held.slice(cut);
      this.#due = held.length - cut + 1;
      return release(head.text);
    }
    // Some sanitisers allow no cut at all. Asking ever more rarely keeps those linear too.
    this.#due = held.length + Math.ceil((held.length - size) / 4);
  }

  /** The unfinished end of a text can look unsafe and not be: half a word, or a span that is yet to be removed. */
  #suspect(length: number, label: string): void {
    this.#suspectAt ??= length;
    if (length >= this.#suspectAt + this.#options.size) this.#block(label);
    this.#due = length + 1;
  }

  async #screen(text: string): Promise<Screened> {
    if (this.#closed) return { blocked: 'closed' };
    const screened = await this.#options.screen(text);
    if ('blocked' in screened && screened.blocked === GUARDRAIL_ERROR) this.#block(screened.blocked);
    return screened;
  }

  #block(label: string): void {
    if (this.#closed) return;
    this.close();
    this.#options.block(label);
  }
}

/** Where to try a cut, best first: near ones step off a space that would be trimmed, and far ones out of a match. */
function cutsOf(text: string, size: number): Set<number> {
  const last = text.length - size;
  const cuts = [last, last - 1, last - 2, last - size, Math.floor(last / 2)];
  const splitsPair = (cut: number) => (text.codePointAt(cut - 1) ?? 0) > 0xffff;
  return new Set(cuts.map((cut) => (splitsPair(cut) ? cut - 1 : cut)).filter((cut) => cut > 0));
}
