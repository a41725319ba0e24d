// What a load test is aimed at: the user's agent and server, or the scripted ones.
import { scriptedAgent } from '../../../bench/agent.js';
import { startModel, UNWANTED_ENV } from '../../../bench/processes.js';
import type { EngineOptions } from '../../../core/engine.js';
import { plural } from '../../../core/text.js';
import { modelNameOf } from '../../../models/backend.js';
import type { RuntimeOptions } from '../../../open.js';
import { settingsFor } from '../../../runtime/options/settings.js';
import { loadConfig } from '../../config.js';
import { DEFAULT_BUDGET_USD, withModel } from '../../run/options.js';
import { conditionsOf } from '../labels.js';
import type { LoadFlags } from './flags.js';
import { readPrompts } from './prompts.js';

export interface Target {
  /** For the report, so it holds no key. */
  description: string;
  agent: EngineOptions;
  runtime: RuntimeOptions;
  prompts: string[];
  /** The budget, if neither the flags nor the agent give one. */
  defaultUsd?: number;
  close?(): Promise<void>;
}

export async function openTarget(flags: LoadFlags, signal: AbortSignal): Promise<Target> {
  const prompts = flags.prompts === undefined ? [''] : await readPrompts(flags.prompts, flags.prompt);
  const target = await (flags.scripted ? scriptedTarget(flags.scripted, prompts, signal) : ownTarget(flags, prompts));
  const { budget } = target.agent;
  const { budget: usd = budget?.usd, budgetTokens: tokens = budget?.tokens } = flags;
  if ((usd ?? tokens) !== undefined) target.agent.budget = { usd: usd === 'none' ? undefined : usd, tokens };
  return target;
}

/** Just the agent of the config file. The tools and prompts that `rookery run` adds would change the load. */
async function ownTarget(flags: LoadFlags, prompts: string[]): Promise<Target> {
  const { engine, runtime } = await loadConfig(flags.config);
  const agent = withModel(flags, engine);
  const settings = settingsFor(agent);
  const server = settings.model ? ` at ${new URL(settings.model.baseURL).host}` : '';
  const description = `${modelNameOf(settings)}${server}, with ${plural(prompts.length, 'prompt')}`;
  return { description, agent, runtime, prompts, defaultUsd: DEFAULT_BUDGET_USD };
}

async function scriptedTarget(
  scenario: NonNullable<LoadFlags['scripted']>,
  prompts: string[],
  signal: AbortSignal,
): Promise<Target> {
  for (const name of Object.keys(process.env)) if (UNWANTED_ENV.test(name)) delete process.env[name];
  const { rounds, toolMs } = scenario;
  const { model, close } = await startModel({ ...scenario, spinMs: toolMs }, signal);
  return {
    description: `The scripted model, with ${plural(rounds, 'tool round')} a task. ${conditionsOf(scenario)}`,
    agent: await scriptedAgent(model, rounds, toolMs),
    runtime: {},
    // Some other prompts steer that model.
    prompts: prompts.map((prompt) => `job-${prompt}`),
    close,
  };
}
