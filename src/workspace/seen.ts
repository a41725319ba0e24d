// What an engine's model has seen of a file. It is kept in the notes of tool steps, so it outlives the process.
import { createHash } from 'node:crypto';
import { RookeryError } from '../core/errors.js';
import type { Notebook } from '../core/notebook.js';

/** `version` is a digest of the file's bytes. `from` and `to` count characters, and `page` is a digest of the result. */
type Read = { version: string; from: number; to: number; page: string };
/** An edit has the version that it started from. */
type Written = { version: string; edited?: string };

const digestOf = (data: string | Buffer) => createHash('sha256').update(data).digest('hex').slice(0, 32);

export class Seen {
  readonly #subject: string;

  /** There is no notebook when a program calls a tool itself, and then no model whose view could be out of date. */
  constructor(
    private readonly notebook: Notebook | undefined,
    real: string,
  ) {
    this.#subject = digestOf(real);
  }

  read(bytes: Buffer, from: number, to: number, page: string): void {
    this.notebook?.keep(this.#subject, { version: digestOf(bytes), from, to, page: digestOf(page) } satisfies Read);
  }

  wrote(bytes: Buffer, edited?: Buffer): void {
    const note: Written = { version: digestOf(bytes), ...(edited && { edited: digestOf(edited) }) };
    this.notebook?.keep(this.#subject, note);
  }

  /** Rejects unless the model has seen every character of these very bytes, or wrote them itself. */
  async assertWhole(name: string, bytes: Buffer, text: string): Promise<void> {
    if (!this.notebook || text === '') return;
    const entries = await this.notebook.about(this.#subject);
    const notes = entries.map(({ note, result }) => ({ ...(note as Read | Written), result }));
    const current = digestOf(bytes);
    // The model knows its own edits, so having read any version that they started from counts as having read this one.
    const versions = new Set([current]);
    for (const version of versions) {
      const writes = notes.filter(
        (note): note is Written & typeof note => note.version === version && !('page' in note),
      );
      for (const { edited } of writes) {
        if (!edited) return;
        versions.add(edited);
      }
    }

    let masked = false;
    let unreadFrom = 0;
    for (const version of versions) {
      const reads = notes.flatMap((note) => (note.version === version && 'page' in note ? note : []));
      let reached = 0;
      for (const { from, to, page, result } of reads.sort((a, b) => a.from - b.from)) {
        if (digestOf(result) !== page) masked = true;
        else if (from <= reached) reached = Math.max(reached, to);
      }
      if (reached === TO_THE_END) return;
      if (version === current) unreadFrom = reached;
    }

    const refusal = (code: string, why: string) => new RookeryError(code, `Nothing was written: ${why}`);
    if (masked) throw refusal('not_read', `${name} holds a secret that was hidden from you. Change it with edit_file.`);
    if (notes.length > 0 && !notes.some(({ version }) => versions.has(version)))
      throw refusal('file_changed', `${name} has changed since you read it. Read it again, and keep what is new.`);
    const line = text.slice(0, unreadFrom).split('\n').length;
    const part = line > 1 ? ` from line ${line} on` : '';
    throw refusal('not_read', `you have not read ${name}${part}. Read all of it first, or change it with edit_file.`);
  }
}

/** The `to` of a file's last page. */
export const TO_THE_END = Number.MAX_SAFE_INTEGER;
