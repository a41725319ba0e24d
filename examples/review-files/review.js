// Reviews up to 200 source files, a child engine for each, under one budget in dollars.
// Run it again to go on: a finished review comes from the ledger, and only the rest are paid for.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { createRuntime } from 'rookery';
import { z } from 'zod';
import { chooseModel, closeModel } from '../model.js';
import { script } from './script.js';

const { values, positionals } = parseArgs({
  options: { budget: { type: 'string', default: '0.25' } },
  allowPositionals: true,
});
const folder = positionals[0] ?? 'src';
const files = readdirSync(folder, { recursive: true, withFileTypes: true })
  .filter((entry) => entry.isFile() && /\.([cm]?js|tsx?|py|go|rs)$/.test(entry.name))
  .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
  .filter((file) => !file.includes('node_modules'))
  .sort()
  .slice(0, 200);

const Review = z.object({ problems: z.array(z.object({ line: z.number().int(), text: z.string() })) });

const runtime = await createRuntime({ limits: { maxConcurrentRequests: 16 } });
const lead = await runtime.spawn({
  id: 'review',
  ...(await chooseModel(script)),
  systemPrompt: 'You review one source file. Report only real problems.',
  budget: { usd: Number(values.budget) },
});

async function review(file) {
  const prompt = `Review ${file}:\n\n${readFileSync(join(folder, file), 'utf8')}`;
  // The ids are what a rerun finds its work by. With the content in them, an edited file is reviewed afresh.
  const hash = createHash('sha256').update(prompt).digest('hex').slice(0, 8);
  const child = await lead.spawnChild({ id: `${file}@${hash}`, purpose: 'reviewer' });
  return { file, ...(await child.runTask(prompt, { taskId: 'review', output: Review })) };
}

const results = await Promise.all(files.map(review));
const { costUsd } = await lead.usage();
await runtime.close();
await closeModel();

const done = results.filter(({ status }) => status === 'completed');
const paused = results.filter(({ status }) => status === 'budget_exceeded' || status === 'credit_exhausted');
const failed = results.filter((result) => !done.includes(result) && !paused.includes(result));

// Quoted, so that no control character from a model reaches the terminal.
const quote = JSON.stringify;
for (const { file, output } of done) {
  for (const { line, text } of output.problems) console.log(`${quote(`${file}:${line}`)} ${quote(text)}`);
}
for (const { file, status, reason } of failed) console.error(`${quote(file)} ${status}: ${quote(reason)}`);
console.error(
  `${done.length} reviewed, ${paused.length} paused, ${failed.length} failed. $${costUsd.toFixed(4)} so far.`,
);

if (paused.length > 0) {
  console.error(`${paused.at(-1).reason}\nTo go on, run this again with a larger --budget, or with more credit.`);
  process.exitCode = 3;
} else if (failed.length > 0) {
  console.error('To retry only the failures, run this again.');
  process.exitCode = 1;
}
