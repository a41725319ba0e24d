import { execFileSync } from 'node:child_process';

/** Tests import `rookery`, which resolves to dist, so dist must match the source. */
export function setup() {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
}
