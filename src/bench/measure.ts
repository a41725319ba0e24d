// Measures one point, in a process that does nothing else.
import Database from 'better-sqlite3';
import type { Conversation } from '../agents/types.js';
import type { Engine } from '../core/engine.js';
import type { Result } from '../core/result.js';
import { createRuntime } from '../open.js';
import { scriptedAgent } from './agent.js';
import { converse, streamPost } from './conversation.js';
import { liveHeap } from './heap.js';
import { findMistake, HELD } from './job.js';
import type { ConversationFigures, EngineFigures, Figures, Point, Workload } from './point.js';
import { type ServedModel, tell } from './processes.js';
import { percentile, watchLoop } from './timing.js';

export interface Trial extends Workload {
  point: Point;
  model: ServedModel;
  ledger: string;
}

interface Observed {
  /** Of each tool round of an engine, or each post to a conversation. */
  timesMs: number[];
  firstTokensMs: number[];
  retries: number;
  mistakes: string[];
}

const nothingObserved = (): Observed => ({ timesMs: [], firstTokensMs: [], retries: 0, mistakes: [] });

/** Enough to start every host and load all that is lazy, which a long-lived program pays for only once. */
const warmUpCount = ({ threads }: Point) => Math.max(2, threads);

export function measure(trial: Trial): Promise<Figures> {
  return trial.posts === undefined ? measureEngines(trial) : measureConversations(trial, trial.posts);
}

async function measureEngines(trial: Trial): Promise<EngineFigures> {
  const { point, rounds, model, ledger } = trial;
  const runtime = await createRuntime({ threads: point.threads, ledger });
  const options = await scriptedAgent(model, rounds, point.toolMs);
  const spawn = (count: number) => Promise.all(Array.from({ length: count }, () => runtime.spawn(options)));

  const warmUp = nothingObserved();
  const early = await spawn(warmUpCount(point));
  await Promise.all(early.map((engine, index) => runJob(engine, `warm-${index}`, rounds, warmUp)));
  await Promise.all(early.map((engine) => engine.stop()));

  const bytesBefore = sizeOf(ledger);
  const seen = nothingObserved();
  const stopWatching = watchLoop();
  const start = performance.now();
  const engines = await spawn(point.engines);
  const spawned = performance.now();
  await Promise.all(engines.map((engine, index) => runJob(engine, `job-${index}`, rounds, seen)));
  const run = { runMs: performance.now() - spawned, loopDelays: stopWatching(), bytes: sizeOf(ledger) - bytesBefore };

  const heapBytes = await weigh(engines, model, seen);
  await runtime.close();

  return {
    ...figuresOf(trial, run, seen, warmUp),
    retries: seen.retries,
    spawnMsPerEngine: (spawned - start) / point.engines,
    heapBytesPerEngine: heapBytes / point.engines,
  };
}

async function measureConversations(trial: Trial, posts: number): Promise<ConversationFigures> {
  const { point, rounds, model, ledger } = trial;
  const agents = { worker: await scriptedAgent(model, rounds, point.toolMs) };
  const runtime = await createRuntime({ threads: point.threads, ledger, agents });
  const postTo = (seen: Observed) => (id: string, job: string) =>
    runPost(runtime.conversation('worker', id), job, rounds, seen);

  // A second post, if there is one, warms up the loading of a history.
  const warmUp = nothingObserved();
  await converse({ prefix: 'warm-', count: warmUpCount(point), posts: Math.min(posts, 2) }, postTo(warmUp));

  const bytesBefore = sizeOf(ledger);
  const seen = nothingObserved();
  const stopWatching = watchLoop();
  const start = performance.now();
  await converse({ prefix: 'job-', count: point.engines, posts }, postTo(seen));
  const run = { runMs: performance.now() - start, loopDelays: stopWatching(), bytes: sizeOf(ledger) - bytesBefore };
  await runtime.close();

  return { ...figuresOf(trial, run, seen, warmUp), postsPerSecond: ((point.engines * posts) / run.runMs) * 1000 };
}

function figuresOf(
  { point, rounds, posts = 1 }: Trial,
  { runMs, loopDelays, bytes }: { runMs: number; loopDelays: number[]; bytes: number },
  seen: Observed,
  warmUp: Observed,
): Figures {
  const jobs = point.engines * posts;
  const calls = jobs * (rounds + 1);
  const mistakes = [...seen.mistakes, ...warmUp.mistakes];
  return {
    calls,
    callsPerSecond: (calls / runMs) * 1000,
    msPerCall: runMs / calls,
    p50Ms: percentile(seen.timesMs, 0.5),
    p99Ms: percentile(seen.timesMs, 0.99),
    firstTokenMs: percentile(seen.firstTokensMs, 0.5) - point.latencyMs,
    loopDelayP99Ms: percentile(loopDelays, 0.99),
    loopDelayMaxMs: percentile(loopDelays, 1),
    // A job's steps are its prompt, its model calls and its tool calls.
    ledgerBytesPerStep: bytes / (jobs * (2 * rounds + 2)),
    wrong: mistakes.length,
    mistake: mistakes[0],
  };
}

/** Times each round as a listener on the main thread sees it, and checks the streamed text. */
async function runJob(engine: Engine, job: string, rounds: number, seen: Observed): Promise<void> {
  let streamed = '';
  let reply = '';
  let waiting = true;
  let roundStart = performance.now();
  const endRound = (isTimed: boolean) => {
    const now = performance.now();
    if (isTimed) seen.timesMs.push(now - roundStart);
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

  const result = await engine.runResponse(job);
  // The answer is five times as long as the other replies. Timed with them, its length alone would be the p99.
  endRound(rounds === 0);
  checkResult(job, rounds, result, streamed, seen);
}

/** Times a post from before it is stored until its result is read, and checks all the text that came in between. */
async function runPost(chat: Conversation, job: string, rounds: number, seen: Observed): Promise<void> {
  let streamed = '';
  const start = performance.now();
  const result = await streamPost(chat, job, (text) => {
    if (!streamed) seen.firstTokensMs.push(performance.now() - start);
    streamed += text;
  });
  seen.timesMs.push(performance.now() - start);
  checkResult(job, rounds, result, streamed, seen);
}

function checkResult(job: string, rounds: number, { status, reason, text }: Result, streamed: string, seen: Observed) {
  const mistake =
    status === 'completed' ? findMistake(job, rounds, { text, streamed }) : `${job} ended ${status}: ${reason}`;
  if (mistake) seen.mistakes.push(mistake);
}

/** Has every engine wait on the model, and returns the heap that stopping them frees. That leaves out compiled code. */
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
