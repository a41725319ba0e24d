// Times the dashboard in Chromium on a real run of 1,000 engines and 50,000 steps. Usage: see docs/dashboard.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRuntime, tool } from 'rookery';
import { launch } from '../test/dashboard/browser.js';

const ENGINES = 1000;
/** With the prompt and the last reply, 50 steps an engine. */
const TOOL_ROUNDS = 24;
const WRITERS = 50;

let thinkMs = 0;
const adapter = {
  async *stream({ messages }) {
    if (thinkMs) await sleep(thinkMs * (0.5 + Math.random()));
    const round = (messages.length - 1 - messages.findLastIndex(({ role }) => role === 'user')) / 2;
    yield round < TOOL_ROUNDS
      ? { type: 'tool-call', name: 'read', arguments: { page: round } }
      : { type: 'text', text: 'Done.' };
    yield { type: 'usage', inputTokens: 1000, outputTokens: 50 };
  },
};

function report(what, times, cpuMs?) {
  const sorted = times.toSorted((a, b) => a - b);
  const at = (fraction) => sorted[Math.ceil(fraction * sorted.length) - 1].toFixed(1);
  const cpu = cpuMs === undefined ? '' : `, page CPU ${(cpuMs / times.length).toFixed(1)} ms each`;
  console.log(`${what}: median ${at(0.5)} ms, 95th percentile ${at(0.95)} ms${cpu} (${times.length} times)`);
}

/** From a key or a scroll to the end of the frame that shows it. Runs in the page. */
async function timeFrames(how) {
  const tree = document.querySelector('[role=tree]');
  const times = [];
  for (let i = 0; i < 60; i++) {
    const start = performance.now();
    if (how === 'scroll') tree.scrollTop = ((i * 37) % 100) * (tree.scrollHeight / 100);
    else tree.dispatchEvent(new KeyboardEvent('keydown', { key: how === 'zoom' ? '+-'[i % 2] : 'ArrowDown' }));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    times.push(performance.now() - start);
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
  return times;
}

/** The durations of the page's polls over the next ten seconds. */
async function timePolls(page) {
  await page.evaluate(() => performance.clearResourceTimings());
  await sleep(10_000);
  const entries = await page.evaluate(() => performance.getEntriesByType('resource').map((entry) => entry.toJSON()));
  return entries.filter(({ name }) => name.endsWith('/run')).map(({ duration }) => duration);
}

async function keepWorking(engine) {
  while ((await engine.runTask('Read on')).status === 'completed');
}

const dir = mkdtempSync(join(tmpdir(), 'rookery-'));
const ledger = join(dir, 'ledger.db');
const runtime = await createRuntime({ ledger });
const read = tool({
  name: 'read',
  description: 'Read',
  parameters: { type: 'object' },
  execute: ({ page }) => `A line of page ${page}.\n`.repeat(20),
});
const pricingMap = { adapter: { inputPerM: 1, outputPerM: 4 } };
const lead = await runtime.spawn({ id: 'large', adapter, pricingMap, tools: [read] });
const children = await Promise.all(Array.from({ length: ENGINES - 1 }, () => lead.spawnChild({ inheritTools: true })));
await Promise.all([lead, ...children].map((engine) => engine.runTask('Read')));

const args = ['dist/cli.js', 'dashboard', '--ledger', ledger, '--port', '0'];
const cli = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
const browser = await launch();
try {
  const url = String(await once(cli.stdout, 'data')).trim();
  const page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
  console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}, Chromium ${browser.version()}`);

  const [first, all] = [[], []];
  for (let i = 0; i < 5; i++) {
    await page.goto('about:blank');
    await page.goto(`${url}#run=large`);
    const shown = async (text) => {
      const found = await page.waitForFunction(
        (text) => document.querySelector('.summary')?.textContent.includes(text) && performance.now(),
        text,
      );
      return found.jsonValue();
    };
    first.push(await shown('1,000 engines'));
    all.push(await shown('50,000 steps'));
  }
  report('Open, to the tree', first);
  report('Open, to the last step', all);

  // The page's own CPU time, unlike the clock, says the same on a busy machine.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  async function cpuMs() {
    const { metrics } = await devtools.send('Performance.getMetrics');
    return metrics.find(({ name }) => name === 'TaskDuration').value * 1000;
  }
  async function measure(what, work) {
    const before = await cpuMs();
    report(what, await work(), (await cpuMs()) - before);
  }

  for (const state of ['at rest', `with ${WRITERS} engines writing`]) {
    await page.getByRole('tree').press('Home');
    for (const how of ['select', 'scroll', 'zoom'])
      await measure(`${how}, ${state}`, () => page.evaluate(timeFrames, how));
    await measure(`poll, ${state}`, () => timePolls(page));
    if (thinkMs) break;
    thinkMs = 2000;
    for (const child of children.slice(0, WRITERS)) void keepWorking(child);
  }
  console.log(`Load average: ${loadavg()[0].toFixed(1)}`);
} finally {
  await browser.close();
  cli.kill();
  await runtime.close();
  rmSync(dir, { recursive: true, force: true });
}
