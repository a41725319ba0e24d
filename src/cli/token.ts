import { randomBytes } from 'node:crypto';
import { refuse } from '../core/check.js';

/** A server's token: the one in the variable, or else a new one. A fixed one outlives the process, so it is never printed. */
export function tokenFrom(variable: string): { token: string; shown: string } {
  const fixed = process.env[variable];
  if (fixed && !/^[\w.~-]{16,256}$/.test(fixed))
    refuse(`${variable} must be 16 to 256 letters, digits or any of - _ . ~, as from: openssl rand -hex 24`);
  const token = fixed || randomBytes(24).toString('base64url');
  return { token, shown: fixed ? `$${variable}` : token };
}
