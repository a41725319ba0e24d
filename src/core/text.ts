/** The start of a text, never cut in the middle of a surrogate pair. */
export function headOf(text: string, limit: number): string {
  return text.slice(0, limit).replace(/[\ud800-\udbff]$/, '');
}

/** Keeps the head and the tail of a long text, and says how much went from between them. */
export function clip(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const head = headOf(text, Math.ceil(limit * 0.75));
  const tail = text.slice(text.length - Math.floor(limit * 0.25)).replace(/^[\udc00-\udfff]/, '');
  return `${head}\n[… ${text.length - head.length - tail.length} characters left out …]\n${tail}`;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** The parsed value, or `undefined`, which no JSON text parses to. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A shorter "key" is a placeholder for a local server, and hiding it would garble ordinary words. */
const MIN_SECRET_LENGTH = 8;

export function redact(text: string, secrets: readonly (string | undefined)[]): string {
  return secrets.reduce<string>(
    (rest, secret) => (secret && secret.length >= MIN_SECRET_LENGTH ? rest.replaceAll(secret, '[redacted]') : rest),
    text,
  );
}
