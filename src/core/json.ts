// The limits on JSON from a model, a tool or a user. It is checked where it enters, so later code need not check it again.

/** Well inside the stack that a schema, a port and the ledger each need for a value. */
export const MAX_JSON_DEPTH = 200;
/** Values are read and copied whole, so anything larger belongs in a file whose path is the value. */
export const MAX_JSON_CHARACTERS = 16 * 1024 * 1024;

export const TOO_DEEP = `nested more than ${MAX_JSON_DEPTH} deep`;

/** Which limit this JSON text is over, as words that follow "is". */
export function excessOf(json: string, maxCharacters = MAX_JSON_CHARACTERS): string | undefined {
  if (json.length > maxCharacters) return `${json.length} characters long, and the limit is ${maxCharacters}`;
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < json.length; at++) {
    const char = json[at];
    if (char === '"') quoted = !quoted;
    else if (quoted) at += char === '\\' ? 1 : 0;
    else if (char === '}' || char === ']') depth--;
    else if ((char === '{' || char === '[') && ++depth > MAX_JSON_DEPTH) return TOO_DEEP;
  }
  return undefined;
}

interface WriteOptions {
  replacer?: (this: Record<string, unknown>, key: string, value: unknown) => unknown;
  maxCharacters?: number;
}

/** `JSON.stringify`, which throws for a value that is over a limit or has no JSON at all. */
export function writeJson(value: unknown, { replacer, maxCharacters }: WriteOptions = {}): string {
  let json: string | undefined;
  try {
    json = JSON.stringify(value, replacer);
  } catch (error) {
    throw error instanceof RangeError && error.message.includes('stack') ? new RangeError(`it is ${TOO_DEEP}`) : error;
  }
  if (json === undefined) throw new TypeError(`a ${typeof value} is not data`);
  const excess = excessOf(json, maxCharacters);
  if (excess) throw new RangeError(`it is ${excess}`);
  return json;
}

/** An object that a class made. Not compared with Object.prototype, since a plain object may come from another realm. */
export function isInstance(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return !Array.isArray(value) && prototype !== null && Object.getPrototypeOf(prototype) !== null;
}
