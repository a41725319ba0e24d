// Host thread: one attempt at one model call.
import { abortable } from '../core/async.js';
import { messageOf, RookeryError } from '../core/errors.js';
import type { Model, Reply, ReplyListener } from '../core/model.js';
import { isPdf, needsVision, withAttachmentsAfterResults } from './attachments/parts.js';
import { quote, serverOf, statusError } from './complaint.js';
import { discover } from './discovery.js';
import { ModelError, mayRefuseJsonMode, type SetupCode } from './errors.js';
import { cached, memoize } from './memo.js';
import type { WireRequest } from './protocol.js';
import { PROTOCOLS } from './protocols.js';
import { BLAMES_SCHEMA, type Dialect, dialectOf, REMEDIES, responsesParams } from './providers/dialects.js';
import { refusesLimit, tokensOverAllowance } from './providers/errors.js';
import { replyReader } from './reader.js';
import { type Route, routeTo } from './route.js';
import { versionHeaders } from './sdk.js';
import { type ClientPart, type ClientRequest, type ResponseHead, readParts, sendThrough } from './through-client.js';
import { MIN_OUTPUT_TOKENS } from './tokens.js';
import { type BodyReader, post } from './transport.js';
import { settingsOf } from './wire.js';

/** Of an error's body. The rest is not read. */
const MAX_REJECTION_CHARACTERS = 64 * 1024;

/** A model at a server, shared by all the engines on this thread that call it. */
interface Endpoint {
  dialect: Dialect;
  /** The lowest output limit that the model has been found too small for, whatever the request. */
  refusedLimit: number;
  route?: Route;
  routing?: Promise<Route>;
}

interface Rejection {
  error: ModelError;
  text: string;
}

const endpoints = new Map<string, Endpoint>();

const endpointOf = memoize((model: Model) => {
  const { api, baseURL, name, apiKey, headers, params = {} } = model;
  const key = JSON.stringify([api, baseURL, name, apiKey, headers, Object.keys(params)]);
  return cached(endpoints, key, (): Endpoint => ({ dialect: dialectOf(model), refusedLimit: Infinity }));
});

async function findRoute(model: Model, endpoint: Endpoint): Promise<Route> {
  const { address, path } = PROTOCOLS[model.api];
  endpoint.routing ??= address(model, path).then(({ url, headers }) => routeTo(url, headers));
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

function rejectionReader(model: Model, { statusCode = 0, headers }: ResponseHead): BodyReader<Rejection> {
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
  const advice = /^E[MN]FILE$/.test(reason)
    ? 'the process has too many files open, so raise ulimit -n'
    : `check the base URL and ${suspect}`;
  const message = `${serverOf(model)} cannot be reached (${reason}): ${advice}.`;
  return new ModelError('unreachable', message, { cause, billed: false });
}

/** The dialect change that would fix the rejection, unless one of its flags was already changed for this request. */
function remedyFor({ error, text }: Rejection, { api }: Model, dialect: Dialect, tried: Dialect): Dialect | undefined {
  if (error.code !== 'bad_request' && error.code !== 'model_not_found') return undefined;
  const isNew = (change: Dialect) =>
    Object.keys(change).every((flag) => !(flag in tried)) &&
    Object.entries(change).some(([flag, value]) => dialect[flag as keyof Dialect] !== value);
  return REMEDIES[api].find(({ says, change }) => isNew(change) && says.every((words) => words.test(text)))?.change;
}

/** The request with another output limit, if the limit is what the server turned down. */
function withOtherLimit({ error }: Rejection, model: Model, request: WireRequest): WireRequest | undefined {
  const { limit } = settingsOf(model, request);
  if (limit === undefined) return undefined;
  const said = messageOf(error.cause);
  // The server's own bound is then the lower, so the budget holds without a limit.
  if (request.limitIsBudgets && refusesLimit(said))
    return { ...request, maxOutputTokens: undefined, limitIsBudgets: false };
  const lower = limit - (tokensOverAllowance(said) ?? Infinity);
  return lower >= MIN_OUTPUT_TOKENS && lower < limit ? { ...request, maxOutputTokens: lower } : undefined;
}

/** Local servers may silently drop a PDF, an image inside a tool's result, or one that the model cannot see. */
async function withAttachmentsFor(model: Model, request: WireRequest, signal: AbortSignal): Promise<WireRequest> {
  const finding = discover(model);
  const { server, textOnly } = finding ? await abortable(finding, signal) : {};
  if (!server) return request;
  if (request.messages.some((message) => needsVision(message) && message.files?.some(isPdf)))
    throw new ModelError('bad_request', `${server} does not read PDF files`, { billed: false });
  if (textOnly) throw new ModelError('bad_request', `${server} says that this model has no vision`, { billed: false });
  return { ...request, messages: withAttachmentsAfterResults(request.messages) };
}

const onResponses = memoize(
  (model: Model): Model => ({ ...model, api: 'responses', params: responsesParams(model.params) }),
);

/** Changes of the output limit for one request. A server that still refuses is not refusing the limit. */
const MAX_LIMIT_CHANGES = 2;

/**
 * Rejects with a `ModelError`, or with the signal's reason. A request that the server turns down for its form, which
 * costs nothing, is sent again in the form that the server asks for. That form is remembered once it has worked.
 * `throughClient` reaches the model's client, for a caller that is not on its thread.
 */
export async function requestReply(
  model: Model,
  asked: WireRequest,
  listener: ReplyListener,
  signal: AbortSignal,
  throughClient = (request: ClientRequest): AsyncIterable<ClientPart> => sendThrough(model, request, signal),
): Promise<Reply> {
  const protocol = PROTOCOLS[model.api];
  const endpoint = endpointOf(model);
  const route = model.hasClient ? undefined : (endpoint.route ?? (await abortable(findRoute(model, endpoint), signal)));
  const needless = asked.limitIsBudgets && Number(asked.maxOutputTokens) >= endpoint.refusedLimit;
  let request = needless ? { ...asked, maxOutputTokens: undefined, limitIsBudgets: false } : asked;
  let { dialect, refusedLimit } = endpoint;
  if (request.messages.some(needsVision)) request = await withAttachmentsFor(model, request, signal);
  if (request.output && dialect.noJsonMode) request = { ...request, output: undefined };
  const changes: Dialect = {};
  const body = () => protocol.encode(model, request, dialect);
  const reader = (head: ResponseHead, headers?: Model['headers']): BodyReader<Reply | Rejection> => {
    const asSent = headers ? { ...model, headers } : model;
    return Number(head.statusCode) < 300
      ? replyReader(asSent, protocol, listener, signal)
      : rejectionReader(asSent, head);
  };
  const queued = (isQueued: boolean) => listener.queued?.(isQueued);
  const send = () =>
    route
      ? post(
          route,
          { body, reader, queued, failure: (error, sent) => connectionError(model, route, error, sent) },
          signal,
        )
      : readParts(throughClient({ path: protocol.path, headers: versionHeaders(model), body: body() }), reader);
  for (let limitChanges = 0; ; ) {
    const answer = await (dialect.responsesOnly
      ? requestReply(onResponses(model), request, listener, signal, throughClient)
      : send());
    if (!('error' in answer)) {
      const { staleReasoning: _, ...lasting } = changes;
      Object.assign(endpoint, { dialect: { ...endpoint.dialect, ...lasting }, refusedLimit });
      // Local servers call a response `completed` even when its limit cut it.
      if (answer.stopReason === 'completed' && answer.usage?.outputTokens === (settingsOf(model, request).limit ?? -1))
        answer.stopReason = 'max_output_tokens';
      return answer;
    }
    const change = remedyFor(answer, model, dialect, changes);
    if (change) {
      dialect = { ...dialect, ...Object.assign(changes, change) };
      continue;
    }
    const other = limitChanges++ < MAX_LIMIT_CHANGES && withOtherLimit(answer, model, request);
    // Servers have too many ways to refuse a JSON mode to list them. The prompt asks for the same in words.
    if (!other && request.output && mayRefuseJsonMode(answer.error)) {
      if (!BLAMES_SCHEMA.test(answer.text)) changes.noJsonMode = true;
      request = { ...request, output: undefined };
      continue;
    }
    if (!other) throw answer.error;
    // A refusal that speaks of the input or of credit says nothing of other requests.
    if (!other.maxOutputTokens && answer.error.code === 'bad_request' && !/input|prompt/i.test(answer.text))
      refusedLimit = Number(request.maxOutputTokens);
    request = other;
  }
}
