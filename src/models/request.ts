// Host thread: one attempt at one model call.
import type { IncomingMessage } from 'node:http';
import { abortable } from '../core/async.js';
import { RookeryError } from '../core/errors.js';
import type { Model, ModelRequest, Reply, ReplyListener } from '../core/model.js';
import { anthropic } from './anthropic/index.js';
import { chat } from './chat/index.js';
import { quote, serverOf, statusError } from './complaint.js';
import { ModelError, type SetupCode } from './errors.js';
import { cached, memoize } from './memo.js';
import type { Dialect, Protocol } from './protocol.js';
import { replyReader } from './reader.js';
import { responses } from './responses/index.js';
import { type Route, routeTo } from './route.js';
import { type BodyReader, post } from './transport.js';

const PROTOCOLS: Record<Model['api'], Protocol> = { chat, responses, anthropic };

/** Of an error's body. The rest is not read. */
const MAX_REJECTION_CHARACTERS = 64 * 1024;

/** A model at a server, shared by all the engines on this thread that call it. */
interface Endpoint {
  dialect: Dialect;
  route?: Route;
  routing?: Promise<Route>;
}

interface Rejection {
  error: ModelError;
  text: string;
}

const endpoints = new Map<string, Endpoint>();

const endpointOf = memoize((model: Model) => {
  const key = JSON.stringify([model.api, model.baseURL, model.name, model.apiKey, model.headers]);
  return cached(endpoints, key, (): Endpoint => ({ dialect: PROTOCOLS[model.api].dialectOf?.(model) ?? {} }));
});

async function findRoute(model: Model, endpoint: Endpoint): Promise<Route> {
  endpoint.routing ??= PROTOCOLS[model.api].address(model).then(({ url, req }) => routeTo(new URL(url), req.headers));
  try {
    endpoint.route = await endpoint.routing;
    return endpoint.route;
  } catch (error) {
    if (!(error instanceof RookeryError)) throw error;
    throw new ModelError(error.code as SetupCode, error.message, { cause: error.cause, billed: false });
  } finally {
    endpoint.routing = undefined;
  }
}

function rejectionReader(model: Model, { statusCode = 0, headers }: IncomingMessage): BodyReader<Rejection> {
  let text = '';
  return {
    read(piece) {
      text += piece;
      return text.length > MAX_REJECTION_CHARACTERS;
    },
    end: () => ({ text, error: statusError(model, statusCode, headers, text) }),
  };
}

function connectionError(model: Model, route: Route, error: NodeJS.ErrnoException, sent: boolean): ModelError {
  const reason = quote(error.code ?? error.message, model);
  const cause = Object.assign(new Error(quote(error.message, model) || reason), { code: error.code });
  if (sent)
    return new ModelError('stream_cut', `${serverOf(model)} closed the connection before it replied.`, { cause });
  const suspect = route.proxied ? 'HTTPS_PROXY' : 'that the server is running';
  const message = `${serverOf(model)} cannot be reached (${reason}): check the base URL and ${suspect}.`;
  return new ModelError('unreachable', message, { cause, billed: false });
}

/** A change that the rejection calls for, if it touches nothing that was changed for this request already. */
function remedyFor(
  { error, text }: Rejection,
  protocol: Protocol,
  dialect: Dialect,
  tried: Dialect,
): Dialect | undefined {
  if (error.code !== 'bad_request') return undefined;
  const isNew = (change: Dialect) =>
    Object.entries(change).every(([flag, value]) => !(flag in tried) && dialect[flag as keyof Dialect] !== value);
  return protocol.remedies.find(({ says, change }) => isNew(change) && says.every((words) => words.test(text)))?.change;
}

/**
 * Rejects with a `ModelError`, or with the signal's reason. A request that the server turns down for its form, which
 * costs nothing, is sent again in the form that the server asks for. That form is remembered once it has worked.
 */
export async function requestReply(
  model: Model,
  request: ModelRequest,
  listener: ReplyListener,
  signal: AbortSignal,
): Promise<Reply> {
  const protocol = PROTOCOLS[model.api];
  const endpoint = endpointOf(model);
  const route = endpoint.route ?? (await abortable(findRoute(model, endpoint), signal));
  let { dialect } = endpoint;
  const changes: Dialect = {};
  for (;;) {
    const answer = await post<Reply | Rejection>(
      route,
      {
        body: () => protocol.encode(model, request, dialect),
        reader: (response) =>
          Number(response.statusCode) < 300
            ? replyReader(model, protocol, listener, signal)
            : rejectionReader(model, response),
        failure: (error, sent) => connectionError(model, route, error, sent),
      },
      signal,
    );
    if (!('error' in answer)) {
      const { staleReasoning: _, ...lasting } = changes;
      endpoint.dialect = { ...endpoint.dialect, ...lasting };
      return answer;
    }
    const change = remedyFor(answer, protocol, dialect, changes);
    if (!change) throw answer.error;
    dialect = { ...dialect, ...Object.assign(changes, change) };
  }
}
