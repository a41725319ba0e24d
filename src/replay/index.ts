import { checkAgentShape } from '../batch/agent.js';
import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import { checkLedger, defaultLedger } from '../ledger/target.js';
import { sourcesIn } from './source.js';
import { type Casting, openStage } from './stage.js';
import type { Replay, ReplayOptions } from './types.js';

const checkOptions = check.shape(
  {
    ledger: checkLedger,
    agent(value, path) {
      check.record(value, path);
      checkAgentShape(value, path);
    },
    models: check.oneOf('live', 'recorded'),
    budget: checkBudget,
    child: check.callback,
    compare: check.callback,
  } satisfies check.Checks<ReplayOptions>,
  ['agent'],
);

/** Runs a recorded run's tasks again in a scratch ledger, with no tool run. `source` is a run's id, or an exported file. */
export async function replay<Context = unknown>(
  source: string | URL,
  options: ReplayOptions<Context>,
): Promise<Replay> {
  if (!(source instanceof URL)) check.name(source, 'runId');
  checkOptions(options, 'options');
  const { ledger = defaultLedger(), models, budget } = options;
  await using sources = sourcesIn(ledger);
  const recording = await sources.read(source);
  const stage = await openStage({ hasModels: models !== 'recorded', budget, threads: 0 });
  return stage.replay(recording, options as Casting).finally(() => stage.runtime.close());
}
