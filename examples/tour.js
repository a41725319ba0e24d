// What `npm start` runs: `rookery run` on this repository, with the config file in ./tour.
import { fileURLToPath } from 'node:url';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

const task = `Describe how this repository is built. In one reply, delegate each of these folders to a reader: machines, \
src/runtime, src/engine and src/ledger. Then put their reports together in a short overview.`;

const flags = ['--config', here('tour/config.js'), '--workspace', here('..'), '--edits', 'off'];
process.argv.splice(2, 0, 'run', task, ...flags);
await import('../dist/cli.js');
