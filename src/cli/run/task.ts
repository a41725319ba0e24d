import { isUtf8 } from 'node:buffer';
import { text as collect } from 'node:stream/consumers';
import { refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';
import { err } from '../terminal/streams.js';

/** About a million tokens, which few models can take. */
const MAX_BYTES = 4 * 1024 * 1024;

/** The task from the command line, where a `-` stands for stdin. With no words at all, a pipe on stdin gives it. */
export async function taskFrom(words: string[]): Promise<string> {
  const said = words.filter((word) => word !== '-').join(' ');
  const reads = words.includes('-') || (words.length === 0 && !process.stdin.isTTY);
  const task = [said, reads ? await readStdin() : ''].filter((part) => part.trim()).join('\n\n');
  return task || refuse('Give a task, as in `rookery run "Summarise this project"`, or pipe one in.');
}

async function readStdin(): Promise<string> {
  if (process.stdin.isTTY) err('Type the task, then press Ctrl-D.\n');
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_BYTES) refuse('The task on stdin is over 4 MB: put the text in a file of the workspace instead.');
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const text = await collect(decode([bytes]));
  const isGarbled = text.includes('\ufffd') && !isUtf8(bytes);
  if (isGarbled || text.includes('\0')) refuse('The task on stdin is not text: give it as UTF-8.');
  return text.trimEnd();
}
