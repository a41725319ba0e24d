// An HTTP exchange that the user's client makes. The client is on the main thread and the decoder on a host, so the
// response goes from one to the other as plain data.
import { describeError, messageOf } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { type Client, headersOf, respond } from './client.js';
import { quote, serverOf } from './complaint.js';
import { classify, ModelError } from './errors.js';
import type { BodyReader } from './transport.js';

export interface ClientRequest {
  path: string;
  headers?: Record<string, string>;
  body: string;
}

export interface ResponseHead {
  statusCode?: number;
  headers: Record<string, string | string[] | undefined>;
}

/** The head comes first, with the request's headers, whose credentials no error may quote. Then the body's text. */
export type ClientPart = (ResponseHead & { sent: Record<string, string> }) | string | { dropped: true };

function clientError(client: Client, model: Model, thrown: unknown): ModelError {
  const { APIConnectionError, APIConnectionTimeoutError } = client.constructor;
  const server = serverOf(model);
  if (thrown instanceof APIConnectionTimeoutError)
    return new ModelError('stream_stalled', `${server} did not answer within the client's timeout.`);
  const said = quote(messageOf(thrown), model);
  if (!(thrown instanceof APIConnectionError))
    return new ModelError('adapter_error', `model.client failed to send the request: ${said}`, { billed: false });
  if (classify(thrown).code === 'stream_cut')
    return new ModelError('stream_cut', `${server} closed the connection before it replied.`);
  const { cause } = describeError(thrown);
  const reason = quote(cause?.cause?.code ?? cause?.message ?? said, model);
  return new ModelError('unreachable', `${server} cannot be reached by model.client (${reason}).`, { billed: false });
}

/** Main thread. Throws a `ModelError` if there is no response. */
export async function* sendThrough(
  model: Model,
  request: ClientRequest,
  signal: AbortSignal,
): AsyncGenerator<ClientPart> {
  const client = model.client as Client;
  const { path, headers } = request;
  let response: Response;
  try {
    const body = JSON.parse(request.body);
    response = await respond(client, client.post(path, { body, headers, signal, stream: body.stream, maxRetries: 0 }));
    const sent = await headersOf(client, path, {});
    yield { statusCode: response.status, headers: Object.fromEntries(response.headers), sent };
  } catch (thrown) {
    throw clientError(client, model, thrown);
  }
  try {
    yield* response.body?.pipeThrough(new TextDecoderStream()) ?? [];
  } catch {
    yield { dropped: true };
  }
}

/** Chooses a reader from the response's head, and feeds it the body. */
export async function readParts<Result>(
  parts: AsyncIterable<ClientPart>,
  readerFor: (head: ResponseHead, sent: Record<string, string>) => BodyReader<Result>,
): Promise<Result> {
  let reader: BodyReader<Result> | undefined;
  let dropped = false;
  for await (const part of parts) {
    if (typeof part === 'string') {
      if (reader?.read(part)) break;
    } else if ('dropped' in part) dropped = true;
    else reader = readerFor(part, part.sent);
  }
  if (!reader) throw new ModelError('stream_cut', 'model.client gave no response.');
  return reader.end(dropped);
}
