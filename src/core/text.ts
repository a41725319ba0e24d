/** Keeps the head and the tail of a long text, and says how much went from between them. */
export function clip(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const head = text.slice(0, Math.ceil(limit * 0.75)).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(text.length - Math.floor(limit * 0.25)).replace(/^[\udc00-\udfff]/, '');
  return `${head}\n[… ${text.length - head.length - tail.length} characters left out …]\n${tail}`;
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
