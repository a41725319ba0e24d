// From what an engine was given and what it inherits, to what it runs with.
import { refuse } from '../../core/check.js';
import type { CodeOptions } from '../../core/code.js';
import type { PerTask } from '../../core/customer.js';
import type { ChildOptions, EngineOptions, Tool } from '../../core/engine.js';
import type { Model } from '../../core/model.js';
import { resolveModel } from '../../models/config.js';
import { defaultApi } from '../../models/providers/dialects.js';
import { bothGuardrails } from '../../output/guard.js';

const DEFAULTS = {
  maxRounds: 50,
  retry: { backoffMs: 500 },
  // Reasoning models can think for minutes before their first word.
  timeouts: { stepMs: 600_000, streamIdleMs: 180_000 },
  supervision: { strategy: 'one_for_one', maxRestarts: 3, withinMs: 60_000, backoffMs: 100, onExhausted: 'report' },
} as const;

type Filled<K extends keyof EngineOptions> = { [Key in K]: Required<NonNullable<EngineOptions[Key]>> };

export interface Settings
  extends Omit<ChildOptions, 'model' | 'tools' | 'systemPrompt' | 'code' | keyof typeof DEFAULTS>,
    Filled<'timeouts' | 'supervision'> {
  retry: EngineOptions['retry'] & { backoffMs: number };
  /** Left out exactly when there is an adapter. */
  model?: Model;
  maxRounds: number;
  /** Inherited lists first. They are kept apart so that a registry's later changes are seen. */
  toolLists: PerTask<Iterable<Tool>>[];
  systemPrompt?: string;
  code?: CodeOptions;
  /** The functions that stand for `systemPrompt` and `code.workspace`, until a task calls them. */
  promptFor?: Exclude<PerTask<string>, string>;
  workspaceFor?: Exclude<PerTask<string>, string>;
}

function defined<T extends object>(options: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(options ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;
}

export function settingsFor(options: ChildOptions, parent?: Settings): Settings {
  const { model, tools, systemPrompt, code, ...own } = defined(options);
  const inherited = parent ? inheritance(parent, own.inheritTools) : { ...DEFAULTS, toolLists: [] };
  const settings: Settings = {
    ...inherited,
    ...own,
    retry: { ...inherited.retry, ...defined(own.retry) },
    timeouts: { ...inherited.timeouts, ...defined(own.timeouts) },
    supervision: { ...inherited.supervision, ...defined(own.supervision) },
    toolLists: tools ? [...inherited.toolLists, tools] : inherited.toolLists,
  };
  if (parent) Object.assign(settings, bothGuardrails(parent, own));
  // `attempts` rules over `patienceMs`, but an inherited one must not rule over the child's own.
  if (own.retry?.patienceMs !== undefined) settings.retry.attempts = own.retry.attempts;
  if (parent?.pricingMap && own.pricingMap) settings.pricingMap = { ...parent.pricingMap, ...own.pricingMap };
  if (systemPrompt !== undefined) [settings.systemPrompt, settings.promptFor] = fixedOrNot(systemPrompt);
  if (code) {
    const { workspace, ...rest } = defined(code);
    settings.code = { ...parent?.code, ...rest };
    if (workspace !== undefined) [settings.code.workspace, settings.workspaceFor] = fixedOrNot(workspace);
  }
  if (parent?.subAgents && own.subAgents && own.inheritTools)
    settings.subAgents = { ...parent.subAgents, ...own.subAgents };

  if (model && own.adapter) refuse('Give an engine a model or an adapter, not both.');
  if (own.adapter) settings.model = undefined;
  if (model) Object.assign(settings, { model: modelFor(model, parent?.model), adapter: undefined });
  if (!settings.model && !settings.adapter) refuse('An engine needs a model or an adapter.');
  return settings;
}

function fixedOrNot(value: PerTask<string>): [string | undefined, Settings['promptFor']] {
  return typeof value === 'string' ? [value, undefined] : [undefined, value];
}

function inheritance(parent: Settings, withTools: boolean | undefined): Settings {
  const { id, purpose, broadcast, budget, gate, inheritTools, sharedConversation, restart, restartFrom, ...rest } =
    parent;
  // Those below an isolated engine share its copy, unless they ask for their own.
  rest.isolate = undefined;
  return withTools ? rest : { ...rest, toolLists: [], subAgents: undefined };
}

/** A child that names a model but no server uses its parent's. A key never follows a child to another server. */
function modelFor(given: NonNullable<EngineOptions['model']>, parent: Model | undefined): Model {
  const own = typeof given === 'string' ? { name: given } : given;
  if (!parent || own.client || (own.baseURL ?? parent.baseURL) !== parent.baseURL) return resolveModel(own);
  if ((own.api ?? parent.api) !== parent.api && [own.api, parent.api].includes('anthropic')) return resolveModel(own);
  const { baseURL, apiKey, headers, client } = parent;
  if (client && (own.apiKey ?? own.headers) !== undefined && !own.baseURL)
    refuse("model.apiKey and model.headers cannot be used with the parent's model.client: give a client or a baseURL.");
  // An API that was chosen for the parent's model may not be the one for the child's.
  const api = parent.api === defaultApi(parent) ? undefined : parent.api;
  const server = client ? { client: own.baseURL ? undefined : client } : { baseURL, apiKey, headers };
  return resolveModel({ ...server, api, ...defined(own), name: own.name });
}

export function modelNameOf({ model, adapter }: Settings): string {
  return model?.name ?? adapter?.name ?? 'adapter';
}

/** The engine's tools by name. Its own replace inherited ones of the same name. Those that a function has yet to give are left out. */
export function toolsOf({ toolLists }: Settings): Map<string, Tool> {
  const tools = new Map<string, Tool>();
  for (const list of toolLists) {
    if (typeof list === 'function') continue;
    const names = new Set<string>();
    for (const tool of list) {
      if (names.has(tool.name)) refuse(`tools has two tools named ${tool.name}.`);
      names.add(tool.name);
      tools.set(tool.name, tool);
    }
  }
  return tools;
}

/** Refuses `restartFrom: 'start'` where starting again would repeat an effect or unsay what others have read. */
export function checkRestartFrom(settings: Settings): void {
  if (settings.restartFrom !== 'start') return;
  if (settings.sharedConversation) refuse("restartFrom: 'start' cannot be used with a shared conversation.");
  const unsafe = unsafeTool(settings, new Set());
  if (unsafe)
    refuse(`restartFrom: 'start' would run ${unsafe} twice. Mark it replay: 'safe', or restart from the checkpoint.`);
}

function unsafeTool(settings: Settings, seen: Set<unknown>): string | undefined {
  if (settings.mode === 'code') return 'code blocks';
  if (settings.toolLists.some((list) => typeof list === 'function')) return 'what a tools function gives';
  for (const tool of toolsOf(settings).values()) if (tool.replay !== 'safe') return `the tool ${tool.name}`;
  for (const agent of Object.values(settings.subAgents ?? {})) {
    if (seen.has(agent)) continue;
    const unsafe = unsafeTool(settingsFor(agent, settings), seen.add(agent));
    if (unsafe) return unsafe;
  }
  return undefined;
}
