// Turns what a server said was wrong into an error that tells the user what to do, with no secret in it.
import type { IncomingHttpHeaders } from 'node:http';
import { RookeryError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { parseJson, redact } from '../core/text.js';
import { keyAdvice, providerOf, secretsOf } from './config.js';
import { judge, ModelError, type ModelErrorCode, readComplaint } from './errors.js';
import { type Complaint, DENIALS } from './providers/errors.js';

/** Room for any real explanation, but not for a gateway's whole HTML page. */
const MAX_QUOTE_LENGTH = 600;

/** The base URL without its query, where a key may be. */
export function serverOf(model: Model): string {
  return redact(model.baseURL.replace(/[?#].*/, ''), secretsOf(model));
}

/**
 * Text from a server or an SDK, redacted and shortened to one line. Redaction comes first, or the cut might leave half
 * a key.
 */
export function quote(text: string, model: Model): string {
  const line = redact(text, secretsOf(model))
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
  return line.length > MAX_QUOTE_LENGTH ? `${line.slice(0, MAX_QUOTE_LENGTH)}…` : line;
}

/** Anthropic's SDK adds the version to the path itself. */
function lacksVersion({ api, baseURL }: Model): boolean {
  return api !== 'anthropic' && !/\/v\d/.test(new URL(baseURL).pathname);
}

export function baseURLAdvice(model: Model): string {
  return lacksVersion(model) ? 'check the base URL, which at most servers ends in /v1' : 'check the base URL';
}

/** Whether a 404 or 405 is about the path, and not about the model. */
function isWrongPath(model: Model, { status, kind, message }: Complaint): boolean {
  return (status === 404 || status === 405) && lacksVersion(model) && !/model/i.test(kind + message);
}

function explain(code: ModelErrorCode, model: Model, said: string, complaint: Complaint): string {
  const { status, kind, message } = complaint;
  const server = serverOf(model);
  const key = model.hasClient ? "model.client's credentials" : `${providerOf(model.api).keyVariable} or model.apiKey`;
  if (isWrongPath(model, complaint)) return `${server} has no model API at that path: ${baseURLAdvice(model)}.`;
  switch (code) {
    case 'auth_failed': {
      const denial = DENIALS.find(([words]) => words.test(`${kind} ${message}`))?.[1];
      const denied = `${server} denied access to ${model.name} (${said})`;
      if (denial) return `${denied}: ${denial}.`;
      if (status === 403) return `${denied}: check what the account may use, and ${key}.`;
      return model.hasClient || secretsOf(model).length > 0
        ? `${server} refused the API key: check ${key}.`
        : `${server} needs an API key: ${keyAdvice(model)}.`;
    }
    case 'model_not_found':
      // Servers also answer 404 for a model that they have, but not with this API or with tools.
      if (/support/i.test(said)) return `${server} cannot serve this request with ${model.name}: ${said}`;
      return `${server} has no model named ${model.name}: check the model's name and the base URL.`;
    case 'credit_exhausted':
      return `The account at ${server} has no credit left, or has reached its spend limit (${said}): add credit or raise the limit, then resume.`;
    default:
      return `${server} answered ${status ?? 'with an error'}: ${said}`;
  }
}

/** An error that came in a reply's body, or with an HTTP error's status and headers in place of a reply. */
export function providerError(
  model: Model,
  body: unknown,
  http?: { status: number; headers: IncomingHttpHeaders },
): ModelError {
  const complaint = readComplaint(body, http?.status);
  const { code: meant = 'server_error', ...facts } = judge(complaint, http?.headers ?? {});
  const code = isWrongPath(model, complaint) ? 'bad_request' : meant;
  const said = quote(complaint.message, model) || 'no reason was given';
  const cause = new RookeryError(quote(complaint.kind.split(' ')[0] || 'provider_error', model), said);
  return new ModelError(code, explain(code, model, said, complaint), { ...facts, cause, billed: !http });
}

export function statusError(model: Model, status: number, headers: IncomingHttpHeaders, text: string): ModelError {
  // A redirect is not followed, since the key would go with it.
  const target = status < 400 && headers.location?.replace(/\?.*/, '');
  const moved = target && `set the base URL to where it redirects, ${target}`;
  return providerError(model, moved || (parseJson(text) ?? text), { status, headers });
}
