// One contender on one workload, in a fresh process.
//
// A contender exports `open({ model, database, rounds, posts, heavy, threads })`, which gives `{ run, post, close }`.
// `run(job, onDelta)` makes a new agent, prompts it with the job's name, and resolves with its last reply.
// `post(id, job, onDelta)` does the same in the conversation `id`, which the first post creates.
import { answerParent, converse, findMistake, HELD, liveHeap, tell, watchLoop } from './kit.js';

/** Enough jobs at once to start every thread and load all that is lazy, so that no agent is charged for it. */
const WARM_UP_JOBS = 8;

// Set before Mastra loads, so that it sends no usage statistics and fetches no list of providers.
Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: '1', MASTRA_OFFLINE: '1' });

await answerParent(async ({ contender, workload, model, database }) => {
  const { agents, scenario, parked } = workload;
  const { rounds, posts } = scenario;
  const beforeImport = performance.now();
  const { open } = await import(`./contenders/${contender.module}.js`);
  const subject = await open({
    model,
    database,
    rounds,
    posts,
    heavy: scenario.spinMs > 0,
    threads: contender.threads,
  });

  async function observe(job, start) {
    const seen = { job, streamed: '' };
    seen.text = await start(job, (delta) => {
      seen.streamed += delta;
    });
    return seen;
  }

  function runAll(count, prefix) {
    if (posts) return converse({ prefix, count, posts }, (id, job) => observe(job, subject.post.bind(subject, id)));
    return Promise.all(Array.from({ length: count }, (_, index) => observe(`${prefix}${index}`, subject.run)));
  }

  async function timed() {
    const stopWatching = watchLoop();
    const cpuBefore = process.cpuUsage();
    const start = performance.now();
    const results = await runAll(agents, 'job-');
    const end = performance.now();
    const { user, system } = process.cpuUsage(cpuBefore);
    const stallMs = Math.max(...stopWatching());
    return { results, runMs: end - start, coldMs: end - beforeImport, stallMs, cpuMs: (user + system) / 1000 };
  }

  async function weighed() {
    await runAll(WARM_UP_JOBS, 'warm-');
    const before = await liveHeap();
    const running = runAll(agents, HELD);
    await Promise.race([tell(model, `await ${agents}`), running]);
    const heapKiB = ((await liveHeap()) - before) / agents / 1024;
    await tell(model, 'release');
    return { results: await running, heapKiB };
  }

  const { results, ...measures } = await (parked ? weighed() : timed());
  await subject.close?.();
  const mistake = results.map((seen) => findMistake(seen.job, rounds, seen)).find(Boolean);
  if (mistake) throw new Error(mistake);
  return measures;
});
