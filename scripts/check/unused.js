import { complaintsOf } from './source.js';

/** Files, exports and dependencies that nothing uses. knip.json names the entry points. */
export function unused() {
  return complaintsOf('knip', '--no-progress');
}
