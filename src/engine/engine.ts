import { createActor, createEmptyActor } from 'xstate';
import { engineMachine, type Work } from '../../machines/engine.js';
import { describeError } from '../core/errors.js';
import type { EngineState } from '../core/events.js';
import { failure } from '../core/result.js';
import type { CallPlan } from '../threads/protocol.js';
import { act } from './act.js';
import { ask } from './ask.js';
import { Call, type HostServices } from './call.js';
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
  #call: Call | undefined;

  constructor() {
    let last: EngineState = 'idle';
    this.#actor.subscribe({
      next: ({ value }) => {
        const state = (typeof value === 'string' ? value : Object.keys(value)[0]) as EngineState;
        if (state !== last) this.#call?.emit({ type: 'state', state });
        last = state;
        if (state === 'idle') this.#call = undefined;
      },
    });
    this.#actor.start();
  }

  start(ticket: number, plan: CallPlan, services: HostServices): Call {
    // A task that is taken up again may have been rewound, or have left the copy here ahead of the ledger.
    const fresh = plan.attempt === 1 && plan.steps.length === 0;
    const kept = fresh && this.#conversation?.id === plan.conversation ? this.#conversation : undefined;
    const conversation = kept ?? new Conversation(plan, services.ledger);
    if (plan.shared) conversation.share();
    if (!plan.history) this.#conversation = conversation;

    const call = new Call(ticket, plan, services, conversation, (event) => this.#actor.send(event));
    const work: Work = {
      run: (phase) =>
        phases[phase](call).catch((error) => ({ type: 'end', ending: call.ending ?? failure(describeError(error)) })),
      end: (ending) => {
        if (ending.status === 'failed') this.#conversation = undefined;
        call.end(ending);
      },
    };
    if (plan.ending) call.interrupt(plan.ending);
    this.#call = call;
    this.#actor.send({ type: 'run', work });
    return call;
  }

  stop(): void {
    this.#actor.send({ type: 'stop' });
  }
}
