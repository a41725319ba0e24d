// Main thread: sends a request through the user's own openai or Anthropic client, by its public methods alone.
import { is } from '../core/check.js';
import type { ModelClient } from '../core/model.js';

export interface PostOptions {
  body?: unknown;
  headers?: unknown;
  signal?: AbortSignal | null;
  [option: string]: unknown;
}

type ErrorClass = new () => Error & { status?: number; headers?: Headers; error?: unknown };

/** What the two SDKs' clients have in common, whichever copy of the SDK they come from. */
export interface Client extends ModelClient {
  constructor: Record<'APIError' | 'APIConnectionError' | 'APIConnectionTimeoutError', ErrorClass>;
  maxRetries: number;
  post(path: string, options?: PostOptions): { asResponse(): Promise<Response> };
  buildRequest(options: PostOptions): Promise<{ req: { headers: Headers } }>;
  withOptions(options: unknown): Client;
}

export const isAnthropic = (client: object) => 'middleware' in client;

export const checkClient = is('an OpenAI or Anthropic client', (value) => {
  const client = Object(value);
  return typeof client.post === 'function' && (isAnthropic(client) || 'OpenAI' in client.constructor);
});

/** One try of a request. An HTTP error, which the SDK throws, is a response again. */
export async function respond(client: Client, posted: ReturnType<Client['post']>): Promise<Response> {
  try {
    return await posted.asResponse();
  } catch (thrown) {
    if (!(thrown instanceof client.constructor.APIError) || !thrown.status) throw thrown;
    const { status, headers, error, message } = thrown;
    // Anthropic's SDK keeps the whole body, and OpenAI's only its `error`. Any other text follows the status in the message.
    const body = error ? JSON.stringify(isAnthropic(client) ? error : { error }) : message.replace(/^\d+ /, '');
    return new Response(body, { status, headers });
  }
}

/** The headers that the client now sends, for the credentials in them. A token may be new with each request. */
export async function headersOf(client: Client, path: string, options: PostOptions): Promise<Record<string, string>> {
  const { req } = await client.buildRequest({ ...options, method: 'post', path, body: {} });
  return Object.fromEntries(req.headers);
}
