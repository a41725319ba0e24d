// Times the dashboard in Chromium on a large run, and on 100,000 conversations. Usage: see docs/dashboard.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { createRuntime, tool } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { launch } from '../test/dashboard/browser.js';
import { supportAgent, supportScript, talk } from '../test/dashboard/scene.js';

const ENGINES = 1000;
/** With the prompt and the last reply, 50 steps an engine. */
const TOOL_ROUNDS = 24;
const WRITERS = 50;
const CONVERSATIONS = 100_000;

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

/** Calls `use` with a tab, and the URL of the real command's page over this ledger. */
async function withDashboard(ledger, use) {
  const args = ['dist/cli.js', 'dashboard', '--ledger', ledger, '--port', '0'];
  const cli = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const browser = await launch();
  try {
    const url = String(await once(cli.stdout, 'data')).trim();
    console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.version}, Chromium ${browser.version()}`);
    await use(await browser.newPage({ viewport: { width: 1360, height: 800 } }), url);
    console.log(`Load average: ${loadavg()[0].toFixed(1)}`);
  } finally {
    await browser.close();
    cli.kill();
  }
}

async function largeRun(ledger) {
  const runtime = await createRuntime({ ledger });
  const read = tool({
    name: 'read',
    description: 'Read',
    parameters: { type: 'object' },
    execute: ({ page }) => `A line of page ${page}.\n`.repeat(20),
  });
  const pricingMap = { adapter: { inputPerM: 1, outputPerM: 4 } };
  const lead = await runtime.spawn({ id: 'large', adapter, pricingMap, tools: [read] });
  const children = await Promise.all(
    Array.from({ length: ENGINES - 1 }, () => lead.spawnChild({ inheritTools: true })),
  );
  await Promise.all([lead, ...children].map((engine) => engine.runTask('Read')));

  await withDashboard(ledger, (page, url) => timeRun(page, url, children)).finally(() => runtime.close());
}

async function timeRun(page, url, children) {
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
}

/** Runs one real conversation until it sleeps, and copies its rows, since to run them all would take many minutes. */
async function fillWithSleepers(ledger) {
  const server = await startScriptedServer(supportScript);
  const runtime = await createRuntime({ ledger, agents: { support: supportAgent(server.model) } });
  await talk(runtime, 'user-0', ['Remind me']);
  await Promise.all([runtime.close(), server.close()]);

  const db = new Database(ledger);
  db.exec(`CREATE TEMP TABLE copies AS
    WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < ${CONVERSATIONS - 1}) SELECT i FROM c`);
  for (const table of ['nodes', 'tasks', 'steps', 'rounds', 'waits', 'jobs', 'posts', 'marks', 'files']) {
    const values = db.pragma(`table_info(rookery_${table})`).map(({ name, type }) => {
      // The first conversation has fewer than 20 rows in any table.
      if (['ref', 'node', 'task', 'last_task'].includes(name)) return `${name} + 20 * i`;
      if (table === 'waits' && name === 'id') return "id || '-' || i";
      return type === 'TEXT' ? `replace(${name}, 'user-0', 'user-' || i)` : name;
    });
    db.exec(`INSERT INTO rookery_${table} SELECT ${values.join(', ')} FROM copies CROSS JOIN rookery_${table}`);
  }
  return db;
}

/** From a click or a key to the end of the frame that shows its answer. Runs in the page. */
async function timeList({ hash, search, shows }) {
  const start = performance.now();
  if (search) {
    const field = document.querySelector('input[type=search]');
    field.value = search;
    field.dispatchEvent(new Event('input'));
  } else location.hash = hash;
  do await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  while (document.querySelector('[aria-busy=true]') || !document.querySelector('main').textContent.includes(shows));
  return performance.now() - start;
}

async function manyConversations(ledger) {
  const db = await fillWithSleepers(ledger);
  const newest = `user-${CONVERSATIONS - 1}`;
  await withDashboard(ledger, async (page, url) => {
    await page.goto(url);
    async function measure(what, hash, shows, search?) {
      const times = [];
      for (let i = 0; i < 10; i++) {
        await page.evaluate(timeList, { hash: 'view=accounts', shows: 'No accounts' });
        if (search) await page.evaluate(timeList, { hash, shows: 'Page 1' });
        times.push(await page.evaluate(timeList, { hash, search, shows }));
      }
      report(what, times);
    }
    // The oldest conversation is the last that a search comes to.
    for (const view of ['conversations', 'runs']) {
      await measure(`List of ${view}`, `view=${view}`, newest);
      await measure(`Search of ${view}`, `view=${view}`, 'support:user-0', 'USER-0');
    }
    await measure('Runs that failed', 'outcome=failed', 'No run matches');
    await measure('Runs that are degraded', 'outcome=degraded', 'No run matches');
    await measure('Upcoming', 'view=upcoming', 'support:user-0');
    await measure('Spend', 'view=spend', '100,000');
    await measure('Inbox, with all asleep', 'view=inbox', 'Nothing waits');
    db.exec("UPDATE rookery_waits SET kind = 'approval', due_at = NULL");
    await measure('Inbox, with all awaiting approval', 'view=inbox', 'support:user-0');
    await measure('Search of that inbox', 'view=inbox', newest, newest);
  }).finally(() => db.close());
}

const PARTS = { run: largeRun, conversations: manyConversations };

const dir = mkdtempSync(join(tmpdir(), 'rookery-'));
try {
  for (const [name, part] of Object.entries(PARTS))
    if (name === (process.argv[2] ?? name)) await part(join(dir, `${name}.db`));
} finally {
  rmSync(dir, { recursive: true, force: true });
}
