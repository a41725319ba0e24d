// A row of a batch: an item whose only work is one engine's task.
import type { EngineAgent } from '../core/engine.js';
import { describeError } from '../core/errors.js';
import { type Ending, failure, isPause, type Result } from '../core/result.js';
import { storable } from '../core/storable.js';
import type { Work } from '../items/batches.js';
import { CLOSED, failed, hindered, type ItemEnding } from '../items/ending.js';
import type { RunningItem } from '../items/running.js';
import type { Forest } from '../runtime/tree/node.js';
import { spawnRoot } from '../runtime/tree/spawn.js';
import { checkEngineAgent, engineOf, runAgent } from './agent.js';

export function rowsFor<Input>(services: Forest, agent: EngineAgent<Input>): Work<Input> {
  checkEngineAgent(agent, 'agent');
  const options = engineOf(agent);

  async function answer(item: RunningItem, input: Input): Promise<ItemEnding> {
    const { pricingMap, timeouts } = item.settings;
    const own = {
      ...options,
      id: 'agent',
      pricingMap: options.pricingMap ?? pricingMap,
      timeouts: { ...timeouts, ...options.timeouts },
    };
    const root = await spawnRoot(services, own, { payer: item });
    if (item.task.draining) return CLOSED;
    const attempt = item.record.task.taskId;
    const { result, ending } = await runAgent(root, agent, input, { attempt, mayRestart: true });
    return endingOf(result, ending);
  }

  return {
    isRows: true,
    run(item, input) {
      if (item.closing.aborted) return;
      const working = item.within(item.scope, () => answer(item, input)).catch(troubleOf);
      // As a step in flight, for which a drain waits.
      void item.track(
        working.then((ending) => item.end(ending)),
        false,
      );
    },
  };
}

function troubleOf(error: unknown): ItemEnding {
  const { code = '' } = describeError(error);
  if (code === 'closed') return CLOSED;
  return ['invalid_input', 'unstorable_value'].includes(code) ? failed(error) : hindered(error);
}

function endingOf(result: Result, ending: Ending | undefined): ItemEnding {
  const { status, reason, error, text, output = text, outcome } = result;
  if (status === 'completed') return { status, value: storable(output, 'The output'), degraded: outcome.reason };
  if (ending && (isPause(status) || status === 'cancelled')) return { ...ending, status } as ItemEnding;
  // Reaching one of the engine's limits fails the row, and only `rerun` runs it again.
  const cause = error ?? { name: 'RookeryError', code: status, message: reason ?? status };
  return status === 'failed' && (ending?.waitsFor || cause.code === 'price_unknown') ? hindered(cause) : failure(cause);
}
