// Main thread: checks a model's options and fills in the environment's defaults.

import * as check from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import type { Model, ModelOptions } from '../core/model.js';
import { longestFirst, SECRET_NAME } from '../core/secrets.js';
import { checkSdkModel, isSdkModel } from './ai-sdk/options.js';
import { checkClient, isAnthropic } from './client.js';
import { defaultApi, dialectOf, responsesParams } from './providers/dialects.js';

const OPENAI = {
  url: 'https://api.openai.com/v1',
  urlVariable: 'OPENAI_BASE_URL',
  keyVariable: 'OPENAI_API_KEY',
  headersVariable: 'OPENAI_CUSTOM_HEADERS',
  accountVariables: { 'openai-organization': 'OPENAI_ORG_ID', 'openai-project': 'OPENAI_PROJECT_ID' },
  tokenVariable: undefined,
};
const ANTHROPIC = {
  url: 'https://api.anthropic.com',
  urlVariable: 'ANTHROPIC_BASE_URL',
  keyVariable: 'ANTHROPIC_API_KEY',
  headersVariable: 'ANTHROPIC_CUSTOM_HEADERS',
  accountVariables: {},
  tokenVariable: 'ANTHROPIC_AUTH_TOKEN',
};

export function providerOf(api: Model['api']) {
  return api === 'anthropic' ? ANTHROPIC : OPENAI;
}

/** The names that servers give the output limit. In `params` they can lower it, never lift it. */
export const LIMIT_FIELDS = ['max_tokens', 'max_completion_tokens', 'max_output_tokens', 'max_new_tokens', 'n_predict'];

/** These would replace the conversation, or buy tokens that no budget has counted. */
const RESERVED_FIELDS = [
  'model',
  'messages',
  'input',
  'system',
  'instructions',
  'tools',
  'stream',
  'n',
  'best_of',
  'background',
  'conversation',
  'previous_response_id',
];

const checkURL = check.is('an http or https URL with no user name or password', (value) => {
  if (typeof value !== 'string' || !URL.canParse(value)) return false;
  const { protocol, username, password } = new URL(value);
  return /^https?:$/.test(protocol) && !username && !password;
});

const checkHeaderValue = check.is(
  'one line of Latin-1 text',
  (value) => typeof value === 'string' && /^[\t -~\xa0-\xff]*$/.test(value.trim()),
);

const checkHeaders: check.Check = (value, path) => {
  check.mapOf(checkHeaderValue)(value, path);
  for (const name of Object.keys(value as object)) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) check.refuse(`${path} has a name that HTTP does not allow.`);
    if (/^(content-length|transfer-encoding)$/i.test(name))
      check.refuse(`${path}.${name} cannot be set: it depends on each request's body.`);
  }
};

const checkParams: check.Check = (value, path) => {
  check.record(value, path);
  for (const [field, setting] of Object.entries(value as object)) {
    if (setting === undefined || (field === 'n' && setting === 1)) continue;
    if (RESERVED_FIELDS.includes(field)) check.refuse(`${path}.${field} cannot be set: the engine decides it.`);
    if (LIMIT_FIELDS.includes(field)) check.integer(1)(setting, `${path}.${field}`);
    check.json(setting, `${path}.${field}`);
    try {
      structuredClone(setting);
    } catch {
      check.refuse(`${path}.${field} must be JSON data.`);
    }
  }
};

const checkOptions = check.shape(
  {
    name: check.name,
    client: checkClient,
    baseURL: checkURL,
    apiKey: checkHeaderValue,
    api: check.oneOf('chat', 'responses', 'anthropic'),
    maxOutputTokens: check.integer(1),
    contextWindow: check.integer(1),
    headers: checkHeaders,
    params: checkParams,
  } satisfies check.Checks<ModelOptions>,
  ['name'],
);

export const checkModel: check.Check = (value, path) => {
  if (!check.isRecord(value)) return check.name(value, path);
  if (isSdkModel(value)) return checkSdkModel(value, path);
  checkOptions(value, path);
  const { client, api = client && isAnthropic(client) ? 'anthropic' : undefined } = value as Partial<ModelOptions>;
  if (client) {
    for (const name of ['baseURL', 'apiKey', 'headers']) {
      if (value[name] !== undefined)
        check.refuse(`${path}.${name} cannot be used with ${path}.client: set it on the client.`);
    }
    checkURL(client.baseURL, `${path}.client.baseURL`);
    if (isAnthropic(client) !== (api === 'anthropic'))
      check.refuse(`${path}.api cannot be '${api}' with ${isAnthropic(client) ? 'an Anthropic' : 'an OpenAI'} client.`);
  }
  if (api === 'anthropic' && (value.params as ModelOptions['params'])?.cache_control) {
    check.refuse(`${path}.params.cache_control cannot be set: the engine places all four cache breakpoints.`);
  }
};

function fromEnvironment(variable: string, checkValue: check.Check): string | undefined {
  const value = process.env[variable]?.trim() || undefined;
  if (value) checkValue(value, variable);
  return value;
}

/** The server that the environment's key and headers are for. */
export function environmentURL(api: Model['api']): string {
  const { url, urlVariable } = providerOf(api);
  return fromEnvironment(urlVariable, checkURL) ?? url;
}

function sameServer(one: string, other: string): boolean {
  return new URL(one).origin === new URL(other).origin;
}

/** The headers that the environment sets, some of them in a variable that has one `Name: value` to a line. */
export function environmentHeaders(api: Model['api']): Record<string, string> {
  const { headersVariable, accountVariables } = providerOf(api);
  const lines = [...(process.env[headersVariable] ?? '').matchAll(/^([^:\n]*):(.*)/gm)].map((match) => match.slice(1));
  const account = Object.entries(accountVariables).map(([name, variable]) => [name, process.env[variable]]);
  const headers = [...account, ...lines].map(([name = '', value = '']) => [name.trim().toLowerCase(), value.trim()]);
  return Object.fromEntries(headers.filter(([name, value]) => name && value));
}

/** Takes options that `checkModel` has passed. The environment's key and headers go only to the environment's server. */
export function resolveModel(model: string | ModelOptions): Model {
  const options = typeof model === 'string' ? { name: model } : model;
  const { client } = options;
  const family = options.api ?? (client && isAnthropic(client) ? 'anthropic' : 'chat');
  const { url, urlVariable, keyVariable, tokenVariable } = providerOf(family);
  const baseURL = client?.baseURL ?? options.baseURL ?? environmentURL(family);
  const api = options.api ?? (family === 'chat' ? defaultApi({ name: options.name, baseURL }) : family);
  const resolved: Model = { ...options, api, baseURL, apiKey: options.apiKey?.trim() };
  if (api !== family) resolved.params = responsesParams(options.params);
  if (client) return { ...resolved, hasClient: true };
  if (sameServer(baseURL, environmentURL(family))) {
    const token = tokenVariable && resolved.apiKey === undefined && fromEnvironment(tokenVariable, checkHeaderValue);
    const headers = { ...(token && { authorization: `Bearer ${token}` }), ...environmentHeaders(api) };
    if (Object.keys(headers).length > 0) resolved.headers = { ...headers, ...options.headers };
    resolved.apiKey ??= fromEnvironment(keyVariable, checkHeaderValue);
  }
  if (sameServer(baseURL, url) && secretsOf(resolved).length === 0) {
    const advice = `${keyAdvice(resolved)}, or set ${urlVariable} to a server that needs none`;
    throw new RookeryError('missing_api_key', `There is no API key for ${options.name}: ${advice}.`);
  }
  return resolved;
}

/** How to give this model a key. */
export function keyAdvice({ api, baseURL }: Model): string {
  const { urlVariable, keyVariable } = providerOf(api);
  if (sameServer(baseURL, environmentURL(api))) return `set ${keyVariable} or model.apiKey`;
  return `set model.apiKey, or set ${urlVariable} to this server, since ${keyVariable} is sent only to that URL`;
}

export function checkToolCount(model: Model, count: number): void {
  const { maxTools = Infinity } = dialectOf(model);
  if (count > maxTools)
    check.refuse(
      `The engine has ${count} tools, and ${model.name} takes at most ${maxTools}. Give some to sub-agents.`,
    );
}

/** What must appear in no event, log or ledger row: the key, and headers and query values that are named like one. */
export function secretsOf({ apiKey, headers = {}, baseURL = '', client }: Partial<ModelOptions>): string[] {
  const own = (client ?? {}) as { apiKey?: string; authToken?: string };
  const query = /\?([^#]*)/.exec(baseURL)?.[1] ?? '';
  // Its values with a `+` as a space, with a `+` as itself, and as they are sent.
  const readings = query ? [query, query.replaceAll('+', '%2B'), query.replace(/[%+]/g, encodeURIComponent)] : [];
  const named = [...Object.entries(headers), ...readings.flatMap((each) => [...new URLSearchParams(each)])];
  const values = named.filter(([name]) => SECRET_NAME.test(name)).map(([, value]) => value.trim());
  // A server may quote a credential as a URL has it, as it is, or without its scheme, such as `Bearer`.
  const forms = values.flatMap((value) => [encodeURIComponent(value), value, value.replace(/^\w+ +/, '')]);
  return [apiKey ?? own.apiKey ?? '', own.authToken ?? '', ...longestFirst(forms)].filter(Boolean);
}

/** The environment's secrets, whichever server they are for. */
export function environmentSecrets(): string[] {
  return (['chat', 'anthropic'] as const).flatMap((api) => {
    const { urlVariable, keyVariable, tokenVariable } = providerOf(api);
    const keys = [keyVariable, tokenVariable].flatMap((name) => (name && process.env[name]?.trim()) || []);
    return [...keys, ...secretsOf({ baseURL: process.env[urlVariable], headers: environmentHeaders(api) })];
  });
}
