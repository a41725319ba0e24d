import { mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { randomId } from '../core/ids.js';

/**
 * Writes beside the file and renames, so that a crash or a full disk leaves the old text, and other hard links to the
 * file are not changed.
 */
export async function replaceFile(real: string, content: string | Buffer): Promise<void> {
  const old = await stat(real).catch(() => undefined);
  await mkdir(dirname(real), { recursive: true });
  const draft = join(dirname(real), `.${randomId('rookery')}.tmp`);
  const file = await open(draft, 'wx');
  try {
    // Keeps the owner. Only root may change a file's owner, so a failure is ignored.
    if (old) await file.chown(old.uid, old.gid).catch(() => {});
    if (old) await file.chmod(old.mode);
    await file.writeFile(content);
    await file.sync();
    await file.close();
    await rename(draft, real);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}
