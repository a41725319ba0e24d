import { AsyncLocalStorage } from 'node:async_hooks';
import { tool } from 'rookery';
import { expect, test } from 'vitest';
import { latch, ofType, serve, start } from '../support/harness.js';

/** Delegates the task `Lead`. Any other calls `whoami`, and repeats what that says. */
function script({ prompt, round, messages }) {
  if (round > 0) return messages.at(-1).content;
  const [name, args] = prompt === 'Lead' ? ['delegate', { agent: 'worker', task: 'Part' }] : ['whoami', {}];
  return { toolCalls: [{ name, args }] };
}
const subAgents = { worker: { description: 'Works', inheritTools: true } };
const whoami = (execute) => tool({ name: 'whoami', description: 'Names the user', execute });

test("the user's code runs in the async context of the call that it serves, in children too", async () => {
  const user = new AsyncLocalStorage();
  const [{ model }, { runtime }] = await Promise.all([serve(script), start()]);
  const seen = new Set();
  const note = (what, answer?) => () => seen.add(`${user.getStore()} ${what}`) && answer;
  const adapter = {
    name: 'own',
    async *stream() {
      yield { type: 'text', text: 'Hi' };
      note('adapter')();
    },
  };
  const hooks = { gate: note('gate', 'allow'), outcomeChecks: [note('check')] };
  const engine = await runtime.spawn({ model, subAgents, tools: [whoami(note('tool', 'ok'))], ...hooks });
  const other = await runtime.spawn({ adapter });
  engine.on('tool_end', note('listener'));
  const work = () => Promise.all([engine.runTask('Lead', { onMessage: note('onMessage') }), other.runTask('Hi')]);
  await Promise.all(['ann', 'bob'].map((name) => user.run(name, work)));

  const kinds = ['adapter', 'check', 'gate', 'listener', 'onMessage', 'tool'];
  expect([...seen].sort()).toEqual(['ann', 'bob'].flatMap((name) => kinds.map((kind) => `${name} ${kind}`)));
});

test("a broadcast that has fallen behind hears each event in its own caller's context", async () => {
  const user = new AsyncLocalStorage();
  const [{ model }, { runtime }] = await Promise.all([serve(() => 'Hi'), start({ threads: 0 })]);
  const [unstall, heard, done] = [latch(), [], latch()];
  function broadcast({ type }) {
    if (type === 'turn_complete' && heard.push(user.getStore()) === 2) done.open();
    return unstall.opened;
  }
  const engine = await runtime.spawn({ model, broadcast });
  for (const name of ['ann', 'bob']) await user.run(name, () => engine.runTask('Hi'));
  unstall.open();
  await done.opened;
  expect(heard).toEqual(['ann', 'bob']);
});

test("an engine inside an item keeps the caller's context, and its tools' steps are not the item's", async () => {
  const user = new AsyncLocalStorage();
  const [{ model }, { runtime }] = await Promise.all([serve(script), start({ threads: 0 })]);
  // An engine that is spawned inside an item has an id under the item's.
  const tools = [whoami(async () => `${user.getStore()} ${(await runtime.spawn({ id: 'free', model })).id}`)];
  const ask = async () => (await (await runtime.spawn({ model, tools })).runTask('Who?')).text;
  const [{ output }] = await user.run('ann', () => runtime.map([1], ask));
  expect(output).toBe('ann free');
});

test('callers that spawn one id at once each keep their own tools and gate, in children too', async () => {
  const [{ model }, { runtime }] = await Promise.all([serve(script), start({ threads: 0 })]);
  const gated = [];
  const spawn = (name) =>
    runtime.spawn({
      id: 'shared',
      model,
      subAgents,
      tools: [whoami(() => `${name}'s tool`)],
      gate: () => gated.push(name) && 'allow',
    });
  const [ann, bob] = await Promise.all(['ann', 'bob'].map(spawn));
  expect((await ann.runTask('Lead')).text).toContain("ann's tool");
  expect((await bob.runTask('Who?')).text).toBe("bob's tool");
  expect(gated).toEqual(['ann', 'ann', 'bob']);
});

test('what is kept for a stalled subscriber is bounded in bytes, results included', async () => {
  const { runtime } = await start({ threads: 0 });
  const engine = await runtime.spawn({ model: (await serve(() => 'true')).model });
  const iterator = engine.events();
  let emitted = 0;
  engine.on('event', () => emitted++);
  const large = 'x'.repeat(20 * 2 ** 20);
  const jsonSchema = { input: () => ({}), output: () => ({}) };
  const output = { '~standard': { version: 1, vendor: 'test', validate: () => ({ value: large }), jsonSchema } };
  for (let i = 0; i < 6; i++) await engine.runTask('Go', { output });
  await engine.stop();
  const heard = [];
  for await (const event of iterator) heard.push(event);

  const notices = ofType(heard, 'events_dropped');
  expect(ofType(heard, 'task_started')).toHaveLength(1);
  expect(ofType(heard, 'turn_complete')).toHaveLength(4);
  expect(heard.length - notices.length + notices.reduce((sum, { count }) => sum + count, 0)).toBe(emitted);
});
