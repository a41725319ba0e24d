// Results go to stdout, and all else to stderr. A reader that leaves early, as `head` does, stops nothing.
import { Outlet } from './outlet.js';
import { safeJson } from './text.js';

const stdout = new Outlet(process.stdout);
const stderr = new Outlet(process.stderr);

/** These two write text as it is: pass what a model, a tool or a user wrote through `safe` first. */
export const out = (text: string | Buffer): void => stdout.write(text);
export const err = (text: string): void => stderr.write(text);

export function outLines(lines: string[]): void {
  out(lines.map((line) => `${line}\n`).join(''));
}

/** One line of JSON. The control characters that JSON allows are escaped too, since terminals act on some. */
export function outJson(value: unknown): void {
  out(`${safeJson(value)}\n`);
}

/** Resolves once the reader of stdout has taken all that was written. */
export const flushed = (): Promise<void> => stdout.flushed();

/** Waits for both readers, once. Output that was lost on its way to a file is a failure. */
export async function finishOutput(): Promise<void> {
  await flushed();
  if (stdout.fault && !['EPIPE', 'ECONNRESET'].includes(stdout.fault)) {
    err(`rookery: The output could not be written (${stdout.fault}).\n`);
    process.exitCode ||= 1;
  }
  await stderr.flushed();
}

/** Whether a person can be asked a question. */
export function atTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}
