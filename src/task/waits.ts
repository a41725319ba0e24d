// Waiting in this process for a decision, an answer or a time, for engines and items alike.
import { abortable, deferred } from '../core/async.js';
import { MAX_TIMER_MS } from '../core/check.js';
import type { EventBody } from '../core/events.js';
import type { Fence } from '../ledger/protocol.js';
import { publicWait, type Resolution, type StoredWait } from '../ledger/waits.js';
import { validate } from '../tools/schema.js';
import type { TaskServices } from './services.js';

export interface Waiter {
  services: TaskServices;
  fence: Fence;
  /** Gives the wait up in this process. It stays open in the ledger. */
  signal: AbortSignal;
  emit(body: EventBody): void;
  /**
   * Called with `true` when only an outside event can end the wait, and with `false` as soon as the notification of one
   * arrives.
   */
  onBlocked(blocked: boolean): void;
}

export function eventsOfOpening(wait: StoredWait): EventBody[] {
  const { id: approvalId, kind, callId = '', name, args } = wait;
  const started: EventBody = { type: 'wait_started', wait: publicWait(wait) };
  return kind === 'approval' ? [started, { type: 'approval_requested', approvalId, callId, name, args }] : [started];
}

export function eventsOfClosing({ id, kind, callId = '', resolution }: StoredWait): EventBody[] {
  const ended: EventBody = { type: 'wait_ended', id };
  if (kind !== 'approval' || !resolution || !('approved' in resolution)) return [ended];
  return [{ type: 'approval_decided', approvalId: id, callId, ...resolution }, ended];
}

/** Fires early if the time is further off than a timer can reach, so `look` must find out whether it has come. */
export function timerAt(dueAt: number, look: () => void): NodeJS.Timeout {
  return setTimeout(look, Math.min(Math.max(1, dueAt - Date.now()), MAX_TIMER_MS));
}

async function open({ services: { ledger }, fence }: Waiter, spec: StoredWait): Promise<StoredWait> {
  if (spec.resolution) return spec;
  const wait = await ledger.call('openWait', spec, fence);
  if (!wait.unchecked || !spec.schema) return wait;
  return ledger.call(
    'openWait',
    { ...spec, fits: 'value' in (await validate(spec.schema, wait.unchecked.value)) },
    fence,
  );
}

/** Opens the wait, or finds it again, and resolves with how it ended. Rejects if the signal aborts first. */
export async function waitOut(waiter: Waiter, spec: StoredWait): Promise<Resolution> {
  const { waiters } = waiter.services.leases;
  for (let isFirst = true; ; isFirst = false) {
    const word = deferred();
    let stage: 'opening' | 'blocked' | 'told' = 'opening';
    const tell = () => {
      if (stage === 'blocked') waiter.onBlocked(false);
      stage = 'told';
      word.resolve();
    };
    let timer: NodeJS.Timeout | undefined;
    waiters.set(spec.slot, tell);
    try {
      const wait = await open(waiter, spec);
      if (isFirst && !(wait.resolution && wait.kind === 'approval'))
        for (const event of eventsOfOpening(wait)) waiter.emit(event);
      if (wait.resolution) {
        for (const event of eventsOfClosing(wait)) waiter.emit(event);
        return wait.resolution;
      }
      if (wait.dueAt) timer = timerAt(wait.dueAt, tell);
      if (stage === 'opening') {
        stage = 'blocked';
        waiter.onBlocked(true);
      }
      await abortable(word.promise, waiter.signal);
    } finally {
      tell();
      clearTimeout(timer);
      if (waiters.get(spec.slot) === tell) waiters.delete(spec.slot);
    }
  }
}
