import { RookeryError } from '../../core/errors.js';
import { type Listing, listFolder, type StatsOf } from './listing.js';

/** Above all but the largest source trees. A folder past these is more likely a home folder or a data set. */
const MAX_FILES = 200_000;
const MAX_GIB = 2;
/** Git names no file until it has found them all, so only time can stop it in a folder of millions. */
const MAX_LISTING_SECONDS = 30;

/** Lists a folder that has had no snapshot, or rejects if it is too large for one. The files in `without` do not count. */
export async function listWithinLimits(
  folder: string,
  spare: string,
  statsOf: StatsOf,
  without: string[],
): Promise<Listing> {
  const signal = AbortSignal.timeout(MAX_LISTING_SECONDS * 1000);
  const listing = await listFolder(folder, spare, { statsOf, signal }).catch((error) => {
    if (!signal.aborted) throw error;
    throw new RookeryError('too_large', `${folder} takes over ${MAX_LISTING_SECONDS} seconds to list.`);
  });
  const files = listing.files.filter((path) => !without.includes(path));
  const tooLarge = (what: string) =>
    new RookeryError(
      'too_large',
      `${folder} holds over ${what} that are not ignored. Add some to .gitignore, or use a smaller folder.`,
    );
  if (files.length > MAX_FILES) throw tooLarge(`${MAX_FILES.toLocaleString('en')} files`);
  const bytes = files.reduce((sum, path) => sum + (statsOf(path)?.size ?? 0), 0);
  if (bytes > MAX_GIB * 2 ** 30) throw tooLarge(`${MAX_GIB} GiB of files`);
  return listing;
}
