// The checks that neither the linter nor the compiler makes. They read the built package.
//   npm run check [-- api layers ...]   runs all, or those named
//   npm run check:update                rewrites the generated files first
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { apiReport } from './check/api.js';
import { driftingCodes } from './check/codes.js';
import { brokenLinks, brokenSamples, unnamedExports } from './check/docs.js';
import { importCircles, upwardImports } from './check/layers.js';
import { complaintsOf } from './check/source.js';
import { statecharts } from './check/statecharts.js';
import { unused } from './check/unused.js';

const { values, positionals } = parseArgs({ options: { update: { type: 'boolean' } }, allowPositionals: true });

function compare(path, text) {
  if (values.update) writeFileSync(path, text);
  const kept = existsSync(path) ? readFileSync(path, 'utf8') : '';
  if (kept === text) return [];
  const only = (sign, one, other) => {
    const known = new Set(other.split('\n'));
    return one.split('\n').flatMap((line) => (known.has(line) ? [] : `${sign} ${line}`));
  };
  const advice = `${path} is out of date. If the change is meant, run \`npm run check:update\` and commit it.`;
  return [advice, ...only('-', kept, text), ...only('+', text, kept)];
}

/** Each returns what is wrong, as lines. */
const CHECKS = {
  api() {
    const { text, exports, problems } = apiReport();
    return [...problems, ...unnamedExports(exports), ...compare('api-report.txt', text)];
  },
  types: () => complaintsOf('tsc', '-p', 'test/types', '--pretty', 'false'),
  statecharts: () => compare('docs/statecharts.md', statecharts()),
  layers: upwardImports,
  circles: importCircles,
  unused,
  samples: brokenSamples,
  links: brokenLinks,
  codes: driftingCodes,
};

for (const name of positionals.length > 0 ? positionals : Object.keys(CHECKS)) {
  const problems = Object.hasOwn(CHECKS, name) ? CHECKS[name]() : [`Name one of ${Object.keys(CHECKS).join(', ')}.`];
  console.log(`${problems.length > 0 ? 'FAIL' : 'ok  '} ${name}`);
  for (const problem of problems) console.log(`     ${problem}`);
  if (problems.length > 0) process.exitCode = 1;
}
