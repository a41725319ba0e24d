// Resolves an engine's settings from its own options and those that it inherits.
import { refuse } from '../../core/check.js';
import type { CodeOptions } from '../../core/code.js';
import type { PerTask } from '../../core/customer.js';
import type { ChildOptions, EngineOptions, Tool } from '../../core/engine.js';
import { type Backend, backendFor } from '../../models/backend.js';
import { checkToolCount } from '../../models/config.js';
import { bothGuardrails } from '../../output/guard.js';
import { sdkFieldsOf } from '../../tools/ai-sdk.js';
import { awaitsTask, listOf } from '../../tools/tool-set.js';

const DEFAULTS = {
  maxRounds: 50,
  retry: { backoffMs: 500 },
  // Reasoning models can think for minutes before their first word.
  timeouts: { stepMs: 600_000, streamIdleMs: 180_000 },
  supervision: { strategy: 'one_for_one', maxRestarts: 3, withinMs: 60_000, backoffMs: 100, onExhausted: 'report' },
} as const;

const NONE: readonly Backend[] = [];

type Filled<K extends keyof EngineOptions> = { [Key in K]: Required<NonNullable<EngineOptions[Key]>> };

export interface Settings
  extends Backend,
    Omit<ChildOptions, 'model' | 'fallback' | 'tools' | 'systemPrompt' | 'code' | keyof typeof DEFAULTS>,
    Filled<'timeouts' | 'supervision'> {
  retry: EngineOptions['retry'] & { backoffMs: number };
  /** The fallbacks. */
  standbys: readonly Backend[];
  maxRounds: number;
  /** Inherited lists first. They are kept apart so that a registry's later changes are seen. */
  toolLists: NonNullable<EngineOptions['tools']>[];
  systemPrompt?: string;
  code?: CodeOptions;
  /** `systemPrompt` and `code.workspace`, if they were given as functions. Each task calls them. */
  promptFor?: Exclude<PerTask<string>, string>;
  workspaceFor?: Exclude<PerTask<string>, string>;
}

function defined<T extends object>(options: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(options ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;
}

export function settingsFor(options: ChildOptions, parent?: Settings): Settings {
  const { model, adapter, fallback, tools, systemPrompt, code, ...own } = defined(options);
  const inherited = parent ? inheritance(parent, own.inheritTools) : { ...DEFAULTS, toolLists: [], standbys: NONE };
  const settings: Settings = {
    ...inherited,
    ...own,
    retry: { ...inherited.retry, ...defined(own.retry) },
    timeouts: { ...inherited.timeouts, ...defined(own.timeouts) },
    supervision: { ...inherited.supervision, ...defined(own.supervision) },
    toolLists: tools ? [...inherited.toolLists, tools] : inherited.toolLists,
  };
  if (parent) Object.assign(settings, bothGuardrails(parent, own));
  // `attempts` overrides `patienceMs`, but an inherited `attempts` must not override the child's own `patienceMs`.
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

  if (model && adapter) refuse('Give an engine a model or an adapter, not both.');
  const given = model ?? adapter;
  if (!given && !parent) refuse('An engine needs a model or an adapter.');
  // A child with its own model inherits no fallbacks: that model may have been chosen to keep its requests from other
  // servers.
  if (given) Object.assign(settings, backendFor(given, parent?.model), { standbys: NONE });
  if (fallback) settings.standbys = fallback.map((each) => backendFor(each, settings.model));
  if (settings.handoffs && settings.mode === 'code')
    refuse("handoffs cannot be used with mode: 'code', where the model calls no tools.");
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
  if (rest.handoffs ?? rest.toolChoice) rest.handoffs = rest.toolChoice = undefined;
  return withTools ? rest : { ...rest, toolLists: [], subAgents: undefined };
}

/** The engine's own first, and then its fallbacks. */
export function backendsOf(settings: Settings): Backend[] {
  return [settings, ...settings.standbys];
}

/** Refuses what a model could not be sent: too many tools, or a provider's own tool where that provider is not asked. */
export function checkOffer(settings: Settings, builtIns: number): void {
  if (settings.mode === 'code') return;
  const tools = [...toolsOf(settings).values()];
  for (const { model } of backendsOf(settings)) if (model) checkToolCount(model, tools.length + builtIns);
  const foreign = !settings.sdk && tools.find((tool) => sdkFieldsOf(tool)?.type === 'provider');
  if (foreign) refuse(`The tool ${foreign.name} belongs to an AI SDK provider, so it needs a model of that provider.`);
}

/**
 * The engine's tools by name. Its own replace inherited ones of the same name. Lists that are still functions are
 * skipped.
 */
export function toolsOf({ toolLists }: Settings): Map<string, Tool> {
  const tools = new Map<string, Tool>();
  for (const list of toolLists) {
    if (typeof list === 'function') continue;
    const names = new Set<string>();
    for (const tool of listOf(list)) {
      if (names.has(tool.name)) refuse(`tools has two tools named ${tool.name}.`);
      names.add(tool.name);
      tools.set(tool.name, tool);
    }
  }
  return tools;
}

/**
 * Refuses `restartFrom: 'start'` where starting again would repeat an effect or remove messages that other engines have
 * read.
 */
export function checkRestartFrom(settings: Settings): void {
  if (settings.restartFrom !== 'start') return;
  if (settings.sharedConversation) refuse("restartFrom: 'start' cannot be used with a shared conversation.");
  const unsafe = unsafeTool(settings, new Set());
  if (unsafe)
    refuse(`restartFrom: 'start' would run ${unsafe} twice. Mark it replay: 'safe', or restart from the checkpoint.`);
}

function unsafeTool(settings: Settings, seen: Set<unknown>): string | undefined {
  if (settings.mode === 'code') return 'code blocks';
  if (settings.toolLists.some((list) => typeof list === 'function' || awaitsTask(list)))
    return 'the tools from a tools function';
  for (const tool of toolsOf(settings).values()) if (tool.replay !== 'safe') return `the tool ${tool.name}`;
  for (const agent of [settings.subAgents, settings.handoffs].flatMap((agents) => Object.values(agents ?? {}))) {
    if (seen.has(agent)) continue;
    const unsafe = unsafeTool(settingsFor(agent, settings), seen.add(agent));
    if (unsafe) return unsafe;
  }
  return undefined;
}
