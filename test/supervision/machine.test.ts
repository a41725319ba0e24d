import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createActor, SimulatedClock } from 'xstate';
import { supervisorMachine } from '../../machines/supervisor.js';

const CHILDREN = ['a', 'b', 'c', 'd', 'e'];

/** The rules in their plainest form: a list of past restarts, and for each child that is down, when it is due. */
class Model {
  now = 0;
  past = [];
  due = new Map();
  escalated = false;

  constructor(private policy) {}

  fail(child, curable, working) {
    const { strategy, maxRestarts, withinMs, backoffMs, onExhausted } = this.policy;
    if (this.escalated || (curable && this.due.has(child))) return [];
    const counted = this.past.filter(
      (past) => past.at > this.now - withinMs && (strategy !== 'one_for_one' || past.child === child),
    );
    if (!curable || counted.length >= maxRestarts) {
      this.escalated = onExhausted === 'escalate';
      return [`${onExhausted} ${child}`];
    }
    this.past.push({ child, at: this.now });
    const group = working.filter(
      (other) => other === child || strategy === 'one_for_all' || (strategy === 'rest_for_one' && other > child),
    );
    for (const member of group) this.due.set(member, this.now + backoffMs * 2 ** counted.length);
    return group
      .filter((other) => other !== child)
      .map((other) => `halt ${other}`)
      .reverse();
  }

  tick() {
    this.now++;
    const ready = CHILDREN.filter((child) => !this.escalated && this.due.get(child) <= this.now);
    for (const child of ready) this.due.delete(child);
    return ready.map((child) => `restart ${child}`);
  }
}

const policies = fc.record({
  strategy: fc.constantFrom('one_for_one', 'one_for_all', 'rest_for_one'),
  maxRestarts: fc.nat(4),
  withinMs: fc.integer({ min: 1, max: 40 }),
  backoffMs: fc.integer({ min: 1, max: 4 }),
  onExhausted: fc.constantFrom('report', 'report', 'escalate'),
});
const failures = fc.record({
  child: fc.constantFrom(...CHILDREN),
  others: fc.subarray(CHILDREN),
  curable: fc.constantFrom(true, true, true, true, false),
  wait: fc.nat(12),
});

test('the supervisor machine gives the orders that a plain model of the rules gives', () => {
  const property = fc.property(policies, fc.array(failures, { maxLength: 25, size: 'max' }), (policy, steps) => {
    const clock = new SimulatedClock();
    const model = new Model(policy);
    const said = [];
    const supervise = () => {
      const actor = createActor(supervisorMachine, { clock, input: { policy, restarts: [] } });
      actor.on('order', ({ order, child }) => said.push(`${order} ${child}`));
      actor.on('halt', ({ group, children }) => {
        said.push(...children.map((child) => `halt ${child}`));
        actor.send({ type: 'HALTED', group });
      });
      return actor.start();
    };
    const shared = policy.strategy !== 'one_for_one' && supervise();
    const actors = new Map(CHILDREN.map((child) => [child, shared || supervise()]));

    for (const { child, others, curable, wait } of steps) {
      const working = CHILDREN.filter((id) => id === child || others.includes(id));
      actors.get(child).send({ type: 'FAILED', child, curable, working, at: model.now });
      expect(said.splice(0)).toEqual(model.fail(child, curable, working));
      if (model.escalated) break;
      for (let ms = 0; ms < wait; ms++) {
        clock.increment(1);
        expect(said.splice(0).sort()).toEqual(model.tick());
      }
    }
    expect([...actors.values()].some((actor) => actor.getSnapshot().value === 'escalated')).toBe(model.escalated);
  });
  fc.assert(property, { seed: 1986, numRuns: 300 });
});
