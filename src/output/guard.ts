// Runs on the main thread, where the user's closures are.
import { isRecord } from '../core/check.js';
import type { EngineOptions } from '../core/engine.js';
import type { Logger } from '../core/logger.js';

/** The text that may be shown and stored, or the label of the verdict against it. */
export type Screened = { text: string } | { blocked: string };

/** The label when a guardrail gave no verdict, because it threw or returned something else. */
export const GUARDRAIL_ERROR = 'guardrail_error';

/** Sanitises, then checks. Never rejects: a guardrail that fails blocks the text. */
export async function screen(
  raw: string,
  { sanitizeOutput, checkGuardrail }: Pick<EngineOptions, 'sanitizeOutput' | 'checkGuardrail'>,
  logger: Logger,
): Promise<Screened> {
  let guardrail = 'sanitizeOutput';
  const fail = (fault: string): Screened => {
    logger.error({ guardrail }, `${guardrail} ${fault}, so the reply was blocked`);
    return { blocked: GUARDRAIL_ERROR };
  };
  try {
    const text: unknown = sanitizeOutput ? await sanitizeOutput(raw) : raw;
    if (typeof text !== 'string') return fail('did not return a string');
    if (!checkGuardrail) return { text };

    guardrail = 'checkGuardrail';
    const verdict: unknown = await checkGuardrail(text);
    if (!isRecord(verdict) || typeof verdict.safe !== 'boolean') return fail('did not return { safe: true | false }');
    if (verdict.safe) return { text };
    return { blocked: typeof verdict.label === 'string' && verdict.label !== '' ? verdict.label : 'unsafe' };
  } catch {
    // The error stays out of the log, since its message may quote the text, as those of JSON.parse do.
    return fail('threw');
  }
}
