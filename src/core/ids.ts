// An id is a path: `run/child/grandchild`. The run and every ancestor can be read off it.
import { type Check, is } from './check.js';

/** Long enough for a file path as a name, short enough for a database index. */
const MAX_NAME_LENGTH = 256;

function isName(value: unknown): value is string {
  return typeof value === 'string' && value !== '' && value.length <= MAX_NAME_LENGTH && !/[\p{Cc}\p{Cs}]/u.test(value);
}

/** The name of a child, an item or a task. */
export const checkName: Check = is(`1 to ${MAX_NAME_LENGTH} characters with no control characters`, isName);

export const checkRunId: Check = is(
  `1 to ${MAX_NAME_LENGTH} characters with no slash or control characters`,
  (value) => isName(value) && !value.includes('/'),
);

/** A slash in the name is escaped, so that a file path can be a name. */
export function childId(parentId: string, name: string): string {
  return `${parentId}/${name.replaceAll('%', '%25').replaceAll('/', '%2F')}`;
}

const unescaped = (path: string) => path.replace(/%2F|%25/g, decodeURIComponent);

/** The whole id, with each name as its owner gave it. A run's own name is never escaped. */
export function pathOf(id: string): string {
  return id.replace(/\/.*/s, unescaped);
}

/** The last name in an id, as its owner gave it. */
export function nameOf(id: string): string {
  return id.includes('/') ? unescaped(id.slice(id.lastIndexOf('/') + 1)) : id;
}

export function runIdOf(id: string): string {
  return id.split('/', 1)[0] as string;
}

export function parentIdOf(id: string): string | null {
  const cut = id.lastIndexOf('/');
  return cut < 0 ? null : id.slice(0, cut);
}

/** The id and its ancestors, root first. */
export function lineage(id: string): string[] {
  const parent = parentIdOf(id);
  return parent === null ? [id] : [...lineage(parent), id];
}

/** 64 bits, since the same id is the same work, and a run may have millions of items. */
export function randomId(prefix: string): string {
  // The random ends of a UUID, whose bytes Node fetches many at a time.
  const uuid = crypto.randomUUID();
  return `${prefix}-${uuid.slice(0, 8)}${uuid.slice(-8)}`;
}
