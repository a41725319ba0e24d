// Results go to stdout, and all else to stderr. A reader that leaves early, as `head` does, stops nothing.
import { describeError } from '../../core/errors.js';
import { safeJson } from './text.js';

function writerFor(stream: NodeJS.WriteStream) {
  let written = Promise.resolve();
  const state = { broken: undefined as string | undefined };
  stream.on('error', (error) => {
    state.broken ??= describeError(error).code ?? 'an error';
  });
  return {
    state,
    write(text: string): void {
      if (state.broken || text === '') return;
      written = new Promise((resolve) => stream.write(text, () => resolve()));
    },
    flushed: () => written,
  };
}

const stdout = writerFor(process.stdout);
const stderr = writerFor(process.stderr);

/** These write text as it is: pass what a model, a tool or a user wrote through `safe` first. */
export const out = stdout.write;
export const err = stderr.write;

/** One line of JSON. The control characters that JSON allows are escaped too, since terminals act on some. */
export function outJson(value: unknown): void {
  out(`${safeJson(value)}\n`);
}

/** Resolves once the readers have taken all that was written. Output that was lost on its way to a file is a failure. */
export async function flushed(): Promise<void> {
  await stdout.flushed();
  // The stream reports an error one tick after it calls back.
  await new Promise(setImmediate);
  const { broken } = stdout.state;
  if (broken && broken !== 'EPIPE') {
    err(`rookery: The output could not be written (${broken}).\n`);
    process.exitCode ||= 1;
  }
  await stderr.flushed();
}
