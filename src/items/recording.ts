// One HTTP exchange of an SDK, as a model step. What is recorded is the response's body, so on a replay the SDK does
// all its own parsing, and every helper of its works as it did the first time.
import { createParser } from 'eventsource-parser';
import { deferred } from '../core/async.js';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { MAX_JSON_CHARACTERS } from '../core/json.js';
import { clip, parseJson, redact } from '../core/text.js';
import { secretsOf } from '../models/config.js';
import { readComplaint } from '../models/errors.js';
import { refusesLimit } from '../models/providers/errors.js';
import { digest } from './digest.js';
import { NOT_STARTED, type Performed } from './plan.js';
import { readResponse, readStream } from './reading.js';
import { Relay } from './relay.js';
import { type InstrumentOptions, type ModelCall, readRequest } from './request.js';
import { runPatiently } from './resend.js';
import type { Scope } from './running.js';

export type SdkRequest = RequestInit & { url: string };
/** Makes one try. With the response come the request's headers, whose credentials an error may quote. */
export type Send = (body: string, signal: AbortSignal) => Promise<[Response, RequestInit['headers']]>;

type Recording = { headers: Record<string, string>; body: string; partial?: true };

const KEPT_HEADERS = ['content-type', 'x-request-id', 'request-id'];
const MAX_ERROR_CHARACTERS = 2000;

export async function recordRequest(
  scope: Scope,
  request: SdkRequest,
  sendOnce: Send,
  options: InstrumentOptions & { patienceMs?: number },
) {
  const url = new URL(request.url);
  const call = readRequest(url, String(request.body), options);
  if (!call) return refusal(new RookeryError('invalid_option', 'The body of a model call must be a JSON object.'));
  const controller = new AbortController();
  // The SDK aborts this when its caller leaves a stream.
  request.signal?.addEventListener('abort', () => controller.abort());
  let secrets: string[] = [];
  const hide = (text: string) => redact(text, secrets);
  const send = async (limit?: number) => {
    const [upstream, sent] = await sendOnce(call.body(limit), controller.signal);
    secrets = secretsOf({ baseURL: request.url, headers: Object.fromEntries(new Headers(sent)) });
    return upstream;
  };
  const response = deferred<Response>();
  let live: Response | undefined;
  let isError = false;
  let relay: Relay | undefined;

  const perform = async ({ signal }: { signal: AbortSignal }, limit?: number): Promise<Performed> => {
    if (request.signal?.aborted) throw new RookeryError(NOT_STARTED, 'The request was aborted before it was sent.');
    signal.addEventListener('abort', () => controller.abort());
    let upstream = await send(limit);
    // A server that refuses the budget's limit has a lower one of its own.
    if (limit && !upstream.ok && refusesLimit(readComplaint(parseJson(await upstream.clone().text())).message))
      upstream = await send();
    const headers = Object.fromEntries([...upstream.headers].filter(([name]) => KEPT_HEADERS.includes(name)));
    if (upstream.ok && headers['content-type']?.includes('text/event-stream')) {
      relay = new Relay(() => controller.abort());
      response.resolve(new Response(relay.body, upstream));
      return pump(upstream, relay, headers, { call, hide, signal: controller.signal });
    }
    const text = await upstream.text();
    const parsed = parseJson(text);
    // A gateway that has sent its status before the model fails can only put the error in the body.
    isError = !upstream.ok || (isRecord(parsed) && Boolean(parsed.error) && !parsed.usage);
    const body = isError ? hide(text) : text;
    live = new Response(body || null, upstream);
    if (isError) throw providerError(body, upstream.ok ? undefined : upstream);
    return { value: { headers, body }, reading: readResponse(parsed ?? body) };
  };

  // Without the host, since a local server's port may differ from run to run.
  const identity = digest(`${url.pathname} ${request.body}`);
  const reset = () => {
    live = undefined;
    return !relay;
  };
  const { label, terms, traced } = call;
  const plan = { label, terms, traced, request: identity, asked: () => call.asked(secrets), perform };
  runPatiently(scope, plan, { patienceMs: options.patienceMs, signal: controller.signal, reset }).then(
    (value) => {
      const recording = value as Recording;
      if (relay) relay.end(endOf(recording));
      else response.resolve(live ?? replay(recording));
    },
    (error) => {
      if (relay) relay.end(error);
      else if (error === scope.item.closing.reason) response.resolve(refusal(error));
      else if (live) response.resolve(isError ? live : refusal(error));
      else response.reject(error);
    },
  );
  return response.promise;
}

/** Reads the stream to its end whatever its reader's pace, so that one left unread is still recorded. */
async function pump(
  upstream: Response,
  relay: Relay,
  headers: Recording['headers'],
  request: { call: ModelCall; signal: AbortSignal; hide(text: string): string },
): Promise<Performed> {
  const events: unknown[] = [];
  let failure: string | undefined;
  let isDone = false;
  const parser = createParser({
    onEvent({ event, data: sent }) {
      const parsed = parseJson(sent);
      const isError = isRecord(parsed) && (parsed.error || parsed.type === 'error');
      const data = isError ? request.hide(sent) : sent;
      if (isError) failure ??= data;
      isDone ||= data === '[DONE]';
      events.push(parsed);
      const isUsage = isRecord(parsed) && parsed.usage && Array.isArray(parsed.choices) && parsed.choices.length === 0;
      if (isUsage && request.call.hidesUsage) return;
      relay.write(`${event ? `event: ${event}\n` : ''}data: ${data.replaceAll('\n', '\ndata: ')}\n\n`);
    },
  });
  const decoder = new TextDecoder();
  let size = 0;
  let partial: true | undefined;
  try {
    for await (const bytes of upstream.body ?? []) {
      size += bytes.length;
      if (size > MAX_JSON_CHARACTERS) {
        throw new RookeryError(
          'unstorable_value',
          `A stream of more than ${MAX_JSON_CHARACTERS} bytes cannot be stored.`,
        );
      }
      parser.feed(decoder.decode(bytes, { stream: true }));
    }
    parser.feed('\n\n');
  } catch (error) {
    if (!request.signal.aborted) throw error;
    partial = true;
  }

  if (failure) throw providerError(failure);
  const reading = readStream(request.call.api, events);
  if (reading.stopReason || isDone) partial = undefined;
  else if (!partial) reading.stopReason = 'incomplete';
  return { value: { headers, body: relay.pieces.join(''), partial }, reading, partial };
}

function providerError(text: string, response?: Response): Error {
  const { kind, message } = readComplaint(parseJson(text) ?? text);
  return Object.assign(new Error(clip(message, MAX_ERROR_CHARACTERS)), {
    status: response?.status,
    headers: response?.headers,
    code: kind.split(' ')[0] || undefined,
  });
}

/** A stream that was left early ends as an aborted one does, so that no reader takes it for whole. */
function endOf({ partial }: Recording): Error | undefined {
  return partial && new DOMException('The stream was aborted before it ended.', 'AbortError');
}

function replay(recording: Recording): Response {
  const relay = new Relay();
  relay.write(recording.body);
  relay.end(endOf(recording));
  return new Response(relay.body, { headers: recording.headers });
}

/** Rookery's own error as an HTTP one, because the SDK would take a rejection for a network fault and try again. */
function refusal({ code, message }: RookeryError): Response {
  return Response.json(
    { error: { type: code, code, message } },
    { status: 400, headers: { 'x-should-retry': 'false' } },
  );
}
