import { checkEngineAgent } from '../batch/agent.js';
import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import { CUSTOMER_CHECKS } from '../core/customer.js';
import type { EngineAgent, EngineOptions } from '../core/engine.js';
import { checkRunId } from '../core/ids.js';
import { checkItemOptions } from '../items/options.js';
import { checkLogger } from '../runtime/logger.js';
import type { ItemAgent, QueueOptions, WorkerConfig } from './types.js';

const { shape, refuse } = check;

/** The ledger of a worker or a submitter, which other processes must be able to reach. */
export const checkSharedLedger: check.Check = (value, path) => {
  check.is('a path or a URL', (given) => typeof given === 'string' || given instanceof URL)(value, path);
  if (value === ':memory:')
    refuse(`${path} cannot be :memory:, which no other process can reach. Give a file or a postgres:// URL.`);
};

/** Leaves room in a run id for the agent's name, and in a task id for a schedule's time. */
const MAX_ID_LENGTH = 200;

export const checkConversationId = check.is(
  `1 to ${MAX_ID_LENGTH} characters with no slash or control characters`,
  (value) => typeof value === 'string' && value.length <= MAX_ID_LENGTH && /^[^/\p{Cc}\p{Cs}]+$/u.test(value),
);

export const checkAgentName = check.is(
  '1 to 40 letters, digits, - or _',
  (value) => typeof value === 'string' && /^[\w-]{1,40}$/.test(value),
);

const run = { ...CUSTOMER_CHECKS, runId: checkRunId, budget: checkBudget };

export const checkQueueOptions = shape({
  ledger: checkSharedLedger,
  logger: checkLogger,
} satisfies check.Checks<QueueOptions>);
export const checkSubmitOptions = shape({ ...run, key: check.anything });
export const checkMapOptions = shape({ ...run, key: check.callback });

/** What each job has of its own, or the submitter decides. */
const PER_JOB = ['id', 'runId', 'input', 'signal', 'rerun'];

export function isItemAgent(agent: EngineAgent | ItemAgent): agent is ItemAgent {
  return 'run' in agent;
}

/** Those that hold conversations, each with its description. */
export function describeAgents(agents: WorkerConfig['agents']): Map<string, string | undefined> {
  const described = new Map<string, string | undefined>();
  for (const [name, agent] of Object.entries(agents))
    if (typeof agent !== 'function' && !isItemAgent(agent)) described.set(name, agent.description);
  return described;
}

/** The default workspace is the process's own folder, where every caller's code would meet every other's. */
function refuseSharedFolder(options: EngineOptions, path: string, isInherited: boolean, seen: Set<unknown>): void {
  const hasFolder = isInherited || options.code?.workspace !== undefined;
  if (options.mode === 'code' && !hasFolder)
    refuse(
      `${path} is in code mode, so it needs code.workspace: a folder, or a function that gives each context its own.`,
    );
  for (const table of ['subAgents', 'handoffs'] as const)
    for (const [name, agent] of Object.entries(options[table] ?? {}))
      if (!seen.has(agent)) refuseSharedFolder(agent, `${path}.${table}.${name}`, hasFolder, seen.add(agent));
}

const checkAgent: check.Check = (value, path) => {
  if (typeof value === 'function') return;
  check.is('engine options or a function', check.isRecord)(value, path);
  const agent = value as EngineAgent | ItemAgent;
  for (const key of PER_JOB) if (key in agent) refuse(`${path}.${key} is not an option: each job has its own.`);
  if (isItemAgent(agent)) {
    const { run, ...settings } = agent;
    check.callback(run, `${path}.run`);
    if ('budget' in settings)
      refuse(`${path}.budget is not an option: items use the budget that their run is submitted with.`);
    checkItemOptions(settings, path);
    return;
  }
  checkEngineAgent(agent, path);
  refuseSharedFolder(agent, path, false, new Set());
};

export const checkAgents: check.Check = (value, path) => {
  check.mapOf(checkAgent)(value, path);
  const names = Object.keys(value as object);
  if (names.length === 0) refuse(`${path} is empty.`);
  for (const name of names) checkAgentName(name, `The name of ${path}.${name}`);
};

export const checkConcurrency = check.integer(1, 10_000);

export const checkWorkerConfig = shape(
  {
    agents: checkAgents,
    concurrency: checkConcurrency,
    drainMs: check.milliseconds(0),
  } satisfies check.Checks<WorkerConfig>,
  ['agents'],
);
