import type { ToolSpec } from '../../core/model.js';
import type { Offer } from '../../core/steps.js';
import { memoize } from '../../models/memo.js';
import { digest } from './requests.js';

const LENGTH = 8;

const digestOfTool = memoize(({ description, parameters }: ToolSpec) => digest([description, parameters], LENGTH));

/** Names a system prompt within its run. */
export function systemDigest(mode: string, systemPrompt: string): string {
  return digest([mode, systemPrompt]);
}

/** Stored so that a replay can tell what has changed. */
export function offerOf(model: string, mode: string, systemPrompt: string, tools: ToolSpec[]): Offer {
  const system = systemDigest(mode, systemPrompt).slice(0, LENGTH);
  return { model, system, tools: Object.fromEntries(tools.map((tool) => [tool.name, digestOfTool(tool)])) };
}
