// `rookery map` at size: a kill -9 and a redo at 5,000 rows, then time and memory at 5,000 and 50,000. See docs/batches.md.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { parse } from 'csv-parse/sync';
import { startScriptedServer } from 'rookery/testing';

const options = { small: { type: 'string', default: '5000' }, large: { type: 'string', default: '50000' } };
const [small, large] = ['small', 'large'].map((name) => Number(parseArgs({ options }).values[name]));
const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const CONCURRENCY = 32;
const REPORT = `data:text/javascript,import { isMainThread } from 'node:worker_threads'; import { writeSync } from 'node:fs';
  if (isMainThread) process.on('exit', () => writeSync(1, JSON.stringify(process.resourceUsage())));`;

const root = mkdtempSync(join(tmpdir(), 'rookery-batch-'));
let reply;
const server = await startScriptedServer(({ prompt }) => reply(Number(/ticket (\d+)/.exec(prompt)[1])), {
  record: false,
});
const good = (n) => `{"label":"L${n}"}`;

function folderOf(rows) {
  const cwd = mkdtempSync(join(root, 'run-'));
  const lines = Array.from({ length: rows }, (_, n) => `${n},"ticket ${n}, ${'which will not print. '.repeat(8)}"\n`);
  writeFileSync(join(cwd, 'in.csv'), `id,text\n${lines.join('')}`);
  writeFileSync(join(cwd, 'label.json'), '{"type":"object","properties":{"label":{"type":"string"}}}');
  return cwd;
}

function map(cwd, ...more) {
  const flags = `in.csv --schema label.json --key id --out out.csv --id b --budget 1000 --concurrency ${CONCURRENCY}`;
  const args = ['--import', REPORT, CLI, 'map', ...flags.split(' '), '--prompt', 'Classify: {{text}}', ...more];
  const env = { OPENAI_BASE_URL: server.url, OPENAI_API_KEY: server.model.apiKey };
  const child = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
  return { child, ended: Promise.all([once(child, 'close'), text(child.stdout)]) };
}

function checkOutput(cwd, rows) {
  const written = parse(readFileSync(join(cwd, 'out.csv')), { columns: true });
  assert.equal(written.length, rows);
  for (const [n, { id, label, outcome }] of written.entries())
    assert.deepEqual([id, label, outcome], [`${n}`, `L${n}`, 'ok']);
}

async function killAndRedo() {
  const cwd = folderOf(small);
  const isBad = (n) => n % 100 === 7;
  let asked = [];
  const first = map(cwd);
  reply = (n) => {
    if (asked.push(n) === Math.floor(small / 2)) first.child.kill('SIGKILL');
    if (!isBad(n)) return good(n);
    return n % 200 === 7 ? { error: { status: 400, message: 'No.' } } : { text: good(n), finishReason: 'length' };
  };
  await first.ended;
  await map(cwd).ended;
  const repeated = asked.length - small;
  assert.equal(new Set(asked).size, small);
  assert.ok(repeated <= CONCURRENCY, `${repeated} calls were repeated`);

  const bad = [...new Set(asked)].filter(isBad);
  asked = [];
  reply = (n) => asked.push(n) && good(n);
  await map(cwd, '--prompt', 'Label: {{text}}', '--redo', 'failed,degraded').ended;
  assert.deepEqual(asked.sort(), bad.sort());
  checkOutput(cwd, small);
  console.log(
    `${small} rows: ${repeated} calls repeated after the kill; ${asked.length} calls for ${bad.length} bad rows`,
  );
}

async function measure(rows) {
  const cwd = folderOf(rows);
  reply = good;
  const began = performance.now();
  const [, report] = await map(cwd).ended;
  const wallMs = (performance.now() - began) / rows;
  checkOutput(cwd, rows);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(report);
  const figures = { wallMs, cpuMs: (userCPUTime + systemCPUTime) / 1000 / rows, peakMiB: maxRSS / 1024 };
  console.log(rows, 'rows:', figures);
  return figures;
}

try {
  await killAndRedo();
  const [few, many] = [await measure(small), await measure(large)];
  for (const name of Object.keys(few)) {
    console.log(`${name}: ${(many[name] / few[name]).toFixed(2)} times`);
    if (many[name] > 1.5 * few[name]) process.exitCode = 1;
  }
} finally {
  await server.close();
  rmSync(root, { recursive: true });
}
