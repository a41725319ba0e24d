// Runs the tasks of one point, each on a new engine, and keeps what each took.
import { deferred, settlesWithin } from '../../core/async.js';
import type { Engine } from '../../core/engine.js';
import { RookeryError } from '../../core/errors.js';
import type { EngineEvent } from '../../core/events.js';
import { isPause } from '../../core/result.js';

export type Request = Pick<
  EngineEvent<'usage'>,
  'usage' | 'error' | 'queuedMs' | 'budgetWaitMs' | 'firstTokenMs' | 'replyMs'
>;

/** Times are readings of `performance.now()`. */
export interface Sample {
  dueAt: number;
  /** When its engine was ready, and was given the prompt. */
  startedAt: number;
  endedAt: number;
  status: 'completed' | 'failed' | 'unfinished';
  reason?: string;
  /** Those of its sub-agents too, in the order in which they ended. */
  requests: Request[];
}

/** The agent under test. Each task is a child of `root`, and so has its options and spends its budget. */
export interface Subject {
  root: Engine;
  nextPrompt(): string;
}

export class Tasks {
  readonly samples: Sample[] = [];
  readonly #engines = new Set<Engine>();
  readonly #ending = deferred();
  /** No more tasks may run. */
  isOver = false;
  /** What spoilt the point, if anything did. */
  error: unknown;

  constructor(private readonly subject: Subject) {}

  /** Never rejects: an error ends the point. */
  async run(dueAt: number): Promise<void> {
    try {
      const prompt = this.subject.nextPrompt();
      // A restart would hide a failure, and a root would not get one.
      const engine = await this.subject.root.spawnChild({ purpose: 'task', inheritTools: true, restart: 'never' });
      this.#engines.add(engine);
      if (!this.isOver) this.samples.push(await this.#sample(engine, prompt, dueAt));
      await engine.stop();
      this.#engines.delete(engine);
    } catch (error) {
      this.cancel(error);
    }
  }

  /** Waits until that time, unless the point ends first. */
  async until(time: number): Promise<void> {
    const ms = time - performance.now();
    if (ms > 0) await settlesWithin(this.#ending.promise, ms);
  }

  cancel(error?: unknown): void {
    if (this.isOver) return;
    this.error = error;
    this.isOver = true;
    this.#ending.resolve();
    for (const engine of this.#engines) void engine.stop();
  }

  async #sample(engine: Engine, prompt: string, dueAt: number): Promise<Sample> {
    const requests: Request[] = [];
    engine.on('usage', ({ usage, error, queuedMs, budgetWaitMs, firstTokenMs, replyMs }) =>
      requests.push({ usage, error, queuedMs, budgetWaitMs, firstTokenMs, replyMs }),
    );
    engine.on('approval_requested', ({ name }) => {
      const message = `The tool ${name} asks for approval, and a load test has no one to ask. Allow it or leave it out.`;
      this.cancel(new RookeryError('invalid_config', message));
    });
    const startedAt = performance.now();
    const { status, reason = status } = await engine.runTask(prompt);
    const endedAt = performance.now();
    if (isPause(status)) this.cancel(new RookeryError(status, reason));
    const times = { dueAt, startedAt, endedAt, requests };
    if (status === 'completed') return { ...times, status };
    return this.isOver ? { ...times, status: 'unfinished' } : { ...times, status: 'failed', reason };
  }
}
