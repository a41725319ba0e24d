import { createActor } from 'xstate';
import { type Order, supervisorMachine } from '../../../machines/supervisor.js';
import { type Deferred, deferred, settlesWithin } from '../../core/async.js';
import { type EngineNode, STOP_DEADLINE_MS } from './node.js';

/** Carries out one parent's supervisor machine. It is made at a child's first failure, so healthy trees pay nothing. */
export class Supervisor {
  readonly #actor;
  /** The orders that children are waiting for. */
  readonly #orders = new Map<string, Deferred<Order>>();

  constructor(private readonly parent: EngineNode) {
    const input = { policy: parent.settings.supervision, restarts: parent.restarts };
    this.#actor = createActor(supervisorMachine, { input });
    this.#actor.on('record', ({ restarts }) => {
      parent.restarts = restarts;
      parent.note('updateNode', { id: parent.id, restarts });
    });
    this.#actor.on('halt', ({ group, children }) => void this.#halt(group, children));
    this.#actor.on('order', ({ child, order }) => {
      this.#orders.get(child)?.resolve(order);
      this.#orders.delete(child);
    });
    this.#actor.start();
  }

  /** Resolves with what the child is to do, once any backoff is over. */
  failed(child: EngineNode, curable: boolean): Promise<Order> {
    const order = this.#orderFor(child.id);
    const siblings = this.parent.settings.supervision.strategy === 'one_for_one' ? [child] : [...this.parent.children];
    const working = siblings
      .filter((node) => node === child || (node.current && !node.current.task.ending))
      .map(({ id }) => id);
    this.#actor.send({ type: 'FAILED', child: child.id, curable, working, at: Date.now() });
    return order;
  }

  stop(): void {
    this.#actor.stop();
  }

  #orderFor(child: string): Promise<Order> {
    const order = this.#orders.get(child) ?? deferred<Order>();
    this.#orders.set(child, order);
    return order.promise;
  }

  async #halt(group: number, children: string[]): Promise<void> {
    // A call that begins during the halt has no part in the failure, so the calls are picked now.
    const calls = children.flatMap((id) => this.parent.services.nodes.get(id)?.current ?? []);
    const orders = calls.map((call) => this.#orderFor(call.task.key.nodeId));
    for (const [index, call] of calls.entries())
      await settlesWithin(call.halt(orders[index] as Promise<Order>), STOP_DEADLINE_MS);
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send({ type: 'HALTED', group });
  }
}
