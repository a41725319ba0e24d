import type { StateValue } from 'xstate';
import {
  type Context,
  type EngineMachineEvent,
  engineMachine,
  FRESH,
  type Phase,
  type Tally,
} from '../../machines/engine.js';
import { Instance, SharedMachine } from '../../machines/run.js';
import { describeError } from '../core/errors.js';
import type { EngineState } from '../core/events.js';
import type { WaitingFor } from '../ledger/protocol.js';
import { memoize } from '../models/memo.js';
import type { CallPlan } from '../threads/protocol.js';
import { act } from './act.js';
import { ask } from './ask.js';
import { Attempt, type HostServices } from './attempt.js';
import { backOff } from './back-off.js';
import { compact } from './compact.js';
import { Conversation } from './conversation.js';
import { cut } from './cut.js';
import { judge } from './judge.js';
import { open } from './open.js';
import { prepare } from './prepare.js';

const phases = { open, judge, prepare, ask, compact, cut, backOff, act };

const WAITS = new Set<string>(['model', 'limiter', 'budget', 'backoff', 'tool', 'approval'] satisfies WaitingFor[]);

const machine = new SharedMachine(engineMachine);

function runPhase(attempt: Attempt, phase: Phase, tally: Tally) {
  return phases[phase](attempt, tally).catch((error) => ({ type: 'threw', error: describeError(error) }) as const);
}

function innermost(value: StateValue): string {
  return typeof value === 'string' ? value : innermost(Object.values(value)[0] as StateValue);
}

const shownAs = memoize(({ value }: { value: StateValue }) => {
  const state = (typeof value === 'string' ? value : Object.keys(value)[0]) as EngineState;
  const inner = innermost(value);
  return { state, wait: WAITS.has(inner) ? (inner as WaitingFor) : undefined };
});

/** An engine's machine, and the one thing worth keeping between its calls: the conversation, so as not to reread it. */
export class HostedEngine {
  readonly #machine = new Instance<EngineMachineEvent, Context>(machine, { ...FRESH }, (now) => this.#show(now));
  #conversation: Conversation | undefined;
  #attempt: Attempt | undefined;

  #show(snapshot: { value: StateValue }): void {
    const { state, wait } = shownAs(snapshot);
    this.#attempt?.show(state, wait);
    if (state !== 'idle') return;
    if (this.#attempt?.failed || this.#conversation?.outdated) this.#conversation = undefined;
    this.#attempt = undefined;
  }

  start(ticket: number, plan: CallPlan, services: HostServices): Attempt {
    // A task that is taken up again may have been rewound, or have left the copy here ahead of the ledger.
    const fresh = plan.attempt === 1 && plan.steps.length === 0;
    const kept = fresh && this.#conversation?.id === plan.conversation ? this.#conversation : undefined;
    const conversation = kept ?? new Conversation(plan, services.ledger);
    if (plan.shared) conversation.share();
    if (!plan.history) this.#conversation = conversation;

    const work = new Attempt(ticket, plan, services, conversation, this.#machine, runPhase);
    if (plan.ending) work.interrupt(plan.ending);
    this.#attempt = work;
    this.#machine.send({ type: 'run', work });
    return work;
  }

  stop(): void {
    this.#machine.send({ type: 'stop' });
  }
}
