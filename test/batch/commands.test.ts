import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { project } from '../cli/support.js';
import { jsonLines } from '../support/cli.js';
import { latch } from '../support/harness.js';

const MAP = ['map', 'in.csv', '--prompt', 'Say {{text}}'];
const numbers = (count) => Array.from({ length: count }, (_, n) => n);
const csvOf = (count) =>
  `id,text\n${numbers(count)
    .map((n) => `${n},t${n}\n`)
    .join('')}`;
const numberIn = ({ prompt }) => Number(/t(\d+)/.exec(prompt)[1]);
const read = (cwd, options = {}) => parse(readFileSync(join(cwd, 'out.csv')), options);

test('a kill repeats only the calls in flight, and --redo only the bad rows', async () => {
  const full = latch();
  let held = 0;
  const { server, cwd, cli, start } = await project(
    async (request) => {
      const n = numberIn(request);
      if (n >= 20 && held < 4) {
        if (++held === 4) full.open();
        await new Promise(() => {});
      }
      if (request.prompt.startsWith('Say') && n % 10 === 3)
        return { error: { status: 400, message: `No to req_${n}.` } };
      return { text: `{"label":"L${n}"}`, finishReason: request.prompt.startsWith('Say t5\n') ? 'length' : 'stop' };
    },
    { 'in.csv': csvOf(30), 's.json': '\ufeff{"type":"object","properties":{"label":{"type":"string"}}}' },
  );
  const args = [...MAP, ...'--schema s.json --key id --out out.csv --id night --concurrency 4'.split(' ')];
  const first = start(args);
  await full.opened;
  first.child.kill('SIGKILL');
  await first.exited;
  const second = await cli(args);
  expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining('20/30 rows · 20 from before · 2 failed') });
  const sorted = (requests) => requests.map(numberIn).sort((a, b) => a - b);
  expect(sorted(server.requests.slice(24))).toEqual(numbers(30).slice(20));

  const [runs, show, failed] = await Promise.all(
    [['runs'], ['show', 'night'], ['results', 'night', '--outcome', 'failed']].map((words) => cli(words)),
  );
  expect(runs.stdout).toMatch(/3 failed, 1 degraded.*30 rows/);
  expect(show.stdout).toMatch(/3 +failed .*No to req_.*\n1 +degraded +stop_reason:length \(night\/5\)/);
  expect(jsonLines(failed.stdout)).toMatchObject(
    [3, 13, 23].map((n) => ({ id: `${n}`, text: `t${n}`, label: null, reason: expect.stringContaining(`req_${n}`) })),
  );

  const redo = await cli(['map', '--id', 'night', '--prompt', 'Label {{text}}', '--redo', 'failed,degraded']);
  expect(redo.code).toBe(0);
  expect(sorted(server.requests.slice(34))).toEqual([3, 5, 13, 23]);
  expect(read(cwd, { columns: true })).toMatchObject(
    numbers(30).map((n) => ({ id: `${n}`, label: `L${n}`, outcome: 'ok' })),
  );
});

test('cells stay as they were, names do not clash, and an answer is no formula', async () => {
  const { cwd, cli } = await project(() => '=1+1', {
    'in.csv': '\ufeffTickets;;;\r\n\r\nid;2024;status;text\r\n007;1234567890123456789;=A1;"a;\n""b"""\r\n;;;\r\n',
  });
  expect((await cli([...MAP, '--out', 'out.csv'])).code).toBe(0);
  expect(read(cwd)).toEqual([
    ['id', '2024', 'status', 'text', 'output', 'status_2', 'outcome', 'reason', 'usd'],
    ['007', '1234567890123456789', '=A1', 'a;\n"b"', "'=1+1", 'completed', 'ok', '', expect.any(String)],
  ]);
});

test.each([
  ['in.jsonl', '{"id":1234567890123456789,"text":"a"}\r\n\r\n{"id":2,"text":"b"}'],
  ['in.json', '[{"id":1234567890123456789,"text":"a"},\n{"id":2,"text":"b"}]'],
])('%s keeps a long id', async (name, content) => {
  const { cli } = await project(({ prompt }) => prompt, { [name]: content });
  expect(jsonLines((await cli(['map', name, '--prompt', '{{id}}{{ text }}', '--key', 'id'])).stdout)).toMatchObject([
    { id: '1234567890123456789', output: '1234567890123456789a' },
    { id: 2, output: '2b' },
  ]);
});

test('a sample is kept by the same command without it, and a changed row is refused', async () => {
  const { server, cwd, cli } = await project(() => ({ text: 'Fine', usage: { inputTokens: 900, outputTokens: 100 } }), {
    'in.csv': csvOf(5),
  });
  const args = [...MAP, '--model', 'gpt-4o', '--config', 'c.mjs'];
  writeFileSync(join(cwd, 'c.mjs'), "export default { pricingMap: { 'gpt-4o': { inputPerM: 2, outputPerM: 2 } } }");
  const sample = await cli([...args, '--sample', '2']);
  expect(sample).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/other 3 rows .* 3\.0k tokens \(\$0\.0060\)/),
  });
  expect(jsonLines(sample.stdout)).toMatchObject([{ usd: 0.002 }, { usd: 0.002 }]);
  expect(jsonLines((await cli(args)).stdout)).toHaveLength(5);
  writeFileSync(join(cwd, 'in.csv'), csvOf(6).replace('t4', 't9'));
  expect(await cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('key 4 has changed') });
  expect(server.requests).toHaveLength(5);
});

test('a spent budget leaves the rest pending, and resume goes on', async () => {
  const { cwd, cli } = await project(() => 'Fine', { 'in.csv': csvOf(12) });
  const paused = await cli([...MAP, '--id', 'b', '--out', 'out.csv', '--budget-tokens', '1', '--concurrency', '1']);
  expect(paused).toMatchObject({ code: 3, stderr: expect.stringContaining('rookery resume b --budget-tokens N') });
  expect(read(cwd, { columns: true }).map(({ outcome }) => outcome)).toEqual(Array(12).fill('pending'));
  expect((await cli(['resume', 'b', '--budget-tokens', '1000000'])).code).toBe(0);
  expect(read(cwd, { columns: true }).map(({ output }) => output)).toEqual(Array(12).fill('Fine'));
});

test('a wrong key stops the batch early, under the default budget', async () => {
  const { server, cli, json } = await project(() => ({ error: { status: 401 } }), { 'in.csv': csvOf(40) });
  expect((await cli([...MAP, '--concurrency', '1'])).code).toBe(1);
  expect(server.requests.length).toBeLessThan(12);
  expect(await json('runs')).toMatchObject([{ budget: { usd: 10, isDefault: true }, batch: { total: 40 } }]);
});

test.each([
  ['', [], /has no rows/],
  ['id,body\n1,a', [], /\{\{text\}\}, which is no column.*id, body/],
  ['id,text\n1,a\n1,b', ['--key', 'id'], /Rows 1 and 2 have the same key, 1/],
  ['id,text\n1,a', ['--out', './in.csv'], /--out names the input/],
  ['id,text\n1,a\n2,b,c', [], /Line 3 of .* has 3 cells/],
  [Buffer.from('id,text\n1,café\n', 'latin1'), [], /not UTF-8/],
])('%j with %j is refused before any request', async (content, flags, said) => {
  const { server, cli } = await project([], { 'in.csv': content });
  expect(await cli([...MAP, ...flags])).toMatchObject({ code: 2, stderr: expect.stringMatching(said) });
  expect([...server.requests, ...server.rejected]).toEqual([]);
});
