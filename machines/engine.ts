import { assign, fromPromise, setup } from 'xstate';
import { describeError } from '../src/core/errors.js';
import { type Ending, failure } from '../src/core/result.js';

type Phase = 'prepare' | 'ask' | 'compact' | 'act';

/** What a phase found, from which the machine picks the next state. */
export type Next = { to: Phase } | { to: 'backoff'; ms: number } | { to: 'end'; ending: Ending };

/** One call, as the machine sees it. Tokens and transcripts stay behind this interface, out of events and context. */
export interface Work {
  run(phase: Phase): Promise<Next>;
  end(ending: Ending): void;
}

export type Waiting = 'model' | 'limiter' | 'budget' | 'tool' | 'approval';

type Event =
  | { type: 'RUN'; work: Work }
  | { type: 'WAIT'; on: Waiting }
  /** A running phase hears of an interrupt through its signal. This is for the one state that runs none. */
  | { type: 'INTERRUPT' }
  | { type: 'STOP' };

interface Context {
  work?: Work;
  backoffMs: number;
}

const nextOf = (event: unknown) => (event as { output: Next }).output;

/** The loop: every phase ends by this one table. */
const routes = [
  { guard: { type: 'says', params: 'prepare' }, target: '#engine.reasoning.preparing' },
  { guard: { type: 'says', params: 'ask' }, target: '#engine.reasoning.asking' },
  { guard: { type: 'says', params: 'act' }, target: '#engine.acting' },
  { guard: { type: 'says', params: 'compact' }, target: '#engine.reasoning.compacting' },
  { guard: { type: 'says', params: 'backoff' }, target: '#engine.reasoning.backoff', actions: 'setBackoff' },
  { guard: { type: 'says', params: 'end' }, target: '#engine.idle', actions: ['end', 'forget'] },
] as const;

function invoking(phase: Phase) {
  const input = ({ context }: { context: Context }) => ({ work: context.work as Work, phase });
  return { src: 'phase', input, onDone: routes } as const;
}

/** Sub-states that say what a phase is waiting for. The first is the usual one. */
function waitingFor(...kinds: [Waiting, ...Waiting[]]) {
  return {
    initial: kinds[0],
    states: Object.fromEntries(kinds.map((kind) => [kind, {}])),
    on: { WAIT: kinds.map((kind) => ({ guard: { type: 'waitsFor', params: kind } as const, target: `.${kind}` })) },
  };
}

export const engineMachine = setup({
  types: { context: {} as Context, events: {} as Event },
  actors: {
    // Every ending is a value, so even a phase that throws only ends its call.
    phase: fromPromise<Next, { work: Work; phase: Phase }>(({ input }) =>
      input.work.run(input.phase).catch((error) => ({ to: 'end', ending: failure(describeError(error)) })),
    ),
  },
  guards: {
    says: ({ event }, to: Next['to']) => nextOf(event).to === to,
    waitsFor: ({ event }, kind: Waiting) => event.type === 'WAIT' && event.on === kind,
  },
  actions: {
    setBackoff: assign({ backoffMs: ({ event }) => (nextOf(event) as { ms: number }).ms }),
    end: ({ context, event }) => context.work?.end((nextOf(event) as { ending: Ending }).ending),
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
        RUN: { target: 'reasoning', actions: assign({ work: ({ event }) => event.work }) },
        STOP: 'stopped',
      },
    },
    reasoning: {
      initial: 'preparing',
      states: {
        preparing: { invoke: invoking('prepare') },
        asking: { invoke: invoking('ask'), ...waitingFor('model', 'limiter', 'budget') },
        compacting: { invoke: invoking('compact'), ...waitingFor('model', 'limiter', 'budget') },
        backoff: { after: { backoff: 'preparing' }, on: { INTERRUPT: 'preparing' } },
      },
    },
    acting: { invoke: invoking('act'), ...waitingFor('tool', 'approval') },
    stopped: { type: 'final' },
  },
});
