import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import * as check from '../core/check.js';
import { messageOf, RookeryError } from '../core/errors.js';
import { parseJson } from '../core/text.js';
import { rawBody, streamedBody, wholeBody } from './completion.js';
import { findFault } from './faults.js';
import { countInputTokens, describeRequest } from './request.js';
import { pause, sendBody, sendError } from './respond.js';
import { slotsOf } from './slots.js';
import type { Script, ScriptedReply, ScriptedRequest, ScriptedServer, ScriptedServerOptions } from './types.js';

/** Ten thousand engines may connect at once. The system caps this at its own limit. */
const BACKLOG = 16_384;

const checkOptions = check.shape({
  contextWindow: check.integer(1),
  record: check.boolean,
  slots: check.integer(1),
  port: check.integer(0, 65_535),
} satisfies check.Checks<ScriptedServerOptions>);

const pieces = check.is('a string or an array of strings', (value) =>
  [value].flat().every((p) => typeof p === 'string'),
);
const trueOr = (word: string) => check.is(`true or '${word}'`, (value) => !value || value === true || value === word);
const number = check.is('a number', (value) => typeof value === 'number');
const checkUsage = check.shape({ inputTokens: number, outputTokens: number, cachedInputTokens: number });
const checkError = check.shape(
  {
    status: check.integer(200, 599),
    message: check.string,
    code: check.string,
    type: check.string,
    headers: check.record,
  },
  ['status'],
);
const checkFields = check.shape({
  text: pieces,
  reasoning: pieces,
  refusal: check.string,
  toolCalls: check.listOf(check.shape({ name: check.string, args: check.anything, id: check.string }, ['name'])),
  finishReason: check.string,
  usage: (value, path) => value === null || checkUsage(value, path),
  latencyMs: check.milliseconds(0),
  pieceMs: check.milliseconds(0),
  beforePiece: check.callback,
  error: checkError,
  cut: trueOr('close'),
  stall: trueOr('ping'),
  raw: check.listOf(check.is('a string or bytes', (value) => typeof value === 'string' || value instanceof Uint8Array)),
} satisfies check.Checks<ScriptedReply>);
const checkReply: check.Check = (value, path) => typeof value === 'string' || checkFields(value, path);

/** Starts an OpenAI-compatible server on loopback that answers from a script. It keeps the process alive until `close()`. */
export function startScriptedServer(script: Script, options: ScriptedServerOptions = {}): Promise<ScriptedServer> {
  return serveScript(script, options, () => true);
}

/** The benchmark also steers its server by requests, which must not wait behind the work. */
export async function serveScript(
  script: Script,
  options: ScriptedServerOptions,
  needsSlot: (request: ScriptedRequest) => boolean,
): Promise<ScriptedServer> {
  if (typeof script !== 'function') check.listOf(checkReply)(script, 'script');
  checkOptions(options, 'options');
  const { contextWindow, record = true, port = 0, slots } = options;
  const takeSlot = slots && slotsOf(slots);
  const requests: ScriptedRequest[] = [];
  const rejected: ScriptedServer['rejected'] = [];
  let served = 0;

  async function replyTo(request: ScriptedRequest, serial: number): Promise<ScriptedReply> {
    if (typeof script !== 'function' && serial > script.length) {
      throw new Error(`The script has ${script.length} replies, and this is request ${serial}.`);
    }
    const reply = typeof script === 'function' ? await script(request) : script[serial - 1];
    checkReply(reply, 'reply');
    return typeof reply === 'string' ? { text: reply } : (reply as ScriptedReply);
  }

  /** Whatever this throws is the reason for a 400, which no client retries. */
  async function answer(body: unknown, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!check.isRecord(body)) throw new Error('The body must be a JSON object.');
    const isChat = incoming.url?.includes('/chat/completions');
    const fault = findFault(body, incoming);
    if (fault) throw new Error(fault);
    const request = describeRequest(body, incoming, response);
    if (record) requests.push(request);
    if (contextWindow && countInputTokens(request) > contextWindow) {
      const message = `This model's maximum context length is ${contextWindow} tokens, but the request has ${countInputTokens(request)}.`;
      return sendError(response, { status: 400, code: 'context_length_exceeded', message });
    }

    if (takeSlot && needsSlot(request)) {
      await takeSlot(response);
      if (response.destroyed) return;
    }
    const serial = ++served;
    const reply = await replyTo(request, serial);
    if (reply.latencyMs) await pause(reply.latencyMs);
    if (reply.raw) return sendBody(response, rawBody(reply.raw), reply);
    if (reply.error) return sendError(response, reply.error);
    if (!isChat) throw new Error(`${request.path} is not Chat Completions, so its reply must be raw or an error.`);
    return sendBody(response, (body.stream ? streamedBody : wholeBody)(reply, request, serial), reply);
  }

  // With no timeouts, a slow test machine cannot turn into a dropped connection.
  const server = createServer({ keepAliveTimeout: 0, requestTimeout: 0, headersTimeout: 0 }, (incoming, response) => {
    // Such as a client's question about the context window, which is no part of a script.
    if (incoming.method === 'GET') return sendError(response, { status: 404 });
    const chunks: Buffer[] = [];
    incoming.on('data', (chunk) => chunks.push(chunk));
    incoming.on('end', () => {
      const body = parseJson(Buffer.concat(chunks.splice(0)).toString());
      answer(body, incoming, response).catch((error) => {
        if (response.destroyed) return;
        rejected.push({ reason: messageOf(error), body: record ? body : undefined });
        if (response.headersSent) response.destroy();
        else sendError(response, { status: 400, message: messageOf(error) });
      });
    });
  });
  await once(server.listen({ host: '127.0.0.1', port, backlog: BACKLOG }), 'listening');

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  return {
    url,
    model: { name: 'gpt-4o', baseURL: url, apiKey: 'sk-scripted-0123456789' },
    requests,
    rejected,
    assertDone() {
      const faults = rejected.map(({ reason }) => `A request was rejected: ${reason}`);
      const unused = typeof script === 'function' ? 0 : script.length - served;
      if (unused > 0) faults.push(`${unused} of the script's ${script.length} replies went unused.`);
      if (faults.length > 0) throw new RookeryError('script_mismatch', faults.join('\n'));
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
