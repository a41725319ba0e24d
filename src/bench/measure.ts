// Measures one point, in a process that does nothing else.
import Database from 'better-sqlite3';
import type { Engine } from '../core/engine.js';
import { createRuntime } from '../open.js';
import { scriptedAgent } from './agent.js';
import { liveHeap } from './heap.js';
import { findMistake, HELD } from './job.js';
import type { Figures, Point } from './point.js';
import { type ServedModel, tell } from './processes.js';
import { percentile, watchLoop } from './timing.js';

export interface Trial {
  point: Point;
  rounds: number;
  model: ServedModel;
  ledger: string;
}

interface Observed {
  roundsMs: number[];
  firstTokensMs: number[];
  retries: number;
  mistakes: string[];
}

const nothingObserved = (): Observed => ({ roundsMs: [], firstTokensMs: [], retries: 0, mistakes: [] });

export async function measure({ point, rounds, model, ledger }: Trial): Promise<Figures> {
  const runtime = await createRuntime({ threads: point.threads, ledger });
  const options = await scriptedAgent(model, rounds, point.toolMs);
  const spawn = (count: number) => Promise.all(Array.from({ length: count }, () => runtime.spawn(options)));

  // Starts every host and loads all that is lazy, which a long-lived program pays for only once.
  const warmUp = nothingObserved();
  const early = await spawn(Math.max(2, point.threads));
  await Promise.all(early.map((engine, index) => runJob(engine, `warm-${index}`, rounds, warmUp)));
  await Promise.all(early.map((engine) => engine.stop()));

  const bytesBefore = sizeOf(ledger);
  const seen = nothingObserved();
  const stopWatching = watchLoop();
  const start = performance.now();
  const engines = await spawn(point.engines);
  const spawned = performance.now();
  await Promise.all(engines.map((engine, index) => runJob(engine, `job-${index}`, rounds, seen)));
  const runMs = performance.now() - spawned;
  const loopDelays = stopWatching();
  const ledgerBytes = sizeOf(ledger) - bytesBefore;

  const heapBytes = await weigh(engines, model, seen);
  await runtime.close();

  const calls = point.engines * (rounds + 1);
  const mistakes = [...seen.mistakes, ...warmUp.mistakes];
  return {
    calls,
    retries: seen.retries,
    callsPerSecond: (calls / runMs) * 1000,
    msPerCall: runMs / calls,
    p50Ms: percentile(seen.roundsMs, 0.5),
    p99Ms: percentile(seen.roundsMs, 0.99),
    firstTokenMs: percentile(seen.firstTokensMs, 0.5) - point.latencyMs,
    spawnMsPerEngine: (spawned - start) / point.engines,
    loopDelayP99Ms: percentile(loopDelays, 0.99),
    loopDelayMaxMs: percentile(loopDelays, 1),
    heapBytesPerEngine: heapBytes / point.engines,
    // An engine's steps are its prompt, its model calls and its tool calls.
    ledgerBytesPerStep: ledgerBytes / (point.engines * (2 * rounds + 2)),
    wrong: mistakes.length,
    mistake: mistakes[0],
  };
}

/** Times each round as a listener on the main thread sees it, and checks all that it hears. */
async function runJob(engine: Engine, job: string, rounds: number, seen: Observed): Promise<void> {
  let streamed = '';
  let reply = '';
  let waiting = true;
  let roundStart = performance.now();
  const endRound = (isTimed: boolean) => {
    const now = performance.now();
    if (isTimed) seen.roundsMs.push(now - roundStart);
    roundStart = now;
    streamed += reply;
    reply = '';
    waiting = true;
  };
  engine.on('text_delta', ({ text }) => {
    if (waiting) seen.firstTokensMs.push(performance.now() - roundStart);
    waiting = false;
    reply += text;
  });
  engine.on('text_reset', () => {
    reply = '';
  });
  engine.on('model_retry', () => seen.retries++);
  engine.on('tool_end', () => endRound(true));

  const { status, reason, text } = await engine.runResponse(job);
  // The answer is five times as long as the other replies. Timed with them, its length alone would be the p99.
  endRound(rounds === 0);
  const mistake =
    status === 'completed' ? findMistake(job, rounds, { text, streamed }) : `${job} ended ${status}: ${reason}`;
  if (mistake) seen.mistakes.push(mistake);
}

/** Has every engine wait on the model, and gives the heap that stopping them frees. That leaves out compiled code. */
async function weigh(engines: Engine[], model: ServedModel, seen: Observed): Promise<number> {
  const calls = engines.map((engine, index) => engine.runResponse(`${HELD}${index}`).then(({ status }) => status));
  const ended = await Promise.race([tell(model, `await ${engines.length}`), ...calls]);
  if (ended) seen.mistakes.push(`A call that the model had not answered ended ${ended}`);
  const waiting = await liveHeap();
  await Promise.all([...engines.splice(0).map((engine) => engine.stop()), ...calls.splice(0)]);
  return Math.max(0, waiting - (await liveHeap()));
}

/** The bytes in use within its pages. The file grows by whole pages, so a short run would seem to add nothing. */
function sizeOf(ledger: string): number {
  const database = new Database(ledger, { readonly: true });
  const bytes = Number(database.prepare('SELECT sum(pgsize - unused) FROM dbstat').pluck().get());
  database.close();
  return bytes;
}
