// A step that waits for an answer or a time.
import { randomUUID } from 'node:crypto';
import { RookeryError } from '../core/errors.js';
import { slotOf, type WaitTerms } from '../core/waits.js';
import { waitOut } from '../task/waits.js';
import type { Plan } from './plan.js';
import type { RunningItem } from './running.js';

export function waitingStep(item: RunningItem, label: string, terms: WaitTerms): Plan {
  const { services, share, record, nodeId } = item;
  return {
    label,
    waits: true,
    async perform({ signal }, _, n = 0) {
      const wait = {
        ...terms,
        ...record.task,
        id: `wait-${randomUUID()}`,
        slot: slotOf(nodeId, n),
        name: label,
        args: {},
      };
      const resolution = await waitOut(
        {
          services,
          fence: share.fence,
          signal,
          emit: (body) => item.emit(body),
          onBlocked: (is) => item.countWait(is ? 1 : -1),
        },
        wait,
      );
      if ('value' in resolution) return { value: resolution.value };
      if ('approved' in resolution)
        throw new RookeryError('wait_withdrawn', `The wait "${label}" was withdrawn. ${resolution.reason}`);
      if (terms.kind === 'sleep') return { value: undefined };
      throw new RookeryError('wait_timeout', `The wait "${label}" timed out before it was answered.`);
    },
  };
}
