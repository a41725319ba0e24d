// Writes a response at the scripted pace, with the scripted faults.
import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Body } from './completion.js';
import type { ScriptedReply } from './types.js';

const PING_MS = 10;

export function sendError(response: ServerResponse, error: NonNullable<ScriptedReply['error']>): void {
  const { status, headers, message = STATUS_CODES[status], code = null } = error;
  const type = error.type ?? (status >= 500 ? 'server_error' : 'invalid_request_error');
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(JSON.stringify({ error: { message, type, param: null, code } }));
}

/** The timer is unreferenced: the connection keeps the process alive, and only while it is open. */
export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref());
}

export async function sendBody(response: ServerResponse, body: Body, reply: ScriptedReply): Promise<void> {
  response.writeHead(reply.error?.status ?? 200, { 'content-type': body.contentType, ...reply.error?.headers });
  let unsent = body.opening;
  if (reply.raw || reply.pieceMs || reply.beforePiece) {
    response.write(unsent);
    unsent = '';
    for (const [index, piece] of body.pieces.entries()) {
      if (reply.pieceMs && index > 0) await pause(reply.pieceMs);
      await reply.beforePiece?.(index);
      if (response.destroyed) return;
      response.write(piece);
    }
  } else unsent += body.pieces.join('');
  unsent += body.afterPieces;

  if (reply.cut === true) {
    response.write(unsent, () => response.destroy());
  } else if (reply.stall) {
    response.write(unsent);
    while (reply.stall === 'ping' && !response.destroyed) {
      response.write(body.ping);
      await pause(PING_MS);
    }
  } else response.end(reply.cut ? unsent : unsent + body.ending);
}
