const OPEN = '<think>';
const CLOSE = '</think>';

interface Sink {
  text(piece: string): void;
  reasoning(piece: string): void;
}

/** Separates a leading `<think>` block from the answer, even if a tag is split across chunks. */
export class ThinkTags {
  #at: 'start' | 'thought' | 'gap' | 'answer' = 'start';
  /** What may yet turn out to be a tag. */
  #held = '';

  constructor(private readonly sink: Sink) {}

  push(piece: string): void {
    let rest = this.#held + piece;
    this.#held = '';
    if (this.#at === 'start') {
      const start = rest.trimStart();
      if (start.startsWith(OPEN)) [this.#at, rest] = ['thought', start.slice(OPEN.length)];
      else if (OPEN.startsWith(start)) [this.#held, rest] = [rest, ''];
      else this.#at = 'answer';
    }
    if (this.#at === 'thought') rest = this.#think(rest);
    if (this.#at === 'gap') rest = rest.trimStart();
    if (rest === '') return;
    this.#at = 'answer';
    this.sink.text(rest);
  }

  end(): void {
    if (this.#held) this.sink[this.#at === 'thought' ? 'reasoning' : 'text'](this.#held);
    this.#held = '';
  }

  /** Returns what follows the closing tag, if that has come. */
  #think(text: string): string {
    const close = text.indexOf(CLOSE);
    const bracket = text.lastIndexOf('<');
    const end = close >= 0 ? close : bracket >= 0 && CLOSE.startsWith(text.slice(bracket)) ? bracket : text.length;
    if (end > 0) this.sink.reasoning(text.slice(0, end));
    if (close < 0) {
      this.#held = text.slice(end);
      return '';
    }
    this.#at = 'gap';
    return text.slice(close + CLOSE.length);
  }
}
