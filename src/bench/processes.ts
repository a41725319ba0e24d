// Benchmarks run their server and their subject in processes of their own, which never outlive the one that asked.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import type { ScriptedServer } from '../testing/types.js';
import type { Scenario } from './script.js';

export type ServedModel = ScriptedServer['model'];

export interface ProcessOptions {
  execArgv?: string[];
  /** Kills the process. */
  signal?: AbortSignal;
}

/** Enough of the end of stderr to hold a stack trace. */
const STDERR_KEPT = 4000;

/** A proxy would be sent the loopback traffic, and a tracing service the prompts. */
export const UNWANTED_ENV = /^(OPENAI_|LANGSMITH_|LANGCHAIN_|OTEL_)|_proxy$/i;

/** Starts a module that calls `answerParent`, and waits for its answer. */
async function ask<Answer>(entry: URL, question: unknown, { execArgv = [], signal }: ProcessOptions = {}) {
  signal?.throwIfAborted();
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !UNWANTED_ENV.test(name)));
  const child = fork(entry, [JSON.stringify(question)], { execArgv, env, stdio: ['ignore', 'ignore', 'pipe', 'ipc'] });
  const kill = () => child.kill('SIGKILL');
  signal?.addEventListener('abort', kill);
  let stderr = '';
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-STDERR_KEPT);
  });
  const closed = once(child, 'close').finally(() => signal?.removeEventListener('abort', kill));
  const died = closed.then(([code, killedBy]) => {
    signal?.throwIfAborted();
    throw new Error(`A benchmark process ended early (${killedBy ?? `exit code ${code}`}). ${stderr.trim()}`);
  });
  const [answer] = await Promise.race([once(child, 'message'), died]);
  return {
    answer: answer as Answer,
    /** Lets the process exit in good order, which is when it writes a profile. */
    async end(): Promise<void> {
      child.send('end', () => {});
      await closed;
    },
  };
}

/** Runs a module that calls `answerParent` to its end. */
export async function askOnce<Answer>(entry: URL, question: unknown, options?: ProcessOptions): Promise<Answer> {
  const { answer, end } = await ask<Answer>(entry, question, options);
  await end();
  return answer;
}

/** The other side of `ask`. */
export async function answerParent<Question>(answer: (question: Question) => Promise<unknown>): Promise<void> {
  for (const event of ['message', 'disconnect'] as const) process.on(event, () => process.exit());
  // The parent may have gone while this module was loading.
  if (!process.connected) process.exit();
  process.send?.(await answer(JSON.parse(process.argv[2] ?? 'null')));
}

export async function startModel(scenario: Scenario, signal?: AbortSignal) {
  const { answer, end } = await ask<ServedModel>(new URL('./bench-server.js', import.meta.url), scenario, { signal });
  return { model: answer, close: end };
}

/** Gives the model one of its script's own prompts, and waits for the reply. */
export async function tell(model: ServedModel, content: `await ${number}` | 'release'): Promise<void> {
  const sending = request(`${model.baseURL}/chat/completions`, { method: 'POST', agent: false });
  sending.end(JSON.stringify({ model: model.name, messages: [{ role: 'user', content }] }));
  const [response] = await once(sending, 'response');
  await once(response.resume(), 'end');
}
