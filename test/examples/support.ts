import { resolve } from 'node:path';
import { startProcess } from '../support/cli.js';

export function startExample(path, args, options) {
  return startProcess([process.execPath, resolve('examples', path), ...args], options);
}
