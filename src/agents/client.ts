// The submitter's side. It runs on the calling thread, and starts no engines.

import { checkBudget } from '../core/budget.js';
import { refuse } from '../core/check.js';
import { customerOf } from '../core/customer.js';
import { RookeryError } from '../core/errors.js';
import { checkRunId, childId, randomId } from '../core/ids.js';
import type { Json } from '../core/messages.js';
import { storable } from '../core/storable.js';
import { checkInputs, idFromKey } from '../items/options.js';
import type { Inputs } from '../items/types.js';
import { defaultLedger, openLedger } from '../ledger/open.js';
import { decisionsOn } from '../runtime/decisions.js';
import { defaultLogger } from '../runtime/logger.js';
import { eventsOf, watchResults } from './follow.js';
import {
  checkAgentName,
  checkMapOptions,
  checkQueueOptions,
  checkSharedLedger,
  checkSubmitOptions,
} from './options.js';
import type { Batch, Job, Queue, QueueOptions, SubmitOptions } from './types.js';
import { unservedWarner } from './unserved.js';

/** A map is read whole before any of it is submitted, and an endless source has to be refused. */
const MAX_INPUTS = 100_000;
/** What one transaction submits, since the run's workers wait for it. */
const SLICE = { jobs: 1_000, characters: 4 * 1024 * 1024 };

type Entry = { id: string; input?: Json };

/** Every input with its job's id, so that a bad input or a repeated key is refused before anything is submitted. */
async function entriesOf<Input>(runId: string, inputs: Inputs<Input>, keyOf: (input: Input, index: number) => unknown) {
  const entries = new Map<string, Entry>();
  for await (const input of inputs) {
    const index = entries.size;
    if (index === MAX_INPUTS) refuse(`One map takes at most ${MAX_INPUTS} inputs. Further maps may share its runId.`);
    const key = idFromKey(keyOf(input, index), `The key of input ${index}`);
    if (entries.has(key)) {
      const first = [...entries.keys()].indexOf(key);
      throw new RookeryError('duplicate_key', `Inputs ${first} and ${index} have the same key, ${key}.`);
    }
    entries.set(key, { id: childId(runId, key), input: storable(input, `Input ${index}`) });
  }
  return [...entries.values()];
}

/** At least one, so that a map of nothing still makes its run. */
function* slices(entries: Entry[]): Generator<Entry[]> {
  let slice: Entry[] = [];
  let characters = 0;
  for (const entry of entries) {
    if (slice.length === SLICE.jobs || characters > SLICE.characters) {
      yield slice;
      slice = [];
      characters = 0;
    }
    slice.push(entry);
    characters += JSON.stringify(entry).length;
  }
  yield slice;
}

export async function connectQueue(options: QueueOptions = {}): Promise<Queue> {
  checkQueueOptions(options, 'options');
  const { logger = defaultLogger() } = options;
  const target = options.ledger ?? defaultLedger();
  checkSharedLedger(target, 'The ledger');
  const ledger = await openLedger(target, { thread: false });
  const resultOf = watchResults(ledger);
  const warnIfUnserved = unservedWarner(ledger, logger);

  const controlsOf = (id: string) => ({
    events: () => eventsOf(ledger, id),
    cancel: async () => void (await ledger.call('cancel', { id })),
  });

  function batchOf(runId: string, entries: { id: string }[]): Batch {
    const jobs = entries.map<Job>(({ id }) => ({
      id,
      runId,
      get result() {
        return resultOf(id);
      },
      ...controlsOf(id),
    }));
    return {
      runId,
      jobs,
      get results() {
        return Promise.all(jobs.map((job) => job.result));
      },
      ...controlsOf(runId),
    };
  }

  async function submitAll<Input>(
    agent: string,
    inputs: Inputs<Input>,
    keyOf: (input: Input, index: number) => unknown,
    { runId = randomId('run'), budget, ...given }: SubmitOptions,
  ): Promise<Batch> {
    checkAgentName(agent, 'agent');
    const customer = customerOf(given);
    const entries = await entriesOf(runId, inputs, keyOf);
    for (const jobs of slices(entries)) await ledger.call('submit', { runId, agent, budget, jobs, ...customer });
    await warnIfUnserved(agent);
    return batchOf(runId, entries);
  }

  function jobsOf(runId: string) {
    checkRunId(runId, 'runId');
    return ledger.call('jobsOf', { runId });
  }

  const queue: Queue = {
    async submit(agent, input, settings = {}) {
      checkSubmitOptions(settings, 'options');
      return (await submitAll(agent, [input], () => settings.key ?? 0, settings)).jobs[0] as Job;
    },
    async map(agent, inputs, settings = {}) {
      checkInputs(inputs, 'inputs');
      checkMapOptions(settings, 'options');
      return submitAll(agent, inputs, settings.key ?? ((_, index) => index), settings);
    },
    attach: async (runId) => batchOf(runId, await jobsOf(runId)),
    async setBudget(runId, budget) {
      checkRunId(runId, 'runId');
      checkBudget(budget, 'budget');
      await ledger.call('setBudget', { id: runId, budget });
    },
    async resume(runId) {
      const jobs = await jobsOf(runId);
      await ledger.call('resumeJobs', { runId });
      for (const agent of new Set(jobs.map((job) => job.agent))) await warnIfUnserved(agent);
      return batchOf(runId, jobs);
    },
    ...decisionsOn(ledger),
    close: () => ledger.close(),
    [Symbol.asyncDispose]: () => queue.close(),
  };
  return queue;
}
