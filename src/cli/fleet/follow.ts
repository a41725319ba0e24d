// Waits for a submitted run: its results go to stdout, and what needs a person to stderr.

import { setTimeout as sleep } from 'node:timers/promises';
import { connectQueue } from '../../agents/client.js';
import type { Batch, JobResult, Queue } from '../../agents/types.js';
import { isPause } from '../../core/result.js';
import { plural } from '../../core/text.js';
import { sumUsage } from '../../core/usage.js';
import { EXIT, isPartial } from '../exit.js';
import { type Hint, hintFor, type LedgerFlags, ledgerOf, withLedger } from '../ledger.js';
import { cost, tokens } from '../terminal/format.js';
import { paintFor } from '../terminal/paint.js';
import { err, flushed, out, outJson } from '../terminal/streams.js';
import { oneLine, safe, safeJson } from '../terminal/text.js';
import { MAX_WAITS, waitLines, withSchemas } from '../views/waits.js';

const WAITS_MS = 500;

interface Flags extends LedgerFlags {
  detach?: boolean;
  json?: boolean;
  /** Print each result as a line of JSON, even if there is only one. */
  table?: boolean;
  /** Takes the results in place of stdout, once all are in the ledger, and returns the exit code. */
  write?: (runId: string) => Promise<number>;
}

const say = (...lines: string[]) => err(lines.map((line) => `${line}\n`).join(''));

/** `start` submits the jobs, or takes them up. */
export async function follow(flags: Flags, start: (queue: Queue) => Promise<Batch>): Promise<void> {
  const warn = (_: object, message: string) => say(`rookery: ${oneLine(message)}.`);
  const queue = await connectQueue({ ledger: ledgerOf(flags), logger: { debug() {}, info() {}, warn, error: warn } });
  const done = new AbortController();
  try {
    const batch = await start(queue);
    const { runId, jobs } = batch;
    if (flags.detach)
      return flags.json ? outJson({ runId, jobs: jobs.map(({ id }) => id) }) : out(`${oneLine(runId)}\n`);

    const hint = hintFor(flags);
    say(`Waiting for ${plural(jobs.length, 'job')} of ${oneLine(runId)}. Ctrl-C leaves the work running.`);
    // Without it the jobs still finish, and `rookery waits` lists them.
    showWaits(flags, runId, hint, done.signal).catch(() => {});
    if (flags.json) for await (const event of batch.events()) outJson(event);
    const results: JobResult[] = [];
    for (const pending of jobs.map((job) => job.result)) {
      const result = await pending;
      results.push(result);
      if (flags.json) outJson({ type: 'job_ended', ...result });
      else if (flags.write) continue;
      else if (flags.table || jobs.length > 1) outJson(result);
      else out(answerOf(result));
    }
    await flushed();
    process.exitCode ||= await flags.write?.(runId);
    say(...summaryOf(runId, results, hint));
    process.exitCode ||= exitCodeOf(results);
  } finally {
    done.abort();
    await queue.close();
  }
}

function showWaits(flags: LedgerFlags, runId: string, hint: Hint, signal: AbortSignal): Promise<void> {
  let shown = new Set<string>();
  const paint = paintFor(process.stderr);
  return withLedger(flags, async (ledger) => {
    for (;;) {
      await sleep(WAITS_MS, undefined, { signal });
      const open = await ledger.call('waits', { id: runId, limit: MAX_WAITS });
      const fresh = open.filter(({ id }) => !shown.has(id));
      shown = new Set(open.map(({ id }) => id));
      for (const wait of await withSchemas(ledger, fresh)) say(...waitLines(wait, hint, paint));
    }
  });
}

function answerOf(result: JobResult): string {
  const { status, text, output = text } = result;
  if (status !== 'completed' || isPartial(result) || output === undefined) return '';
  return typeof output === 'string' ? safe(output).replace(/\n?$/, '\n') : `${safeJson(output)}\n`;
}

function summaryOf(runId: string, results: JobResult[], hint: Hint): string[] {
  const counts = new Map<string, number>();
  for (const { status } of results) counts.set(status, (counts.get(status) ?? 0) + 1);
  const usage = sumUsage(results.map((result) => result.usage));
  const facts = [...[...counts].map(([status, count]) => `${count} ${status}`), `${tokens(usage)} tokens`, cost(usage)];
  const lines = [[oneLine(runId), ...facts].join(' · ')];
  const partial = results.find(isPartial);
  if (partial) lines.push(`rookery: ${oneLine(`${partial.id}: The answer is degraded: ${partial.outcome.reason}.`)}`);
  const first = results.find(({ status }) => status !== 'completed');
  if (!first) return lines;
  const raise = counts.has('budget_exceeded') ? ', with a higher --budget or --budget-tokens' : '';
  return [
    ...lines,
    `rookery: ${oneLine(`${first.id}: ${first.reason}`)}`,
    `To go on${raise}: ${hint('resume', runId)}`,
  ];
}

function exitCodeOf(results: JobResult[]): number {
  const unfinished = results.filter(({ status }) => status !== 'completed');
  if (unfinished.length === 0) return results.some(isPartial) ? EXIT.partial : EXIT.completed;
  return unfinished.every(({ status }) => isPause(status)) ? EXIT.paused : EXIT.other;
}
