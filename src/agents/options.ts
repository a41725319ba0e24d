import { checkEngineAgent } from '../batch/agent.js';
import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import type { EngineAgent } from '../core/engine.js';
import { checkRunId } from '../core/ids.js';
import { checkItemOptions } from '../items/options.js';
import { isPostgres } from '../ledger/target.js';
import { checkLogger } from '../runtime/logger.js';
import type { ItemAgent, QueueOptions, WorkerConfig } from './types.js';

const { shape, refuse } = check;

/** The ledger, which has to be one that workers on other machines can reach. */
export function postgresUrl(ledger: unknown): string {
  const url = ledger instanceof URL ? ledger.href : ledger;
  if (typeof url === 'string' && isPostgres(url)) return url;
  return refuse(
    'Workers and their queue need a Postgres ledger: give a postgres:// URL, or set ROOKERY_LEDGER to one.',
  );
}

export const checkAgentName = check.is(
  '1 to 40 letters, digits, - or _',
  (value) => typeof value === 'string' && /^[\w-]{1,40}$/.test(value),
);

const run = { runId: checkRunId, budget: checkBudget };

export const checkQueueOptions = shape({
  ledger: postgresUrl,
  logger: checkLogger,
} satisfies check.Checks<QueueOptions>);
export const checkSubmitOptions = shape({ ...run, key: check.anything });
export const checkMapOptions = shape({ ...run, key: check.callback });

/** What each job has of its own, or the submitter decides. */
const PER_JOB = ['id', 'runId', 'input', 'signal', 'rerun'];

export function isItemAgent(agent: EngineAgent | ItemAgent): agent is ItemAgent {
  return 'run' in agent;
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
};

export const checkWorkerConfig = shape(
  {
    agents(value, path) {
      check.mapOf(checkAgent)(value, path);
      const names = Object.keys(value as object);
      if (names.length === 0) refuse(`${path} is empty.`);
      for (const name of names) checkAgentName(name, `The name of ${path}.${name}`);
    },
    concurrency: check.integer(1, 10_000),
    drainMs: check.milliseconds(0),
  } satisfies check.Checks<WorkerConfig>,
  ['agents'],
);
