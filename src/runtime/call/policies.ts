// The user's closures that judge a call while it runs. Hosts run no user code, so they ask here.
import { failure, type OutcomeSubject } from '../../core/result.js';
import { isReply, type Verdict } from '../../core/steps.js';
import type { Schema } from '../../core/tools.js';
import { type Screened, screen } from '../../output/guard.js';
import { runOutcomeChecks } from '../../output/outcome.js';
import { findJson, repairPrompt } from '../../output/structured.js';
import type { ReviewPoint } from '../../threads/protocol.js';
import { mend, roundedNumberIn } from '../../tools/mend.js';
import { jsonSchemaOf, validate } from '../../tools/schema.js';
import type { Call } from './call.js';
import { lastReply } from './transcript.js';

/** A model that has twice been told what is wrong with its JSON seldom gets it right the next time. */
const MAX_REPAIRS = 2;

export function screenText({ settings, node }: Call, text: string): Promise<Screened> {
  return screen(text, settings, node.services.logger);
}

export function checkOutcome({ settings }: Call, subject: OutcomeSubject): Promise<string | undefined> {
  return runOutcomeChecks(settings.outcomeChecks ?? [], subject);
}

export async function shouldStop(call: Call): Promise<boolean> {
  const { steps } = call.narrator;
  const context = {
    rounds: steps.filter(isReply).length,
    text: lastReply(steps)?.content ?? '',
    elapsedMs: call.task.elapsedMs,
    usage: await call.task.usage(),
  };
  for (const callback of call.stops.callbacks) {
    try {
      if (await callback(context)) return true;
    } catch (err) {
      call.node.services.logger.error({ err }, 'A stop callback threw');
    }
  }
  return false;
}

export async function review(call: Call, at: ReviewPoint): Promise<Verdict | undefined> {
  const { output } = call.request;
  const { steps } = call.narrator;
  const { code } = call.tools;
  const verdict =
    code &&
    (await call.tools.underSignal((signal) => code.review({ at, steps, expectsOutput: Boolean(output) }, signal)));
  if (verdict || !output || at === 'round') return verdict;

  const parsed = await parseOutput(output, lastReply(steps)?.content ?? '');
  if ('value' in parsed) return undefined;
  // A task that is run again after its repairs ran out gets new ones, or it could only fail again without asking.
  const after = call.task.known?.error?.code === 'output_invalid' ? call.tools.inherited : 0;
  const repairs = steps.filter(({ n, kind, label }) => n > after && kind === 'input' && label === 'output').length;
  if (repairs < MAX_REPAIRS) return { nudge: 'output', text: repairPrompt(parsed.issues) };
  const message = `The reply did not fit the output schema after ${MAX_REPAIRS} repairs: ${parsed.issues}`;
  return { end: failure({ name: 'RookeryError', code: 'output_invalid', message }) };
}

export async function parseOutput(schema: Schema, text: string): Promise<{ value: unknown } | { issues: string }> {
  const json = findJson(text);
  if (json === undefined) return { issues: 'the reply holds no JSON' };
  const rounded = roundedNumberIn(json);
  return rounded ? { issues: rounded } : validate(schema, mend(JSON.parse(json), jsonSchemaOf(schema)));
}
