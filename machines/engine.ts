import { assign, setup } from 'xstate';
import type { Ending } from '../src/core/result.js';

type Phase = 'prepare' | 'ask' | 'compact' | 'act';

/** What a phase found. It comes to the machine as an event, and the machine picks the next state. */
export type Next = { type: Phase } | { type: 'backoff'; ms: number } | { type: 'end'; ending: Ending };

/** One call, as the machine sees it. Tokens and transcripts stay behind this interface, out of events and context. */
export interface Work {
  /** Never rejects: every ending is a value. */
  run(phase: Phase): Promise<Next>;
  end(ending: Ending): void;
}

export type Waiting = 'model' | 'limiter' | 'budget' | 'tool' | 'approval';

export type EngineMachineEvent =
  | Next
  | { type: 'run'; work: Work }
  | { type: `wait.${Waiting}` }
  /** A running phase hears of an interrupt through its signal. This is for the one state that runs none. */
  | { type: 'interrupt' }
  | { type: 'stop' };

/** A model request waits for the limiter and then for the budget, if it must, and then for the model. */
const requesting = {
  initial: 'model',
  states: { model: {}, limiter: {}, budget: {} },
  on: { 'wait.model': '.model', 'wait.limiter': '.limiter', 'wait.budget': '.budget' },
};

export const engineMachine = setup({
  types: { context: {} as { work?: Work; backoffMs: number }, events: {} as EngineMachineEvent },
  actions: {
    // An action, because an invoked promise makes an actor each time, and that cost as much as the rest of the machine.
    run({ context, self }, phase: Phase) {
      context.work?.run(phase).then((next) => self.send(next));
    },
    end({ context, event }) {
      if (event.type === 'end') context.work?.end(event.ending);
    },
    forget: assign({ work: undefined }),
  },
  delays: { backoff: ({ context }) => context.backoffMs },
}).createMachine({
  id: 'engine',
  context: { backoffMs: 0 },
  initial: 'idle',
  states: {
    idle: {
      on: {
        run: { target: 'reasoning', actions: assign({ work: ({ event }) => event.work }) },
        stop: 'stopped',
      },
    },
    reasoning: {
      initial: 'preparing',
      states: {
        preparing: { entry: { type: 'run', params: 'prepare' }, on: { ask: 'asking', compact: 'compacting' } },
        asking: { entry: { type: 'run', params: 'ask' }, ...requesting },
        compacting: { entry: { type: 'run', params: 'compact' }, ...requesting },
        backoff: { after: { backoff: 'preparing' }, on: { interrupt: 'preparing' } },
      },
      on: {
        prepare: '.preparing',
        backoff: { target: '.backoff', actions: assign({ backoffMs: ({ event }) => event.ms }) },
        act: 'acting',
        end: { target: 'idle', actions: ['end', 'forget'] },
      },
    },
    acting: {
      entry: { type: 'run', params: 'act' },
      initial: 'tool',
      states: { tool: {}, approval: {} },
      on: {
        'wait.tool': '.tool',
        'wait.approval': '.approval',
        prepare: 'reasoning',
        end: { target: 'idle', actions: ['end', 'forget'] },
      },
    },
    stopped: { type: 'final' },
  },
});
