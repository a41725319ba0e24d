// Where an isolated engine's copy of a folder came from. It is read from the disk, since a config file's tools may come
// from another installation of this package than the one that made the copy.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Place {
  /** The folder that was copied, then the one which that is a copy of, and so on. All paths are real. */
  originals: string[];
  /** Their ignored folders, which links in the copy lead into. */
  readable: string[];
}

export const PLACE_FILE = 'place.json';

/** Only Rookery writes under `.rookery`, so no model can make a folder pass for a copy. */
const IN_COPY = /^(.*[/\\]\.rookery[/\\]snapshots[/\\].+?[/\\]copies[/\\][\da-f]{32})[/\\]work(?:[/\\]|$)/s;

/** Both lists are empty for a folder that is not in a copy. */
export function placeOf(folder: string): Place {
  const home = IN_COPY.exec(folder)?.[1];
  return home ? JSON.parse(readFileSync(join(home, PLACE_FILE), 'utf8')) : { originals: [], readable: [] };
}
