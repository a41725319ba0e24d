import { createReadStream } from 'node:fs';
import { text as collect } from 'node:stream/consumers';
import type { ParseError } from 'jsonc-parser';
import { refuse } from '../../core/check.js';
import { decode } from '../../core/decode.js';

export function readText(path: string): Promise<string> {
  return collect(decode(createReadStream(path)));
}

/** An error gives the line but never its text, which may hold a key. */
export async function parseFile(path: string): Promise<unknown> {
  const text = await readText(path);
  return /\.toml$/i.test(path) ? parseToml(text) : parseJsonc(text);
}

async function parseToml(text: string): Promise<unknown> {
  const { parse, TomlError } = await import('smol-toml');
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof TomlError) refuse(`line ${error.line} is not valid TOML.`);
    throw error;
  }
}

/** JSON with comments and trailing commas. */
async function parseJsonc(text: string): Promise<unknown> {
  const jsonc = await import('jsonc-parser');
  const errors: ParseError[] = [];
  const value = jsonc.parse(text, errors, { allowTrailingComma: true });
  const lineAt = (offset: number) => text.slice(0, offset).split(/\r\n?|\n/).length;
  const [first] = errors;
  if (first) refuse(`line ${lineAt(first.offset)} is not valid JSON (${jsonc.printParseErrorCode(first.error)}).`);

  const seen = new Set<string>();
  jsonc.visit(text, {
    onObjectProperty(key, offset, _length, _line, _column, pathOf) {
      const place = JSON.stringify([...pathOf(), key]);
      if (seen.has(place) && key !== '//') refuse(`line ${lineAt(offset)} repeats the key "${key}".`);
      seen.add(place);
    },
  });
  return value;
}
