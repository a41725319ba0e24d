// Runs `rookery bench`, draws threads.svg, and picks a thread count for each number of engines.
// Flags go on to the benchmark, as in `--latency 600 --token-rate 80`.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

/** Each point is one run, so a smaller difference than this may be noise. */
const TOLERANCE = 0.1;

const cli = fileURLToPath(new URL('dist/cli.js', import.meta.resolve('rookery/package.json')));
const flags = ['--engines', '1,10,100,1000', '--svg', 'threads.svg', ...process.argv.slice(2), '--json'];

console.error('The benchmark always uses a scripted model, whatever the environment names, and costs nothing.');
const bench = spawnSync(process.execPath, [cli, 'bench', ...flags], { stdio: ['ignore', 'pipe', 'inherit'] });
if (bench.status !== 0) process.exit(bench.status ?? 1);
const { points } = JSON.parse(bench.stdout);

/** The fewest threads that come close to the best rate. */
function choose(candidates) {
  const best = Math.max(...candidates.map(({ callsPerSecond }) => callsPerSecond));
  const close = candidates.filter(({ callsPerSecond }) => callsPerSecond >= best * (1 - TOLERANCE));
  const { threads, callsPerSecond, loopDelayMaxMs } = close.sort((a, b) => a.threads - b.threads)[0];
  return `threads: ${threads} (${Math.round(callsPerSecond)} calls/s, main loop held up to ${Math.round(loopDelayMaxMs)} ms)`;
}

for (const engines of new Set(points.map((point) => point.engines))) {
  const all = points.filter((point) => point.engines === engines);
  // With no threads the engines run on the main loop, which a server needs for its own requests.
  const offMain = all.filter(({ threads }) => threads > 0);
  console.log(`${engines} at once`);
  console.log(`  batch script  ${choose(all)}`);
  if (offMain.length > 0) console.log(`  server        ${choose(offMain)}`);
}
