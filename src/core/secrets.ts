// Picks the secrets out of a program's settings. Folders, hosts and the like are left, since results need them.
import querystring from 'node:querystring';
import { redact } from './text.js';

export const SECRET_NAME = /auth|key|token|secret|cookie|pass|credential|sig/i;
const PASSWORD_NAME = /(^|[_-])(pw|pwd|pat)$/i;

/** `PROJECT_ID` and `TOKEN_FILE` say where to look, however random their values are. */
const PLAIN_NAME = /(^|[_-])(id|ref|name|dir|file|path|host|region|bucket|model|version)$/i;

/** `name=value` or `name: value`, as in a flag, a query, a header, a connection string or JSON. */
const ASSIGNMENT =
  /(?<![\w-])(?=([\w-]+)"?(?:=|: |:(?=")) *(?:"([^"]*)"|'([^']*)'|(?:(?:Bearer|Basic|Token) +)?([^\s;&]+)))/gi;
const USER_INFO = /:\/\/([^\s/:@]*)(?::([^\s/]*))?@/g;

/** `name` is that of the variable, the header, or the flag before an argument. */
export function secretsIn(settings: Iterable<[name: string, value: string]>): string[] {
  const found = [...settings].flatMap(([name, value]) => {
    const inner = [...value.matchAll(ASSIGNMENT)].map(([, key = '', ...forms]) => [key, forms.join('')] as const);
    const whole = value.trim().replace(/^(Bearer|Basic|Token) +/i, '');
    const named = [[name, whole] as const, ...inner].filter(([key, text]) => isSecret(key, text));
    return [...named.map(([, text]) => text), ...secretsInURL(value)];
  });
  // A program may quote one decoded, as a URL has it, or inside JSON.
  const plain = found.flatMap((secret) => [secret, querystring.unescape(secret)]);
  return longestFirst(
    plain.flatMap((secret) => [secret, querystring.escape(secret), JSON.stringify(secret).slice(1, -1)]),
  );
}

function isSecret(name: string, value: string): boolean {
  if (PLAIN_NAME.test(name)) return false;
  return SECRET_NAME.test(name) || PASSWORD_NAME.test(name) || (/^[\w+=.-]+$/.test(value) && looksRandom(value));
}

function looksRandom(text: string): boolean {
  return text.split(/[^a-z\d]/i).some((run) => run.length >= 10 && /\d[a-z]+\d/i.test(run));
}

function secretsInURL(value: string): string[] {
  const logins = [...value.matchAll(USER_INFO)].flatMap(([, user = '', password]) => {
    if (!password) return looksRandom(user) ? [user] : [];
    // A password such as `postgres` is also an ordinary word, so it is redacted only in the form `user:password`.
    return password === user || password.length < 8 ? [`${user}:${password}`] : [password];
  });
  const path = /^https?:\/\/[^/]+([^?#]*)/.exec(value)?.[1] ?? '';
  return [...logins, ...path.split('/').filter((part) => part.length >= 16 && looksRandom(part))];
}

/** Secrets must be redacted longest first, or a secret that contains another would be left partly visible. */
export function longestFirst(secrets: Iterable<string>): string[] {
  return [...new Set(secrets)].sort((a, b) => b.length - a.length);
}

/** A copy of JSON data with the secrets hidden in its strings. */
export function redactData<T>(data: T, secrets: readonly string[]): T {
  return JSON.parse(JSON.stringify(data, (_, value) => (typeof value === 'string' ? redact(value, secrets) : value)));
}
