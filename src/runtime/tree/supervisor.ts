import { type Actor, createActor } from 'xstate';
import { type Order, supervisorMachine } from '../../../machines/supervisor.js';
import { type Deferred, deferred, settlesWithin } from '../../core/async.js';
import { type EngineNode, STOP_DEADLINE_MS } from './node.js';

type Machine = Actor<typeof supervisorMachine>;

/** Where a node's row keeps the restarts of all its children together. No node has this id. */
const WHOLE_GROUP = '*';

/**
 * Carries out one parent's supervision. Children that restart alone each have a machine, and keep their count in their own
 * row, so that a failure costs the same however many siblings are down. A machine lives only while it has orders to give.
 */
export class Supervisor {
  /** Keyed by the child whose restarts the machine counts, or by `WHOLE_GROUP`. */
  readonly #machines = new Map<string, Machine>();
  /** The orders that children are waiting for. */
  readonly #orders = new Map<string, Deferred<Order>>();

  constructor(private readonly parent: EngineNode) {}

  /** Resolves with what the child is to do, once any backoff is over. */
  failed(child: EngineNode, curable: boolean): Promise<Order> {
    const alone = this.parent.settings.supervision.strategy === 'one_for_one';
    const isDown = this.#orders.has(child.id);
    const order = this.#orderFor(child.id);
    const working = (alone || isDown ? [child] : [...this.parent.children])
      .filter((node) => node === child || (node.current && !node.current.task.ending))
      .map(({ id }) => id);
    const machine = alone ? this.#machineFor(child, child.id) : this.#machineFor(this.parent, WHOLE_GROUP);
    machine.send({ type: 'FAILED', child: child.id, curable, working, at: Date.now() });
    return order;
  }

  stop(): void {
    for (const machine of this.#machines.values()) machine.stop();
    this.#machines.clear();
  }

  #machineFor(keeper: EngineNode, key: string): Machine {
    const known = this.#machines.get(key);
    if (known) return known;
    const input = { policy: this.parent.settings.supervision, restarts: keeper.restarts[key] ?? [] };
    const machine = createActor(supervisorMachine, { input });
    machine.on('record', ({ restarts }) => record(keeper, key, restarts));
    machine.on('halt', ({ group, children }) => void this.#halt(machine, group, children));
    machine.on('order', ({ child, order }) => {
      this.#orders.get(child)?.resolve(order);
      this.#orders.delete(child);
      if (order === 'escalate') this.#forgive();
    });
    machine.start();
    machine.subscribe(({ context }) => {
      if (context.groups.length === 0) this.#machines.delete(key);
    });
    this.#machines.set(key, machine);
    return machine;
  }

  /** The children are about to be stopped, so those that follow them start with a clean record. */
  #forgive(): void {
    record(this.parent, WHOLE_GROUP, []);
    for (const child of this.parent.children) record(child, child.id, []);
  }

  #orderFor(child: string): Promise<Order> {
    const order = this.#orders.get(child) ?? deferred<Order>();
    this.#orders.set(child, order);
    return order.promise;
  }

  async #halt(machine: Machine, group: number, children: string[]): Promise<void> {
    // A call that begins during the halt has no part in the failure, so the calls are picked now.
    const calls = children.flatMap((id) => this.parent.services.nodes.get(id)?.current ?? []);
    const orders = calls.map((call) => this.#orderFor(call.task.key.nodeId));
    for (const [index, call] of calls.entries())
      await settlesWithin(call.halt(orders[index] as Promise<Order>), STOP_DEADLINE_MS);
    if (machine.getSnapshot().status === 'active') machine.send({ type: 'HALTED', group });
  }
}

function record(keeper: EngineNode, key: string, times: number[]): void {
  if (times.length === 0 && !keeper.restarts[key]?.length) return;
  keeper.restarts = { ...keeper.restarts, [key]: times };
  keeper.note('updateNode', { id: keeper.id, restarts: keeper.restarts });
}
