// From flags and a config file to an engine's options. A flag outranks the file, and the file the environment.

import { refuse } from '../../core/check.js';
import type { CodeOptions } from '../../core/code.js';
import type { EngineOptions, SubAgent, Tool } from '../../core/engine.js';
import type { ModelOptions } from '../../core/model.js';
import { readMcpConfig } from '../../mcp/config/read.js';
import { ownOptionsOf } from '../../models/backend.js';
import { checkModel, secretsOf } from '../../models/config.js';
import type { Runtime } from '../../open.js';
import { RUN_COMMAND } from '../../workspace/shell.js';
import { workspaceTools } from '../../workspace/tools.js';
import type { FixedOptions } from '../config.js';
import { mapHandoffs } from './handoffs.js';
import { leavesServer, withoutKeys } from './keys.js';
import type { EngineFlags } from './record.js';

const DEFAULT_MODEL = 'gpt-4o';

/** For a new run that is given no budget. */
export const DEFAULT_BUDGET_USD = 10;

const LEAD_PROMPT = `You work in a folder, the workspace, through tools. Look at the files rather than guess, and say \
plainly what you could not do or check. Your last reply is all that the user sees.`;

const DELEGATION_ADVICE = `Do a small task yourself. Split a large one into parts that do not depend on each other, and \
delegate them in one reply, so that they run in parallel.`;

const WORKER_PROMPT = `You do one part of a larger task, in a folder that you reach through tools. Do it yourself unless \
it is plainly too large. Your last reply is your report, and all that the agent who asked will see: give the findings, \
name the files, and say what you could not do or check.`;

/** `undefined` when the config file brings an adapter or an AI SDK model, and no flag replaces it. */
export function modelFor(
  flags: EngineFlags,
  config: Pick<FixedOptions, 'model' | 'adapter'>,
): ModelOptions | undefined {
  const { baseUrl, api } = flags;
  const own: Partial<ModelOptions> = { ...ownOptionsOf(config.model) };
  if ((config.model ?? config.adapter) && !own.name && (flags.model ?? baseUrl ?? api) === undefined) return undefined;
  if (flags.model?.trim() === '') refuse('--model is empty.');
  if (baseUrl !== undefined) checkBaseUrl(baseUrl);
  if (baseUrl) own.client = undefined;
  if (leavesServer(flags, config)) own.apiKey = own.headers = undefined;
  const name = flags.model ?? own.name ?? (process.env.ROOKERY_MODEL?.trim() || process.env.OPENAI_MODEL?.trim());
  if (!name && api === 'anthropic') refuse('Name a model with --model or ROOKERY_MODEL.');
  return { ...own, name: name || DEFAULT_MODEL, baseURL: baseUrl ?? own.baseURL, api: api ?? own.api };
}

/** The config file's agent, with the model that the flags choose. */
export function withModel<Agent extends EngineOptions>(flags: EngineFlags, config: Agent): Agent {
  const model = modelFor(flags, config);
  if (!model) return config;
  const adapter = config.model ? config.adapter : undefined;
  return { ...config, model, adapter, ...(leavesServer(flags, config) && withoutKeys(config, model.api)) };
}

function checkBaseUrl(baseURL: string): void {
  try {
    checkModel({ name: DEFAULT_MODEL, baseURL }, 'model');
  } catch {
    refuse('--base-url must be an http or https URL with no user name or password, such as http://localhost:11434/v1.');
  }
  if (secretsOf({ baseURL }).length > 0)
    refuse('--base-url holds a key, and flags are recorded with the run: put that URL in OPENAI_BASE_URL instead.');
}

export function offersShell({ shell = 'off' }: EngineFlags): boolean {
  return shell !== 'off';
}

export function codeFor(flags: EngineFlags, { code }: FixedOptions): CodeOptions & { workspace: string } {
  const { workspace = code?.workspace ?? process.cwd(), verify = code?.verify } = flags;
  // A command must not be a way around `--edits off`.
  const sandbox =
    flags.sandbox ?? code?.sandbox ?? (flags.edits === 'off' && offersShell(flags) ? 'read-only' : undefined);
  return { ...code, workspace, sandbox, verify };
}

/** All but the tools of MCP servers, which need a runtime. */
export function optionsFor(flags: EngineFlags, config: FixedOptions): FixedOptions {
  const { budget: usd = config.budget?.usd, budgetTokens: tokens = config.budget?.tokens } = flags;
  const mode = flags.mode ?? config.mode;
  const code = codeFor(flags, config);
  const options: FixedOptions = {
    ...withModel(flags, config),
    mode,
    code,
    maxRounds: flags.maxRounds ?? config.maxRounds,
    budget: (usd ?? tokens) === undefined ? config.budget : { usd: usd === 'none' ? undefined : usd, tokens },
  };
  const misplaced = mode === 'code' && (['edits', 'mcp', 'shell'] as const).find((name) => flags[name] !== undefined);
  if (misplaced) refuse(`--${misplaced} has no effect with --mode code.`);
  if (mode === 'code') return options;

  const own = [...(config.tools ?? [])];
  const builtIn = builtInTools(code.workspace, flags).filter(({ name }) => !own.some((tool) => tool.name === name));
  const subAgents = flags.delegate === false ? undefined : (options.subAgents ?? { worker: workerFor(config) });
  const delegates = Object.keys(subAgents ?? {}).length > 0;
  const systemPrompt = config.systemPrompt ?? (delegates ? `${LEAD_PROMPT}\n\n${DELEGATION_ADVICE}` : LEAD_PROMPT);
  const handoffs =
    flags.delegate === false ? mapHandoffs(options.handoffs, () => ({ subAgents: undefined })) : options.handoffs;
  return { ...options, tools: [...builtIn, ...own], subAgents, handoffs, systemPrompt };
}

function builtInTools(workspace: string, flags: EngineFlags): Tool[] {
  return workspaceTools(workspace, { write: flags.edits !== 'off', shell: offersShell(flags) }).map((tool) => {
    const policy = tool.name === RUN_COMMAND ? flags.shell : flags.edits;
    return policy === 'allow' ? { ...tool, needsApproval: false } : tool;
  });
}

function workerFor({ systemPrompt }: FixedOptions): SubAgent {
  return {
    description: 'Has all of your tools, and starts with no knowledge of this conversation.',
    inheritTools: true,
    systemPrompt: systemPrompt ?? WORKER_PROMPT,
  };
}

/** A tool that its server does not mark as read-only is treated as `write_file` is, unless something else decides. */
export async function mcpTools(runtime: Runtime, { mcp: file, edits }: EngineFlags): Promise<Tool[]> {
  const servers = file === undefined ? [] : await readMcpConfig(file);
  const tools = (await Promise.all(servers.map((server) => runtime.mcp(server)))).flat();
  return tools.flatMap((tool) => {
    if (tool.replay === 'safe') return tool;
    return edits === 'off' ? [] : { ...tool, needsApproval: tool.needsApproval ?? edits !== 'allow' };
  });
}
