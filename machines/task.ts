// A task's life in one process, for engines and items alike. It runs on the main thread.
import { setup } from 'xstate';
import type { Need } from '../src/core/result.js';

export type TaskEvent = 'start' | 'wait.approval' | 'decided' | 'drain' | 'end' | `suspend.${Need}`;

/** The first ending stands, since neither `suspended` nor `ended` takes another. */
const endings = {
  end: { target: 'ended', description: 'it completes, fails, reaches a limit or is cancelled' },
  'suspend.process': { target: 'suspended.process', description: 'the runtime closes, or the ledger fails' },
  'suspend.approval': { target: 'suspended.approval', description: 'a job gives up its worker until someone decides' },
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
        working: { on: { 'wait.approval': { target: 'approval', description: 'the clock stops' } } },
        approval: { on: { decided: 'working' } },
        draining: {},
      },
      on: { drain: { target: '.draining', description: 'steps in flight finish, and no other begins' }, ...endings },
    },
    suspended: {
      initial: 'process',
      states: {
        process: { meta: { status: 'suspended' } },
        approval: { meta: { status: 'suspended' } },
        budget: { meta: { status: 'budget_exceeded' } },
        credit: { meta: { status: 'credit_exhausted' } },
      },
    },
    ended: { type: 'final' },
  },
});
