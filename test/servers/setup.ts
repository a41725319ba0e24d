import { existsSync } from 'node:fs';
import { PROGRAMS } from './support/servers.js';

export function setup() {
  const missing = Object.values(PROGRAMS).filter((path) => !existsSync(path));
  if (missing.length === 0) return;
  throw new Error(
    `Not found: ${missing.join(', ')}. Run scripts/install-servers.sh, or set ROOKERY_SERVERS to a folder that it has filled.`,
  );
}
