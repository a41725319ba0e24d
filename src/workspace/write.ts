import { existsSync } from 'node:fs';
import { access, constants } from 'node:fs/promises';
import { RookeryError } from '../core/errors.js';
import type { Notebook } from '../core/notebook.js';
import { decodeExactly, usualEnding } from './encoding.js';
import type { Workspace } from './paths.js';
import { replaceFile } from './replace.js';
import { Seen } from './seen.js';
import { bytesOf, MAX_CHANGE_BYTES } from './text.js';
import { inTurn } from './turns.js';

export interface WriteArgs {
  path: string;
  content: string;
}

export interface EditArgs {
  path: string;
  old_text: string;
  new_text: string;
  replace_all?: boolean;
}

/** What a call would do to a file as it is now. `before` is absent for a new file. */
export interface Proposal {
  path: string;
  before?: string;
  after: string;
}

export function writeFile(
  workspace: Workspace,
  { path, content }: WriteArgs,
  signal?: AbortSignal,
  notebook?: Notebook,
): Promise<string> {
  return inTurn(async () => {
    if (path.endsWith('/')) throw new RookeryError('not_a_file', `${path} names a folder.`);
    const real = await workspace.locateForWriting(path);
    const seen = new Seen(notebook, real);
    let bytes: Buffer = Buffer.from(content);
    let toCrlf = false;
    if (existsSync(real)) {
      const old = await load(real, path);
      await seen.assertWhole(path, old.bytes, old.text);
      toCrlf = needsCrlf(old, content);
      bytes = old.encode(fitted(old, content));
      if (!(await bytesOf(real, path))?.equals(old.bytes))
        throw new RookeryError('file_changed', `Nothing was written: ${path} has just changed. Read it again.`);
    }
    await replaceFile(real, bytes);
    seen.wrote(bytes);
    return `Wrote ${bytes.length} bytes to ${workspace.nameOf(real)}${toCrlf ? ', keeping its CRLF line endings' : ''}.`;
  }, signal);
}

export function editFile(
  workspace: Workspace,
  args: EditArgs,
  signal?: AbortSignal,
  notebook?: Notebook,
): Promise<string> {
  return inTurn(async () => {
    const real = await workspace.locateForWriting(args.path);
    const old = await load(real, args.path);
    const { text, count } = substitute(old.text, args);
    const bytes = old.encode(text);
    await replaceFile(real, bytes);
    new Seen(notebook, real).wrote(bytes, old.bytes);
    return `Made ${count} ${count === 1 ? 'replacement' : 'replacements'} in ${workspace.nameOf(real)}.`;
  }, signal);
}

export async function proposeWrite(workspace: Workspace, { path, content }: WriteArgs): Promise<Proposal> {
  const real = await workspace.locateForWriting(path);
  const old = existsSync(real) ? await load(real, path) : undefined;
  return { path: workspace.nameOf(real), before: old?.text, after: old ? fitted(old, content) : content };
}

export async function proposeEdit(workspace: Workspace, args: EditArgs): Promise<Proposal> {
  const real = await workspace.locateForWriting(args.path);
  const { text } = await load(real, args.path);
  return { path: workspace.nameOf(real), before: text, after: substitute(text, args).text };
}

type Decoded = ReturnType<typeof decodeExactly>;

/** Models write bare line feeds, whatever the file has. */
function needsCrlf(old: Decoded, content: string): boolean {
  return usualEnding(old.text) === '\r\n' && !content.includes('\r');
}

/** The text that replaces a file's: with its line endings, and with no second byte order mark. */
function fitted(old: Decoded, content: string): string {
  const text = needsCrlf(old, content) ? content.replaceAll('\n', '\r\n') : content;
  return old.encode('').length > 0 ? text.replace(/^\ufeff/, '') : text;
}

/** A file that is about to be changed. */
async function load(real: string, name: string) {
  const bytes = await bytesOf(real, name);
  if (!bytes)
    throw new RookeryError('too_large', `${name} is over ${MAX_CHANGE_BYTES / 2 ** 20} MB, too large to change.`);
  await access(real, constants.W_OK);
  return { bytes, ...decodeExactly(bytes, name) };
}

/** Any line ending matches any other. The new lines take the endings of those they replace, and then the file's usual one. */
function substitute(text: string, { path, old_text, new_text, replace_all }: EditArgs) {
  const bare = (piece: string) => piece.replaceAll('\r\n', '\n');
  const plain = bare(text);
  // A line that was copied without its line feed still has the carriage return.
  const isCut = old_text.length > 1 && old_text.endsWith('\r') && !plain.includes(bare(old_text));
  const [target = '', replacement = ''] = [old_text, new_text].map((piece) =>
    bare(isCut ? piece.replace(/\r$/, '') : piece),
  );
  const parts = plain.split(target);
  const count = parts.length - 1;
  if (count === 0) {
    const advice = old_text.includes('[redacted]')
      ? 'Leave out [redacted], which stands for a secret.'
      : 'It must match exactly, white space included.';
    throw new RookeryError('no_match', `old_text is not in ${path}. ${advice}`);
  }
  if (!replace_all && plain.indexOf(target) !== plain.lastIndexOf(target)) {
    const advice = 'Add the lines around it to single one out, or set replace_all.';
    throw new RookeryError('many_matches', `old_text is in ${path} more than once. ${advice}`);
  }
  const endings = text.match(/\r?\n/g) ?? [];
  const usual = usualEnding(text);
  const replacedLines = target.split('\n').length - 1;
  let line = 0;
  const pieces = parts.map((part, index) => {
    const kept = part.replace(/\n/g, () => endings[line++] ?? usual);
    if (index === count) return kept;
    const replaced = endings.slice(line, line + replacedLines);
    line += replacedLines;
    return kept + replacement.replace(/\n/g, () => replaced.shift() ?? usual);
  });
  return { text: pieces.join(''), count };
}
