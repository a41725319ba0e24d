// Turns what a server said was wrong into an error that tells the user what to do, with no secret in it.
import type { IncomingHttpHeaders } from 'node:http';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { parseJson, redact } from '../core/text.js';
import { providerOf, secretsOf } from './config.js';
import { type Complaint, codeOf, ModelError, type ModelErrorCode } from './errors.js';

/** Room for any real explanation, but not for a gateway's whole HTML page. */
const MAX_QUOTE_LENGTH = 600;

/** The base URL without its query, where a key may be. */
export function serverOf(model: Model): string {
  return redact(model.baseURL.replace(/[?#].*/, ''), secretsOf(model));
}

/** Another's words on one line. Redaction comes first, or the cut might leave half a key. */
export function quote(text: string, model: Model): string {
  const line = redact(text, secretsOf(model))
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
  return line.length > MAX_QUOTE_LENGTH ? `${line.slice(0, MAX_QUOTE_LENGTH)}…` : line;
}

/** The error may be the body, under `error`, or in an array, and its message may be text or a structure. */
function readComplaint(body: unknown, httpStatus?: number): Complaint {
  const outer = Array.isArray(body) ? body[0] : body;
  const error = (isRecord(outer) && outer.error) || outer;
  if (!isRecord(error)) return { status: httpStatus, kind: '', message: String(error ?? '') };
  const said = error.message ?? error.detail ?? error;
  const statuses = [httpStatus, error.status_code, error.status, error.code].map(Number);
  // OpenRouter's own message is a stock phrase, and the provider's is in here.
  const upstream = isRecord(error.metadata) && typeof error.metadata.raw === 'string' ? ` ${error.metadata.raw}` : '';
  return {
    status: statuses.find((status) => status >= 300 && status < 600),
    kind: [error.code, error.type, error.status].filter((word) => typeof word === 'string').join(' '),
    message: (typeof said === 'string' ? said : JSON.stringify(said)) + upstream,
  };
}

function explain(code: ModelErrorCode, model: Model, said: string, status?: number): string {
  const server = serverOf(model);
  const key = `${providerOf(model.api).keyVariable} or model.apiKey`;
  switch (code) {
    case 'auth_failed':
      if (status === 403) return `${server} denied access to ${model.name} (${said}): check ${key}.`;
      return model.apiKey ? `${server} refused the API key: check ${key}.` : `${server} needs an API key: set ${key}.`;
    case 'model_not_found':
      // Servers also answer 404 for a model that they have, but not with this API or with tools.
      if (/support/i.test(said)) return `${server} cannot serve this request with ${model.name}: ${said}`;
      return `${server} has no model named ${model.name}: check the model's name and the base URL.`;
    case 'credit_exhausted':
      return `The account at ${server} has no credit left: add some, then resume.`;
    default:
      return `${server} answered ${status ?? 'with an error'}: ${said}`;
  }
}

/** An error that came in a reply's body, or with `httpStatus` in place of a reply. */
export function providerError(model: Model, body: unknown, httpStatus?: number): ModelError {
  const complaint = readComplaint(body, httpStatus);
  const { status } = complaint;
  const code = codeOf(complaint) ?? 'server_error';
  const said = quote(complaint.message, model) || 'no reason was given';
  const cause = new RookeryError(quote(complaint.kind.split(' ')[0] || 'provider_error', model), said);
  return new ModelError(code, explain(code, model, said, status), { status, cause, billed: !httpStatus });
}

export function statusError(model: Model, status: number, headers: IncomingHttpHeaders, text: string): ModelError {
  // A redirect is not followed, since the key would go with it.
  const target = status < 400 && headers.location?.replace(/\?.*/, '');
  const moved = target && `set the base URL to where it redirects, ${target}`;
  const error = providerError(model, moved || (parseJson(text) ?? text), status);
  const asked = headers['retry-after'] ?? '';
  const waits = [Number(headers['retry-after-ms']), Number(asked || NaN) * 1000, Date.parse(asked) - Date.now()];
  const wait = waits.find(Number.isFinite);
  if (wait !== undefined) error.retryAfterMs = Math.max(0, wait);
  return error;
}
