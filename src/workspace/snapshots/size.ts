import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { listWithinLimits } from './limits.js';
import { statsIn } from './listing.js';
import { ledgerFilesIn } from './location.js';
import { Repository } from './repository.js';

/** Rejects if there is no git, or the folder is too large for snapshots. Leaves nothing behind. */
export async function checkFolder(folder: string, ledgerFile: string | undefined): Promise<void> {
  const without = ledgerFilesIn(folder, ledgerFile);
  const spare = await mkdtemp(join(tmpdir(), 'rookery-'));
  try {
    await new Repository(spare, folder).create();
    await listWithinLimits(folder, spare, statsIn(folder), without);
  } finally {
    await rm(spare, { recursive: true, force: true });
  }
}
