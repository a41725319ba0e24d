import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { delimiter, isAbsolute, join, sep } from 'node:path';
import { placeOf } from './copies.js';

/** Whether `path` is `folder` or lies under it. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Undefined if `work` throws: a block can remove or lock anything in its workspace at any moment. */
export function tolerate<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Undefined if there is no such file. */
export const realPath = (path: string) => tolerate(() => realpathSync.native(path));

export function searchPath(): string[] {
  return (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
}

/** `PATH` for what runs outside the sandbox. `npm run` puts folders of the workspace on it, where a block can write. */
export function trustedPath(workspace: string): string[] {
  const writable = [workspace, ...placeOf(workspace).originals];
  const isWritable = (path = '') => writable.some((folder) => isWithin(path, folder));
  return searchPath().filter((folder) => !isWritable(folder) && !isWritable(realPath(folder)));
}

export function findProgram(name: string, folders: string[]): string | undefined {
  const isProgram = (file: string) => {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  };
  return folders.map((folder) => join(folder, name)).find((file) => tolerate(() => isProgram(file)));
}
