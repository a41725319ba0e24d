import type { ToolSpec } from '../../core/model.js';
import type { Offer } from '../../core/steps.js';
import { memoize } from '../../models/memo.js';
import { digest } from './requests.js';

const LENGTH = 8;

const digestOfTool = memoize(({ description, parameters }: ToolSpec) => digest([description, parameters], LENGTH));

/** The engines of a fan-out mostly share one prompt. */
let latest: { mode: string; systemPrompt: string; digest: string } | undefined;

/** Names a system prompt within its run. */
export function systemDigest(mode: string, systemPrompt: string): string {
  if (latest?.mode !== mode || latest.systemPrompt !== systemPrompt)
    latest = { mode, systemPrompt, digest: digest([mode, systemPrompt]) };
  return latest.digest;
}

/** Stored so that a replay can tell what has changed. */
export function offerOf(model: string, mode: string, systemPrompt: string, tools: ToolSpec[]): Offer {
  const system = systemDigest(mode, systemPrompt).slice(0, LENGTH);
  return { model, system, tools: Object.fromEntries(tools.map((tool) => [tool.name, digestOfTool(tool)])) };
}
