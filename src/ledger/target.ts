// What the `ledger` option may name.
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Check, is, isRecord, refuse } from '../core/check.js';
import { messageOf } from '../core/errors.js';
import type { Store } from './store.js';

export function defaultLedger(): string {
  return process.env.ROOKERY_LEDGER || '.rookery/ledger.db';
}

export function isPostgres(target: string): boolean {
  return /^postgres(ql)?:\/\//i.test(target);
}

function isStore(value: unknown): value is Store {
  return (
    isRecord(value) &&
    (value.dialect === 'sqlite' || value.dialect === 'postgres') &&
    typeof value.transaction === 'function' &&
    typeof value.close === 'function'
  );
}

const checkKind = is(
  "a path, ':memory:', a file: or postgres:// URL, or a Store with dialect, transaction and close",
  (value) => isStore(value) || value instanceof URL || (typeof value === 'string' && /^\s*[^\s\0][^\0]*$/.test(value)),
);

export const checkLedger: Check = (value, path) => {
  checkKind(value, path);
  if (isStore(value)) return;
  const target = String(value);
  const scheme = /^\s*([a-z][a-z\d+.-]+):\/\//i.exec(target)?.[1];
  if (/^file:/i.test(target)) {
    // Other tools read file:./a.db as relative. As a URL it names a file at the root of the disk.
    if (!/^file:\//i.test(target)) refuse(`${path} is a relative file: URL. Give the path without "file:".`);
    try {
      fileURLToPath(target);
    } catch (error) {
      refuse(`${path} is not a usable file: URL (${messageOf(error)}).`);
    }
  } else if (scheme && !isPostgres(target)) {
    refuse(`${path} must be a path, or begin with file: or postgres://. It is a ${scheme}: URL.`);
  }
};

/** The absolute path, if the target is a file. */
export function fileOf(target: string): string | undefined {
  if (target === ':memory:' || isPostgres(target)) return undefined;
  return /^file:/i.test(target) ? fileURLToPath(target) : resolve(target);
}

/** The target as it may be shown: a URL loses its credentials and its query, either of which may hold a password. */
export function describeTarget(target: string): string {
  if (!isPostgres(target)) return target;
  const place = target.slice(target.indexOf('//') + 2);
  // With an @ after a ?, there is no telling which of the two belongs to a password.
  return `postgres://${/\?.*@/s.test(place) ? '…' : place.replace(/^.*@/s, '').replace(/\?.*/s, '')}`;
}
