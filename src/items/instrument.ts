import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { is } from '../core/check.js';
import { describeError } from '../core/errors.js';
import { redact } from '../core/text.js';
import { secretsOf } from '../models/config.js';
import { checkInstrumentOptions } from './options.js';
import { recordRequest } from './recording.js';
import { type InstrumentOptions, readRequest } from './request.js';
import { scopes } from './running.js';
import { digest } from './values.js';

/** Both SDKs send every try of every request through `fetchWithTimeout`. */
interface Client {
  fetchWithTimeout(
    url: string,
    init: RequestInit,
    ms: number,
    controller: AbortController,
    ...rest: unknown[]
  ): Promise<Response>;
  withOptions?(options: unknown): Client;
}

/** The clients and prototypes that are patched, with their options. */
const patched = new WeakMap<object, InstrumentOptions>();
/** Requests on their way through a recorder, which a second one below it must leave alone. */
const recorded = new WeakSet<object>();

function patch(target: Client, options: InstrumentOptions): void {
  const isPatched = patched.has(target);
  patched.set(target, options);
  if (isPatched) return;

  const { fetchWithTimeout, withOptions } = target;
  target.fetchWithTimeout = function (url, init, ms, controller, ...rest) {
    const send = (request: RequestInit) => fetchWithTimeout.call(this, url, request, ms, controller, ...rest);
    const scope = scopes.current;
    if (!scope || typeof init?.body !== 'string' || recorded.has(init)) return send(init);
    const address = new URL(url);
    const call = readRequest(address, init.body, patched.get(target) ?? {});
    if (!call) return send(init);
    return recordRequest(scope, {
      call,
      // Without the host, since a local server's port may differ from run to run.
      identity: digest(`${address.pathname} ${init.body}`),
      controller,
      signal: init.signal,
      redact: (text) =>
        redact(text, secretsOf({ baseURL: url, headers: Object.fromEntries(new Headers(init.headers)) })),
      send(body) {
        const request = { ...init, body };
        recorded.add(request);
        return send(request);
      },
    });
  };
  if (!withOptions) return;
  target.withOptions = function (changes) {
    const copy = withOptions.call(this, changes);
    patch(copy, patched.get(target) ?? {});
    return copy;
  };
}

const checkClient = is(
  'an OpenAI or Anthropic client',
  (value) => typeof (value as Partial<Client> | undefined)?.fetchWithTimeout === 'function',
);

/** Makes an OpenAI or Anthropic client record its model calls in the current item, and returns that same client. */
export function instrument<C extends object>(client: C, options: InstrumentOptions = {}): C {
  checkClient(client, 'client');
  checkInstrumentOptions(options, 'options');
  patch(client as Client, options);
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
        if (prototype?.fetchWithTimeout) patch(prototype, {});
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
