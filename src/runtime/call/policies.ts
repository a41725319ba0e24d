// The user's closures that judge a call while it runs. Hosts run no user code, so they ask here.

import type { Ask } from '../../code/review.js';
import { excessOf } from '../../core/json.js';
import { failure, type OutcomeSubject } from '../../core/result.js';
import type { Schema } from '../../core/schema.js';
import { isReply, type Verdict } from '../../core/steps.js';
import type { Usage } from '../../core/usage.js';
import type { TaskRow } from '../../ledger/protocol.js';
import { screen } from '../../output/guard.js';
import { runOutcomeChecks } from '../../output/outcome.js';
import { findJson, repairPrompt } from '../../output/structured.js';
import { runHook } from '../../task/hooks.js';
import type { Policies, ReviewPoint } from '../../threads/protocol.js';
import { mend, roundedNumberIn } from '../../tools/mend.js';
import { jsonSchemaOf, validate } from '../../tools/schema.js';
import type { Stops } from '../options/stop-conditions.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { CallContext } from './context.js';
import { lastReply } from './transcript.js';

/** A model that has twice been told what is wrong with its JSON seldom gets it right the next time. */
const MAX_REPAIRS = 2;

export interface JudgedCall extends CallContext {
  tools: Toolbox;
  stops: Stops;
  record: { known: TaskRow | undefined; usage(): Promise<Usage> };
}

/** What a host may ask. Each runs the user's function through `runHook`, which says what its failure means. */
export const POLICIES: {
  [K in keyof Policies]: (call: JudgedCall, ...args: Parameters<Policies[K]>) => ReturnType<Policies[K]>;
} = {
  screen: ({ settings, hookLimits }, text) => runHook('guardrail', hookLimits, () => screen(text, settings)),
  checkOutcome,
  shouldStop,
  review,
};

export function checkOutcome(
  { settings, hookLimits }: CallContext,
  subject: OutcomeSubject,
): Promise<string | undefined> {
  return runHook('outcomeCheck', hookLimits, () => runOutcomeChecks(settings.outcomeChecks ?? [], subject));
}

async function shouldStop(call: JudgedCall): Promise<boolean> {
  const { steps } = call.log;
  const context = {
    rounds: steps.filter(isReply).length,
    text: lastReply(steps)?.content ?? '',
    elapsedMs: call.task.elapsedMs,
    usage: await call.record.usage(),
  };
  for (const callback of call.stops.callbacks) {
    if (await runHook('stopCallback', call.hookLimits, () => callback(context))) return true;
  }
  return false;
}

async function review(call: JudgedCall, at: ReviewPoint): Promise<Verdict | undefined> {
  const { output } = call.request;
  const { steps } = call.log;
  const { review: reviewWork } = call.spawned;
  const ask: Ask = (hook, question) => runHook(hook, call.hookLimits, question);
  const verdict =
    reviewWork &&
    (await call.tools.underSignal((signal) => reviewWork({ at, steps, expectsOutput: Boolean(output), ask }, signal)));
  if (verdict || !output || at === 'round') return verdict;

  const parsed = await parseOutput(call, output, lastReply(steps)?.content ?? '');
  if ('value' in parsed) return undefined;
  // A task that is run again after its repairs ran out gets new ones, or it could only fail again without asking.
  const after = call.record.known?.error?.code === 'output_invalid' ? call.tools.inherited : 0;
  const repairs = steps.filter(({ n, kind, label }) => n > after && kind === 'input' && label === 'output').length;
  if (repairs < MAX_REPAIRS) return { nudge: 'output', text: repairPrompt(parsed.issues) };
  const message = `The reply did not fit the output schema after ${MAX_REPAIRS} repairs: ${parsed.issues}`;
  return { end: failure({ name: 'RookeryError', code: 'output_invalid', message }) };
}

export async function parseOutput(
  { hookLimits }: CallContext,
  schema: Schema,
  text: string,
): Promise<{ value: unknown } | { issues: string }> {
  const json = findJson(text, jsonSchemaOf(schema));
  if (json === undefined) return { issues: 'the reply holds no JSON answer. The schema itself is not one' };
  const excess = excessOf(json);
  if (excess) return { issues: `the JSON is ${excess}` };
  const rounded = roundedNumberIn(json);
  if (rounded) return { issues: rounded };
  return runHook('outputSchema', hookLimits, () => validate(schema, mend(JSON.parse(json), jsonSchemaOf(schema))));
}
