import { isUtf8 } from 'node:buffer';
import { once } from 'node:events';
import { text as collect } from 'node:stream/consumers';
import { refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';
import { err } from '../terminal/streams.js';

/** About a million tokens, which few models can take. */
const MAX_BYTES = 4 * 1024 * 1024;

/** Long enough for `echo` or `cat` to have written, and short for whoever has left stdin open with nothing to send. */
const PIPE_MS = 1_000;

export async function taskFrom(words: string[]): Promise<string> {
  const task = await textFrom(words, 'task');
  return task || refuse('Give a task, as in `rookery run "Summarise this project"`, or pipe one in.');
}

/** Text from the command line, where a `-` stands for stdin. With no words at all, a pipe on stdin gives it. */
export async function textFrom(words: string[], what: string): Promise<string> {
  const said = words.filter((word) => word !== '-').join(' ');
  const reads = words.includes('-') || (words.length === 0 && !process.stdin.isTTY);
  return [said, reads ? await readStdin(what) : ''].filter((part) => part.trim()).join('\n\n');
}

/** Whether stdin is a pipe or a file with something to read. */
export async function isPipedIn(): Promise<boolean> {
  if (process.stdin.isTTY) return false;
  await once(process.stdin, 'readable', { signal: AbortSignal.timeout(PIPE_MS) }).catch(() => {});
  return process.stdin.readableLength > 0;
}

async function readStdin(what: string): Promise<string> {
  if (process.stdin.isTTY) err(`Type the ${what}, then press Ctrl-D.\n`);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_BYTES) refuse(`The ${what} on stdin is over 4 MB: put the text in a file of the workspace instead.`);
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const text = await collect(decode([bytes]));
  const isGarbled = text.includes('\ufffd') && !isUtf8(bytes);
  if (isGarbled || text.includes('\0')) refuse(`The ${what} on stdin is not text: give it as UTF-8.`);
  return text.trimEnd();
}
