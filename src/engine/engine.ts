import { createActor, createEmptyActor } from 'xstate';
import { engineMachine, type Work } from '../../machines/engine.js';
import { describeError } from '../core/errors.js';
import type { EngineState } from '../core/events.js';
import { failure } from '../core/result.js';
import type { CallPlan } from '../threads/protocol.js';
import { act } from './act.js';
import { ask } from './ask.js';
import { Attempt, type HostServices } from './attempt.js';
import { compact } from './compact.js';
import { Conversation } from './conversation.js';
import { prepare } from './prepare.js';

const phases = { prepare, ask, compact, act };

/** An actor with no parent gets a system of its own, which weighs more than the rest of an idle engine. */
const host = createEmptyActor();
// Until it is started it keeps every message, and each engine sends it one on stopping.
host.start();

/** An engine's machine, and the one thing worth keeping between its calls: the conversation, so as not to reread it. */
export class HostedEngine {
  readonly #actor = createActor(engineMachine, { parent: host });
  #conversation: Conversation | undefined;
  #attempt: Attempt | undefined;

  constructor() {
    let last: EngineState = 'idle';
    this.#actor.subscribe({
      next: ({ value }) => {
        const state = (typeof value === 'string' ? value : Object.keys(value)[0]) as EngineState;
        if (state !== last) this.#attempt?.emit({ type: 'state', state });
        last = state;
        if (state === 'idle') this.#attempt = undefined;
      },
    });
    this.#actor.start();
  }

  start(ticket: number, plan: CallPlan, services: HostServices): Attempt {
    // A task that is taken up again may have been rewound, or have left the copy here ahead of the ledger.
    const fresh = plan.attempt === 1 && plan.steps.length === 0;
    const kept = fresh && this.#conversation?.id === plan.conversation ? this.#conversation : undefined;
    const conversation = kept ?? new Conversation(plan, services.ledger);
    if (plan.shared) conversation.share();
    if (!plan.history) this.#conversation = conversation;

    const attempt = new Attempt(ticket, plan, services, conversation, (event) => this.#actor.send(event));
    const work: Work = {
      run: (phase) =>
        phases[phase](attempt).catch((error) => ({
          type: 'end',
          ending: attempt.ending ?? failure(describeError(error)),
        })),
      end: (ending) => {
        if (ending.status === 'failed') this.#conversation = undefined;
        attempt.end(ending);
      },
    };
    if (plan.ending) attempt.interrupt(plan.ending);
    this.#attempt = attempt;
    this.#actor.send({ type: 'run', work });
    return attempt;
  }

  stop(): void {
    this.#actor.send({ type: 'stop' });
  }
}
