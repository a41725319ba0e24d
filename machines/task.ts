// A task's life in one process, for engines and items alike. It runs on the main thread.
import { setup } from 'xstate';
import type { Need } from '../src/core/result.js';

export type TaskEvent = 'start' | 'wait' | 'answered' | 'drain' | 'end' | `suspend.${Need}`;

/** The first ending wins, since neither `suspended` nor `ended` accepts another. */
const endings = {
  end: { target: 'ended', description: 'it completes, fails, reaches a limit or is cancelled' },
  'suspend.process': { target: 'suspended.process', description: 'the runtime closes, or the ledger fails' },
  'suspend.outside': {
    target: 'suspended.outside',
    description: "all of a named agent's tree is waiting, so it parks",
  },
  'suspend.budget': { target: 'suspended.budget', description: 'a budget cannot pay for the next model call' },
  'suspend.credit': { target: 'suspended.credit', description: "the provider's account is empty" },
};

/** A state's `meta.status` is what the ledger stores and users see. An ended task has its ending's own status. */
export const taskMachine = setup({
  types: {
    events: {} as { type: TaskEvent },
    meta: {} as { status: 'running' | 'suspended' | 'budget_exceeded' | 'credit_exhausted' },
  },
}).createMachine({
  id: 'task',
  initial: 'queued',
  states: {
    queued: { on: { start: 'running', ...endings } },
    running: {
      meta: { status: 'running' },
      initial: 'working',
      states: {
        working: {
          on: { wait: { target: 'waiting', description: 'for a decision, an answer or a time: the clock stops' } },
        },
        waiting: { on: { answered: 'working' } },
        draining: {},
      },
      on: { drain: { target: '.draining', description: 'steps in flight finish, and no other begins' }, ...endings },
    },
    suspended: {
      initial: 'process',
      states: {
        process: { meta: { status: 'suspended' } },
        outside: { meta: { status: 'suspended' } },
        budget: { meta: { status: 'budget_exceeded' } },
        credit: { meta: { status: 'credit_exhausted' } },
      },
    },
    ended: { type: 'final' },
  },
});
