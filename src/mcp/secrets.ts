import type { McpServer } from '../core/mcp.js';
import { longestFirst, redactData, secretsIn } from '../core/secrets.js';
import { redact } from '../core/text.js';
import { isLocal } from './server.js';

/** Each refresh brings new tokens. One that is this far back has long expired. */
const MAX_TOKENS = 64;

/** The credentials that were given to a server, which are redacted from whatever it sends back. */
export class Secrets {
  readonly #secrets: string[];
  readonly #settings: string[];
  readonly #tokens = new Set<string>();

  constructor(server: McpServer) {
    this.#secrets = secretsOf(server);
    this.#settings = settingsOf(server);
  }

  addToken(token: string): void {
    this.#tokens.delete(token);
    this.#tokens.add(token);
    const [oldest] = this.#tokens;
    if (oldest && this.#tokens.size > MAX_TOKENS) this.#tokens.delete(oldest);
  }

  hideInData<T>(data: T): T {
    return redactData(data, this.#all());
  }

  /**
   * Servers echo their configuration in errors. No program depends on an error's text, so every configured value is
   * redacted there, secret or not.
   */
  hideInError(text: string): string {
    return redact(text, longestFirst([...this.#settings, ...this.#all()]));
  }

  #all(): string[] {
    const tokens = [...this.#tokens];
    // A token is sent in a form, whose encoding is not quite a URL's.
    const inForms = tokens.map((token) => new URLSearchParams({ '': token }).toString().slice(1));
    return longestFirst([...this.#secrets, ...inForms, ...secretsIn(tokens.map((token) => ['token', token]))]);
  }
}

function secretsOf(server: McpServer): string[] {
  if (!isLocal(server)) {
    const { headers = {}, url, authCallback } = server;
    return secretsIn([...Object.entries(headers), ['', String(url)], ['token', authCallback?.get('code') ?? '']]);
  }
  const { args = [], env = {} } = server;
  const flagBefore = (index: number) => /^-[\w-]+$/.exec(args[index - 1] ?? '')?.[0] ?? '';
  return secretsIn([...Object.entries(env), ...args.map((arg, index): [string, string] => [flagBefore(index), arg])]);
}

function settingsOf(server: McpServer): string[] {
  const values = isLocal(server)
    ? Object.values(server.env ?? {})
    : [...Object.values(server.headers ?? {}), ...keysIn(new URL(server.url))];
  return [...values, ...values.map((value) => value.replace(/^(Bearer|Basic|Token) +/i, ''))];
}

/** Query values, both as they are meant and as they are sent, and the parts of the path that are too long to be words. */
function keysIn({ pathname, search, searchParams }: URL): string[] {
  return [...searchParams.values(), ...(search.match(/(?<==)[^&]+/g) ?? []), ...(pathname.match(/[^/]{16,}/g) ?? [])];
}
