// An engine that is given one input: a row of a batch, or a worker's job.
import * as check from '../core/check.js';
import type { CallOptions, EngineAgent, EngineOptions } from '../core/engine.js';
import { describeError, messageOf, RookeryError } from '../core/errors.js';
import { checkRunId, randomId } from '../core/ids.js';
import type { Ending, Result } from '../core/result.js';
import { requestFor } from '../runtime/call/requests.js';
import { checkAgentOptions, checkRunOptions } from '../runtime/options/checks.js';
import { settingsFor, toolsOf } from '../runtime/options/settings.js';
import type { Spawned } from '../runtime/tree/node.js';

export function engineOf<Input>({ prompt: _, output: __, completionPhrases: ___, ...options }: EngineAgent<Input>) {
  return options;
}

/** Checks everything except that it has a model, which the command line may still supply. */
export const checkAgentShape: check.Check = (value, path) => {
  const agent = value as EngineAgent;
  const { prompt, output, completionPhrases } = agent;
  if (prompt !== undefined) check.callback(prompt, `${path}.prompt`);
  checkRunOptions.runTask({ output, completionPhrases }, path);
  // A config file that also serves `rookery run` may have an id.
  const { id, ...options } = value as EngineOptions;
  if (id !== undefined) checkRunId(id, `${path}.id`);
  checkAgentOptions(options, path);
};

export const checkEngineAgent: check.Check = (value, path) => {
  checkAgentShape(value, path);
  const options = engineOf(value as EngineAgent);
  if ('id' in options) check.refuse(`${path}.id is not an option: each input has its own.`);
  if (!options.model && !options.adapter) check.refuse(`${path} needs a model, an adapter or a run function.`);
  // A missing key should stop the work before it begins, not fail every input.
  toolsOf(settingsFor(options));
};

interface Assignment extends CallOptions {
  /** Names this try at the input. The same name continues it, and another starts afresh. */
  attempt: string;
  taskName?: string;
  /** Whether a try that began under another prompt starts afresh, instead of being refused with `task_changed`. */
  mayRestart: boolean;
}

export async function runAgent<Input>(
  root: Spawned,
  { prompt, output, completionPhrases }: EngineAgent<Input>,
  input: Input,
  { attempt, mayRestart, ...options }: Assignment,
): Promise<{ result: Result; ending: Ending | undefined }> {
  const { node } = root;
  const text = promptFor(input, prompt);

  /** `replaced` leaves the conversation, so that its answer cannot sway the next. Its steps and its cost stay. */
  async function run(taskId: string, replaced?: string) {
    if (replaced !== undefined) {
      await Promise.all([
        node.write('giveUp', { id: node.id, reason: 'It was started afresh.' }),
        node.write('rewind', { nodeId: node.id, taskId: replaced }),
      ]);
    }
    const call = node.services.startCall(root, requestFor(text, { ...options, taskId, output, completionPhrases }));
    return { result: await call.result, ending: call.task.ending };
  }

  const last = (await node.services.ledger.call('lastTask', { nodeId: node.id }))?.taskId;
  if (last === undefined || last.split('+')[0] !== attempt) return run(attempt, last);
  return run(last).catch((error) => {
    if (!mayRestart || describeError(error).code !== 'task_changed') throw error;
    return run(`${attempt}+${randomId('restart')}`, last);
  });
}

function asText(input: unknown): string | undefined {
  return typeof input === 'string' ? input : JSON.stringify(input, null, 2);
}

function promptFor<Input>(input: Input, prompt: (input: Input) => string | undefined = asText): string {
  try {
    const text = prompt(input);
    if (typeof text === 'string') return text;
    throw new Error(input === undefined ? 'there is none.' : 'the prompt function did not return a string.');
  } catch (cause) {
    throw new RookeryError('invalid_input', `The input makes no prompt: ${messageOf(cause)}`, { cause });
  }
}
