// Runs on the main thread, where the user's closures are.
import { isRecord } from '../core/check.js';
import type { EngineOptions } from '../core/engine.js';

/** The text that may be shown and stored, or the label of the verdict against it. */
export type Screened = { text: string } | { blocked: string };

/** The label when a guardrail returned no verdict, because it threw or returned something else. */
export const GUARDRAIL_ERROR = 'guardrail_error';

type Guardrails = Pick<EngineOptions, 'sanitizeOutput' | 'checkGuardrail'>;

/** Where a child has a guardrail as well as its parent, one that applies both. A bad answer is passed on for `screen` to refuse. */
export function bothGuardrails(parent: Guardrails, child: Guardrails): Guardrails {
  const both: Guardrails = {};
  const { sanitizeOutput: outerSanitize, checkGuardrail: outerCheck } = parent;
  const { sanitizeOutput, checkGuardrail } = child;
  if (outerSanitize && sanitizeOutput && outerSanitize !== sanitizeOutput) {
    both.sanitizeOutput = async (raw) => {
      const text = await sanitizeOutput(raw);
      return typeof text === 'string' ? outerSanitize(text) : text;
    };
  }
  if (outerCheck && checkGuardrail && outerCheck !== checkGuardrail) {
    both.checkGuardrail = async (text) => {
      const verdict = await outerCheck(text);
      return verdict?.safe === true ? checkGuardrail(text) : verdict;
    };
  }
  return both;
}

/** Sanitises, then checks. */
export async function screen(raw: string, { sanitizeOutput, checkGuardrail }: Guardrails): Promise<Screened> {
  const text = sanitizeOutput ? await discreetly('sanitizeOutput', () => sanitizeOutput(raw)) : raw;
  if (typeof text !== 'string') throw new TypeError('sanitizeOutput did not return a string, so the reply was blocked');
  if (!checkGuardrail) return { text };

  const verdict = await discreetly('checkGuardrail', () => checkGuardrail(text));
  if (!isRecord(verdict) || typeof verdict.safe !== 'boolean')
    throw new TypeError('checkGuardrail did not return { safe: true | false }, so the reply was blocked');
  if (verdict.safe) return { text };
  return { blocked: typeof verdict.label === 'string' && verdict.label !== '' ? verdict.label : 'unsafe' };
}

/** The guardrail's own error stays out of the log, since its message may quote the text, as those of JSON.parse do. */
async function discreetly(guardrail: string, call: () => unknown): Promise<unknown> {
  try {
    return await call();
  } catch {
    throw new Error(`${guardrail} threw, so the reply was blocked`);
  }
}
