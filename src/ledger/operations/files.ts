// A run keeps each image and file once, and its messages refer to it by its digest.
import { hash } from 'node:crypto';
import { runIdOf } from '../../core/ids.js';
import { hasAttachments, type Message } from '../../core/messages.js';
import type { Transaction } from '../transaction.js';

/** Neither a URL that a provider takes nor base64 begins so. */
const REFERENCE = 'stored:';

/** A copy of the message, with each attachment's data changed. */
async function mapData<M extends Message>(message: M, change: (data: string) => Promise<string>): Promise<M> {
  if (!hasAttachments(message)) return message;
  const copy = { ...message, images: message.images?.slice(), files: message.files?.map((file) => ({ ...file })) };
  if (!copy.images) delete copy.images;
  else for (const [index, url] of copy.images.entries()) copy.images[index] = await change(url);
  if (!copy.files) delete copy.files;
  else for (const file of copy.files) file.data = await change(file.data);
  return copy;
}

/** Stores the attachments that the run does not have yet, and returns the message as it is to be stored. */
export function stow<M extends Message>(tx: Transaction, nodeId: string, message: M): Promise<M> {
  const run = runIdOf(nodeId);
  return mapData(message, async (data) => {
    if (/^https?:/.test(data)) return data;
    const digest = hash('sha256', data, 'base64url');
    // Asked first, so that a known file does not cross to the database again.
    if ((await tx.query('SELECT 1 FROM rookery_files WHERE run = ? AND digest = ?', run, digest)).length === 0)
      await tx.query(
        'INSERT INTO rookery_files (run, digest, data) VALUES (?, ?, ?)',
        run,
        digest,
        JSON.stringify(data),
      );
    return REFERENCE + digest;
  });
}

function digestsIn(message: Message | undefined): string[] {
  const data = hasAttachments(message)
    ? [...(message.images ?? []), ...(message.files ?? []).map((file) => file.data)]
    : [];
  return data.filter((each) => each.startsWith(REFERENCE)).map((each) => each.slice(REFERENCE.length));
}

/** Puts the data back into messages that have just been read, in place. Those of format 1 hold their own. */
export async function restore(tx: Transaction, nodeId: string, messages: (Message | undefined)[]): Promise<void> {
  const found = new Map<string, string>();
  for (const message of messages) {
    if (!hasAttachments(message)) continue;
    for (const digest of digestsIn(message)) {
      if (found.has(REFERENCE + digest)) continue;
      const sql = 'SELECT data FROM rookery_files WHERE run = ? AND digest = ?';
      found.set(REFERENCE + digest, JSON.parse((await tx.one<{ data: string }>(sql, runIdOf(nodeId), digest)).data));
    }
    Object.assign(message, await mapData(message, async (data) => found.get(data) ?? data));
  }
}

/** Gives a fork the files that its messages refer to, and no others. */
export async function copyFiles(tx: Transaction, source: string, fork: string, task: number): Promise<void> {
  const sql = `SELECT message FROM rookery_steps WHERE task = ? AND message LIKE '%"${REFERENCE}%'`;
  for (const { message } of await tx.query<{ message: string }>(sql, task))
    for (const digest of digestsIn(JSON.parse(message)))
      await tx.query(
        `INSERT INTO rookery_files (run, digest, data) SELECT ?, digest, data FROM rookery_files
          WHERE run = ? AND digest = ? ON CONFLICT DO NOTHING`,
        fork,
        source,
        digest,
      );
}
