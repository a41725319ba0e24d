// Runs many instances of one machine. XState works out each transition the first time that it is taken, and all instances
// then share the result. An actor each would repeat that work, which was a fifth of the CPU time of a fan-out.
import { type AnyMachineSnapshot, type AnyStateMachine, initialTransition, transition } from 'xstate';

interface Args<Context, Event> {
  context: Context;
  event: Event;
  self: { send(event: Event): void };
}

/** The parameters of the guard `when`, which is the only guard that a shared machine may use. */
export interface When {
  test(args: never): unknown;
}

/** What an event does in one state: a guard to try, or else the transition that the guards so far have chosen. */
interface Choice {
  test?: When['test'];
  /** By whether the guard held. */
  branches?: [Choice, Choice];
  target?: State;
  actions?: ((args: unknown) => void)[];
}

interface State {
  snapshot: AnyMachineSnapshot;
  choices: Map<string, Choice>;
}

/** For a machine that has no `assign`, delay or child actor. Its guards must not read what the same event's actions change. */
export class SharedMachine {
  readonly initial: State;
  readonly #machine: AnyStateMachine;
  readonly #states = new Map<string, State>();
  /** Where the guards of the transition that XState is working out have led so far. */
  #learning: Choice = {};

  constructor(machine: AnyStateMachine) {
    const when = (args: never, { test }: When) => {
      const holds = Boolean(test(args));
      this.#learning.test = test;
      this.#learning.branches ??= [{}, {}];
      this.#learning = this.#learning.branches[holds ? 1 : 0];
      return holds;
    };
    this.#machine = machine.provide({ guards: { when } });
    this.initial = this.#stateOf(initialTransition(this.#machine)[0]);
  }

  choose(from: State, args: Args<unknown, { type: string }>): Choice {
    const first = from.choices.get(args.event.type) ?? {};
    let choice = first;
    while (choice.branches) choice = choice.branches[choice.test?.(args as never) ? 1 : 0];
    if (choice.target) return choice;

    from.choices.set(args.event.type, first);
    this.#learning = first;
    const snapshot = this.#machine.resolveState({ value: from.snapshot.value, context: args.context });
    const [next, actions] = transition(this.#machine, snapshot, args.event);
    this.#learning.target = this.#stateOf(next);
    this.#learning.actions = actions.map(
      ({ exec, params }) =>
        (given) =>
          exec?.(given as never, params),
    );
    return this.#learning;
  }

  #stateOf({ value }: AnyMachineSnapshot): State {
    const key = JSON.stringify(value);
    const state = this.#states.get(key) ?? {
      snapshot: this.#machine.resolveState({ value, context: {} }),
      choices: new Map(),
    };
    this.#states.set(key, state);
    return state;
  }
}

/** One instance. Its actions change `context` in place. An event that an action sends waits until the transition is over. */
export class Instance<Event extends { type: string }, Context = undefined> {
  #state: State;
  #waiting: Event[] | undefined;

  constructor(
    private readonly machine: SharedMachine,
    private readonly context: Context,
    private readonly onTransition?: (snapshot: AnyMachineSnapshot) => void,
  ) {
    this.#state = machine.initial;
  }

  /** The same object for the same state. */
  get snapshot(): AnyMachineSnapshot {
    return this.#state.snapshot;
  }

  send(event: Event): void {
    if (this.#waiting) return void this.#waiting.push(event);
    this.#waiting = [event];
    try {
      for (const each of this.#waiting) if (this.snapshot.status === 'active') this.#take(each);
    } finally {
      this.#waiting = undefined;
    }
  }

  #take(event: Event): void {
    const args = { context: this.context, event, self: this };
    const { target = this.#state, actions = [] } = this.machine.choose(this.#state, args);
    this.#state = target;
    for (const action of actions) action(args);
    this.onTransition?.(target.snapshot);
  }
}
