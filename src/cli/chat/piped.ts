import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { abortable } from '../../core/async.js';
import { refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';

/** Returns a way to read stdin's next line that is not blank. A read that is aborted leaves its line for the next. */
export function pipedLines(): (signal: AbortSignal) => Promise<string | undefined> {
  let lines: AsyncIterator<string> | undefined;
  let pending: Promise<IteratorResult<string>> | undefined;
  return async (signal) => {
    lines ??= createInterface({ input: Readable.from(decode(process.stdin)), crlfDelay: Infinity })[
      Symbol.asyncIterator
    ]();
    while (!signal.aborted) {
      pending ??= lines.next();
      const next = await abortable(pending, signal).catch((error) => {
        if (!signal.aborted) throw error;
      });
      if (!next || next.done) break;
      pending = undefined;
      if (next.value.includes('\0')) refuse('What is on stdin is not text: give it as UTF-8.');
      if (next.value.trim()) return next.value;
    }
    return undefined;
  };
}
