import { enqueueActions, setup } from 'xstate';
import type { Supervision } from '../src/core/engine.js';

type Policy = Required<Supervision>;

export type Order = 'restart' | Policy['onExhausted'];

/** What the supervisor asks of the world. */
export type Command =
  /** Halt these children in this order, then send `HALTED` with the same `group`. */
  | { type: 'halt'; group: number; children: string[] }
  | { type: 'order'; child: string; order: Order }
  | { type: 'record'; restarts: number[] };

interface Failed {
  type: 'FAILED';
  child: string;
  /** Whether a restart could help at all. */
  curable: boolean;
  /** The children with a call in progress, in the order they were started. The failed one is among them. */
  working: string[];
  at: number;
}

type Event = Failed | { type: 'HALTED'; group: number } | { type: 'DUE'; group: number };

interface Context {
  policy: Policy;
  /** When they happened. Under `one_for_one` each child has a machine, and so a count, of its own. */
  restarts: number[];
  /** Children that are down and will restart together. A child is in one group at most. */
  groups: { id: number; children: string[]; delayMs: number }[];
  lastGroup: number;
}

const MAX_BACKOFF_MS = 30_000;

/** Who restarts with a failed child. */
const strategies: Record<Policy['strategy'], (child: string, working: string[]) => string[]> = {
  one_for_one: (child) => [child],
  one_for_all: (_, working) => working,
  rest_for_one: (child, working) => working.slice(working.indexOf(child)),
};

/** The restarts that are still inside the window. */
function recent({ policy, restarts }: Context, now: number): number[] {
  return restarts.filter((at) => now - at < policy.withinMs);
}

export const supervisorMachine = setup({
  types: {
    context: {} as Context,
    events: {} as Event,
    emitted: {} as Command,
    input: {} as Pick<Context, 'policy' | 'restarts'>,
  },
}).createMachine({
  id: 'supervisor',
  context: ({ input }) => ({ ...input, groups: [], lastGroup: 0 }),
  initial: 'supervising',
  states: {
    supervising: {
      on: {
        FAILED: [
          {
            description: 'already down: the restart that is coming covers this failure too',
            guard: ({ context, event }) =>
              event.curable && context.groups.some(({ children }) => children.includes(event.child)),
          },
          {
            description: 'restarts remain',
            guard: ({ context, event }) =>
              event.curable && recent(context, event.at).length < context.policy.maxRestarts,
            actions: enqueueActions(({ context, event, enqueue }) => {
              const earlier = recent(context, event.at);
              const restarts = [...earlier, event.at];
              const children = strategies[context.policy.strategy](event.child, event.working);
              const taken = new Set(children);
              const others = context.groups.map((group) => ({
                ...group,
                children: group.children.filter((id) => !taken.has(id)),
              }));
              const id = context.lastGroup + 1;
              const delayMs = Math.min(
                context.policy.backoffMs * 2 ** Math.min(earlier.length, 30),
                Math.max(MAX_BACKOFF_MS, context.policy.backoffMs),
              );
              enqueue.assign({ restarts, lastGroup: id, groups: [...others, { id, children, delayMs }] });
              enqueue.emit({ type: 'record', restarts });
              enqueue.emit({
                type: 'halt',
                group: id,
                children: children.filter((child) => child !== event.child).reverse(),
              });
            }),
          },
          {
            description: 'exhausted, and told to escalate',
            guard: ({ context }) => context.policy.onExhausted === 'escalate',
            target: 'escalated',
            actions: enqueueActions(({ event, enqueue }) => {
              enqueue.emit({ type: 'order', child: event.child, order: 'escalate' });
            }),
          },
          {
            description: 'exhausted',
            actions: enqueueActions(({ event, enqueue }) =>
              enqueue.emit({ type: 'order', child: event.child, order: 'report' }),
            ),
          },
        ],
        HALTED: {
          actions: enqueueActions(({ context, event, enqueue }) => {
            const delay = context.groups.find(({ id }) => id === event.group)?.delayMs;
            enqueue.raise({ type: 'DUE', group: event.group }, { delay });
          }),
        },
        DUE: {
          actions: enqueueActions(({ context, event, enqueue }) => {
            const due = context.groups.find(({ id }) => id === event.group);
            enqueue.assign({ groups: context.groups.filter((group) => group !== due) });
            for (const child of due?.children ?? []) enqueue.emit({ type: 'order', child, order: 'restart' });
          }),
        },
      },
    },
    escalated: { type: 'final' },
  },
});
