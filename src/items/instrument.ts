import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { MAX_TIMER_MS } from '../core/check.js';
import { describeError, messageOf, RookeryError } from '../core/errors.js';
import { type Client, checkClient, headersOf, isAnthropic, type PostOptions, respond } from '../models/client.js';
import { checkInstrumentOptions } from './options.js';
import { NOT_STARTED } from './plan.js';
import { recordRequest, type SdkRequest, type Send } from './recording.js';
import { endpointOf, type InstrumentOptions, isFree } from './request.js';
import { type Scope, scopes } from './running.js';
import { runStep } from './step.js';

type Sdk = { constructor: { OpenAI: new (options: object) => Client }; deploymentName?: string };

/** Both SDKs' default for `maxRetries`. */
const SDK_RETRIES = 2;
/** The clients and prototypes that are wrapped, with their options. */
const wrapped = new WeakMap<object, InstrumentOptions>();
/** Marks the options of a request that is on its way through a recorder, which a second one below must leave alone. */
const RECORDED = Symbol('recorded');

/** Notes a call whose cost cannot be read, such as an image's, as an unpriced step. A budget refuses it. */
function admit(scope: Scope, path: string): Promise<unknown> {
  const label = path.replace(/^\/|\?.*/g, '');
  const bounds = () =>
    'its cost cannot be counted. Wrap it in llm(), with a priced model and token limits that cover its cost';
  return runStep(scope, {
    label,
    terms: { label, likelyInputTokens: 0, bounds },
    // The response is not kept, so a rerun makes the call again, and must ask again.
    request: randomUUID(),
    allowEmpty: true,
    perform: async () => ({ value: undefined }),
  });
}

/** Every model call of both SDKs goes through the client's `post`. */
function wrap(target: Client, limits: InstrumentOptions): void {
  const isWrapped = wrapped.has(target);
  wrapped.set(target, limits);
  if (isWrapped) return;

  const { post, withOptions } = target;
  target.withOptions = function (changes) {
    const copy = withOptions.call(this, changes);
    wrap(copy, wrapped.get(target) ?? {});
    return copy;
  };
  target.post = function (this: Client & Sdk, path, given) {
    const scope = scopes.current;
    if (!scope || (given && RECORDED in given) || isFree(path)) return post.call(this, path, given);
    if (!given?.body || !endpointOf(path)) {
      // The SDKs take a promise of the options, and send nothing until it resolves.
      const admitted = admit(scope, path).then(() => given);
      return post.call(this, path, Object.assign(admitted, { [RECORDED]: true }) as unknown as PostOptions);
    }
    const options: PostOptions = { ...given, [RECORDED]: true };
    // If the user has set `maxRetries`, outages are not waited out, as with an engine's `retry.attempts`.
    const patienceMs = (given.maxRetries ?? this.maxRetries) === SDK_RETRIES ? undefined : 0;
    const record = (request: SdkRequest, send: Send) =>
      recordRequest(scope, request, send, { ...wrapped.get(target), patienceMs });
    if (isAnthropic(this)) {
      const recorder = (request: SdkRequest, next: (request: SdkRequest) => Promise<Response>) =>
        record(request, async (body, signal) => [await next({ ...request, body, signal }), request.headers]);
      return post.call(this, path, { ...options, middleware: [options.middleware ?? [], recorder].flat() });
    }
    // OpenAI's SDK has no middleware, and a client's own `fetch` is private. So a second client retries and parses,
    // with the recorder as its `fetch`, and this one makes each try, with its own credentials, timeout and `fetch`.
    const send: Send = async (body, signal) => {
      const posted = post.call(this, path, { ...options, body: JSON.parse(body), signal, maxRetries: 0 });
      const response = await respond(this, posted).catch((cause) => {
        if (cause instanceof this.constructor.APIError) throw cause;
        throw new RookeryError(NOT_STARTED, messageOf(cause), { cause });
      });
      return [response, await headersOf(this, path, options)];
    };
    const front = new this.constructor.OpenAI({
      apiKey: 'none',
      // Azure's deployments may get the same body, and must not get each other's replies.
      baseURL: this.baseURL + (this.deploymentName ? `/deployments/${this.deploymentName}` : ''),
      maxRetries: this.maxRetries,
      logLevel: 'off',
      fetch: (url: string, init: RequestInit) => record({ ...init, url }, send),
    });
    return front.post(path, { ...options, timeout: MAX_TIMER_MS });
  };
}

/** Makes an OpenAI or Anthropic client record its model calls in the current item, and returns that same client. */
export function instrument<C extends object>(client: C, options: InstrumentOptions = {}): C {
  checkClient(client, 'client');
  checkInstrumentOptions(options, 'options');
  wrap(client as Client, options);
  return client;
}

const SDKS = { openai: 'OpenAI', '@anthropic-ai/sdk': 'BaseAnthropic' };

/** Instruments every client of the SDKs that Rookery or the module `user` would get, by `import` or by `require`. */
export async function autoInstrument(user: URL): Promise<void> {
  for (const require of [createRequire(import.meta.url), createRequire(user)]) {
    for (const [name, base] of Object.entries(SDKS)) {
      const commonJs = findModule(require, name);
      if (!commonJs) continue;
      // Node cannot be asked what another module would import, but both SDKs keep the two forms side by side.
      const esm = commonJs.replace(/\.js$/, '.mjs');
      const copies = [require(commonJs), existsSync(esm) && (await import(pathToFileURL(esm).href))];
      for (const prototype of copies.map((copy) => copy[base]?.prototype)) {
        if (prototype) wrap(prototype, {});
      }
    }
  }
}

function findModule(require: NodeJS.Require, name: string): string | undefined {
  try {
    return require.resolve(name);
  } catch (error) {
    if (describeError(error).code?.endsWith('MODULE_NOT_FOUND')) return undefined;
    throw error;
  }
}
