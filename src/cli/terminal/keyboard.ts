// Reads what a person types: the answer to a question, the next message of a chat, and the keys pressed in between.
import { createInterface, type Interface, type ReadLineOptions } from 'node:readline';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { err } from './streams.js';

/** Lines typed before the question was on screen are no answer to it, and are read and dropped for this long. */
const TYPE_AHEAD_MS = 200;

/** Lines that follow each other this closely were pasted. */
const PASTE_MS = 20;

const HISTORY_SIZE = 200;
const CTRL_C = 3;
const CTRL_D = 4;

/** While keys are read one by one, Ctrl-C is a key and not a signal. */
const raiseInterrupt = () => process.kill(process.pid, 'SIGINT');

export class Keyboard {
  #history: string[] = [];
  /** What was typed during `watch`, which begins the next message. */
  #ahead: Buffer[] = [];
  #isWatching = false;

  /** `onEnd` is told of a Ctrl-D at a question or during `watch`. */
  constructor(private readonly onEnd?: () => void) {}

  /**
   * Reads lines until `take` returns a value for one. Returns undefined if `signal` aborts first, or the input ends.
   */
  async ask<T>(prompt: string, signal: AbortSignal, take: (line: string) => Promise<T | undefined> | T | undefined) {
    await dropTypeAhead(signal);
    this.#ahead = [];
    if (signal.aborted || !process.stdin.readable) return undefined;

    this.#listen(false);
    const lines = openLines({ prompt, signal, historySize: 0 }).on('SIGINT', raiseInterrupt);
    let isOpen = true;
    lines.once('close', () => {
      isOpen = false;
    });
    try {
      for await (const line of lines) {
        const taken = await take(line);
        if (taken !== undefined) return taken;
        if (isOpen) lines.prompt();
      }
      err('\n');
      if (!signal.aborted) this.onEnd?.();
      return undefined;
    } finally {
      lines.close();
      this.#listen(this.#isWatching);
    }
  }

  /**
   * One line, or all that were pasted together. Returns undefined after Ctrl-D, Ctrl-C at an empty prompt, or an abort.
   */
  message(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted || !process.stdin.readable) return Promise.resolve(undefined);
    if (this.#ahead.length > 0) process.stdin.unshift(Buffer.concat(this.#ahead.splice(0)));
    const lines = openLines({ prompt, signal, history: this.#history, historySize: HISTORY_SIZE });
    const entered: string[] = [];
    let timer: NodeJS.Timeout | undefined;
    let message: string | undefined;
    lines.on('history', (history) => {
      this.#history = history;
    });
    lines.on('line', (line) => {
      entered.push(line);
      clearTimeout(timer);
      timer = setTimeout(() => {
        // A paste that ends in the middle of a line waits for Enter.
        if (lines.line !== '') return;
        message = entered.join('\n');
        lines.close();
      }, PASTE_MS);
    });
    lines.on('SIGINT', () => {
      if (lines.line === '' && entered.length === 0) return lines.close();
      message = '';
      err('\n');
      lines.close();
    });
    return new Promise((resolve) =>
      lines.once('close', () => {
        clearTimeout(timer);
        if (message === undefined) err('\n');
        resolve(message);
      }),
    );
  }

  /**
   * Holds the keyboard while `work` goes on. What is typed is not echoed into the output, and Ctrl-C reaches this process
   * alone, where the terminal would also send it to the tool processes that later replies need.
   */
  async watch<T>(work: () => Promise<T>): Promise<T> {
    this.#isWatching = true;
    this.#listen(true);
    try {
      return await work();
    } finally {
      this.#isWatching = false;
      this.#listen(false);
    }
  }

  readonly #hear = (keys: Buffer): void => {
    if (!keys.includes(CTRL_C) && !keys.includes(CTRL_D)) {
      this.#ahead.push(keys);
      return;
    }
    this.#ahead = [];
    if (keys.includes(CTRL_C)) raiseInterrupt();
    else this.onEnd?.();
  };

  #listen(isOn: boolean): void {
    const { stdin } = process;
    stdin.off('data', this.#hear).pause();
    if (isOn && stdin.readable) stdin.setRawMode(true).on('data', this.#hear).resume();
    else if (stdin.readable) stdin.setRawMode(false);
  }
}

function openLines(options: Omit<ReadLineOptions, 'input' | 'output'>): Interface {
  const lines = createInterface({ input: process.stdin, output: process.stderr, ...options });
  lines.prompt();
  return lines;
}

async function dropTypeAhead(signal: AbortSignal): Promise<void> {
  let dropped = false;
  const drop = () => {
    dropped = true;
  };
  process.stdin.on('data', drop).resume();
  await sleep(TYPE_AHEAD_MS);
  // A busy thread may have read nothing in that time, and a terminal gives one line to each turn of the event loop.
  do {
    dropped = false;
    await nextTurn();
  } while (dropped && !signal.aborted);
  process.stdin.off('data', drop);
  if (!process.stdin.isRaw) process.stdin.pause();
}
