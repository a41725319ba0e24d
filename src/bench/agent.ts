import type { EngineOptions } from '../core/engine.js';
import { toolsFrom } from '../tools/module.js';
import type { ServedModel } from './processes.js';
import { workTool } from './tool.js';

/** Short, so that the benchmark measures the work of a retry and not its delay. */
const BACKOFF_MS = 10;

/** The agent that does the scripted model's jobs. */
export async function scriptedAgent(model: ServedModel, rounds: number, toolMs: number): Promise<EngineOptions> {
  const tools = toolMs > 0 ? await toolsFrom(new URL('./bench-tool.js', import.meta.url)) : [workTool];
  return { model, tools, maxRounds: rounds + 1, retry: { backoffMs: BACKOFF_MS } };
}
