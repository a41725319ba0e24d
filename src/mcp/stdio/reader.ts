// Reads a server's output as one message on each line. A line that cannot be used fails only the request that it answers.
import { type JSONRPCMessage, parseJSONRPCMessage } from '@modelcontextprotocol/client';
import { isRecord } from '../../core/check.js';
import { parseJson } from '../../core/text.js';
import { noAnswer } from '../wire.js';

/** Room for an image as large as any model takes, in base64 and twice over, as some servers send it. */
const MAX_MESSAGE_MB = 64;
const MAX_MESSAGE_BYTES = MAX_MESSAGE_MB * 2 ** 20;
/** How much is kept of each end of a longer line. Its id is before or after its result, so it is in one of them. */
const END_BYTES = 256;

const ID_AT_START = /^\s*\{[^{[]*"id"\s*:\s*(\d+)[^{[]*"(?:result|error)"\s*:/;
const ID_AT_END = /"id"\s*:\s*(\d+)[^{}]*\}\s*$/;

export function messageReader(
  onMessage: (message: JSONRPCMessage) => void,
  debug: (text: string) => void,
): (chunk: Buffer) => void {
  let pieces: Buffer[] = [];
  let bytes = 0;

  function add(piece: Buffer): void {
    pieces.push(piece);
    bytes += piece.length;
    if (bytes <= MAX_MESSAGE_BYTES) return;
    const kept = Buffer.concat(pieces);
    pieces = [Buffer.concat([kept.subarray(0, END_BYTES), kept.subarray(-END_BYTES)])];
  }

  function endLine(): void {
    const line = Buffer.concat(pieces).toString();
    const isTooLarge = bytes > MAX_MESSAGE_BYTES;
    const fault = isTooLarge
      ? `is too large: ${bytes} bytes, and the limit is ${MAX_MESSAGE_MB} MB`
      : 'is not valid JSON-RPC';
    pieces = [];
    bytes = 0;
    const message = isTooLarge ? undefined : messageIn(line);
    const id = message ? undefined : idOf(line);
    if (message) onMessage(message);
    else if (id !== undefined) onMessage(noAnswer(id, `its answer ${fault}.`));
    else if (line.trim()) debug(`A line of output ${fault}.`);
  }

  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, start)) {
      add(chunk.subarray(start, end));
      endLine();
      start = end + 1;
    }
    add(chunk.subarray(start));
  };
}

function messageIn(line: string): JSONRPCMessage | undefined {
  const value = parseJson(line);
  if (!isRecord(value)) return undefined;
  // Some servers send both, with `null` for the one that they do not mean.
  for (const key of ['result', 'error']) if (value[key] === null) delete value[key];
  try {
    return parseJSONRPCMessage(value);
  } catch {
    return undefined;
  }
}

/** The id of the request that a line answers. A server's own log lines and requests may have ids too. */
function idOf(line: string): number | undefined {
  const [head, tail] = [line.slice(0, END_BYTES), line.slice(-END_BYTES)];
  const isAnswer = /^\s*\{[^{[]*"(?:result|error)"\s*:/.test(head) && /"jsonrpc"/.test(head + tail);
  const id = isAnswer ? (ID_AT_START.exec(head) ?? ID_AT_END.exec(tail))?.[1] : undefined;
  return id === undefined ? undefined : Number(id);
}
