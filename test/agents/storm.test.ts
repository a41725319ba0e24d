// Three processes serve 50 conversations while they are killed and frozen. A seed fixes the work and the faults; timing
// still differs from run to run. `STORM_FIRST=7 STORM_SEEDS=1 npx vitest run test/agents/storm` reruns one.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { randomFrom } from '../chaos/random.js';
import { latch, ofType, serve, start } from '../support/harness.js';
import { actionsOn, isComplete } from './fixtures/storm-actions.js';
import { LOST, startFleet } from './storm-fleet.js';
import { conversationOf, depthOf, faultsFrom, planFrom, postOf } from './storm-plan.js';
import { onBothStores } from './support.js';

const FIRST = Number(process.env.STORM_FIRST ?? 0);
const seeds = Array.from({ length: Number(process.env.STORM_SEEDS ?? 1) }, (_, n) => FIRST + n);

/** Every reply uses all the output that it may, so an account has no slack to hide an overspend in. */
const USAGE = { inputTokens: 10, outputTokens: 10_000 };
const tokensOf = ({ inputTokens, outputTokens }) => inputTokens + outputTokens;
const CALL = tokensOf(USAGE);
/** With this much left, an account can pay for any call. */
const ROOM = 2 * CALL;

/** How many conversations are open at a time. With all of them, a slow machine does little but poll for their readers. */
const AT_ONCE = 12;

/** How long nothing at all may happen before the storm is taken to hang. */
const STALL_MS = 45_000;
const UNKNOWN = /^The outcome of this call is unknown/;

/** The client gives up when all three processes are out of action for long, which a slow machine can bring about. */
const unlessUnserved = (error) => (error.code === 'agent_not_served' ? LOST : Promise.reject(error));

/** The root's replies as a page would show them. A reply is over once its calls begin, or its task is complete. */
function repliesIn(events) {
  const replies = [];
  let text = '';
  for (const { type, result, ...event } of events.filter(({ engineId, runId }) => engineId === runId)) {
    if (type === 'text_delta') text += event.text;
    if (type === 'text_reset') text = '';
    if (!text || !(type === 'tool_start' || isComplete({ type, result }))) continue;
    replies.push(text);
    text = '';
  }
  return text ? [...replies, text] : replies;
}

async function storm(ledger, seed) {
  const random = randomFrom(seed);
  const plan = planFrom(random);
  const faults = faultsFrom(random, plan.requests);
  const { runtime } = await start({ ledger, threads: 0 });
  const own = actionsOn(runtime);

  const firstBudget = Math.floor(plan.requestsPerAccount * 0.4) * CALL;
  const accounts = new Map(plan.conversations.map(({ account }) => [account, { budget: firstBudget, served: 0 }]));
  const chats = new Map(
    plan.conversations.map((chat) => [chat.id, { ...chat, events: [], heard: latch(), results: [], pauses: 0 }]),
  );
  /** The tool calls that ran, by token, and the calls that the model was told it could not know the outcome of. */
  const [ran, unknown] = [new Map(), new Set()];
  const [approved, posters, ambients] = [new Set(), new Set(), new Set()];
  const failure = latch();
  let requests = 0;
  let isOver = false;
  let stirredAt = performance.now();

  /** The fault that is due, if this process is the one that has the conversation. */
  function faultAt(moment, member, chat) {
    if (member.state !== 'up' || chat.owner !== member) return undefined;
    return faults.find((fault) => fault.moment === moment && fault.after <= requests && !fault.member);
  }

  async function strike(fault, member, chat, token?) {
    const takeover = latch();
    Object.assign(fault, { member, chat, token, takeover });
    const until = fault.untilTakenOver ? takeover.opened : undefined;
    fault.striking = fault.blow === 'kill' ? fleet.kill(member) : fleet.freeze(member, until);
    await fault.striking;
  }

  /** Waits for the follower to have live text of this reply, so that there is something to take back. */
  async function strikeInReply(member, chat, opening, signal) {
    const fault = faultAt('reply', member, chat);
    if (!fault) return;
    fault.member = member;
    const isShown = () => repliesIn(chat.events).at(-1) === opening;
    const isLive = () => !signal.aborted && member.state === 'up' && chat.owner === member;
    while (isLive() && !isShown()) await Promise.race([chat.heard.opened, sleep(100)]);
    if (isLive()) await strike(fault, member, chat);
    else fault.member = undefined;
  }

  function checkToolResult(token, content) {
    const { name, isDenied } = plan.calls.get(token);
    if (['push', 'pay', 'ask', 'hook', 'nap'].includes(name) && UNKNOWN.test(content)) return void unknown.add(token);
    if (name === 'delegate') return expect(content).toContain(`"status":"completed","report":"${token} `);
    if (isDenied) return expect(content).toMatch(/^Not run: the call was denied/);
    expect(ran.has(token), `${token} has a result, and never ran`).toBe(true);
    if (name === 'nap') return expect(content).toMatch(/^Slept until/);
    expect(content).toBe(`${{ read: 'read', push: 'pushed', pay: 'paid' }[name] ?? 'answer to'} ${token}`);
  }

  /** No two replies have the same text, so what was shown of a lost one cannot pass for the one that was stored. */
  function reply({ prompt: token, round, messages, headers, body, signal }) {
    stirredAt = performance.now();
    const chat = chats.get(conversationOf(token));
    const account = accounts.get(chat.account);
    const usage = { ...USAGE, outputTokens: body.max_completion_tokens ?? body.max_tokens };
    account.served += tokensOf(usage);
    expect(account.served, `the model was called beyond the budget of ${chat.account}`).toBeLessThanOrEqual(
      account.budget,
    );
    const isRoot = depthOf(token) === 0;
    const prompts = messages.filter(({ role }) => role === 'user').map(({ content }) => content);
    expect(prompts, 'the prompts in a request').toEqual(
      isRoot ? chat.posts.slice(0, chat.posts.indexOf(token) + 1) : [token],
    );
    for (const { role, tool_call_id: id, content } of messages) if (role === 'tool') checkToolResult(id, content);

    const member = fleet.named(headers.authorization.split('-').at(-1));
    const text = [`${token} in request ${++requests} `, 'says \ud83d', '\udc26 and ', `ends round ${round}.`];
    const beforePiece = (index) =>
      isRoot && index === 1 && strikeInReply(member, chat, text[0], signal).catch(failure.open);
    return { text, toolCalls: plan.tasks.get(token)[round], usage, beforePiece, pieceMs: random.pick(0, 0, 15) };
  }

  async function onReport(member, { what, token, context, ambient, engineId, waitId }) {
    stirredAt = performance.now();
    const chat = chats.get(context?.conversation ?? /^lead:(\w+)/.exec(engineId)[1]);
    if (token) expect(context, `the context of ${token}`).toEqual(contextOf(postOf(token)));
    if (engineId) expect(engineId.split('/')[0]).toBe(`lead:${chat.id}`);
    if (ambient)
      expect(ambient, `the async context of a ${what} in ${chat.id}`).toMatch(`post ${context?.post ?? `${chat.id}-`}`);
    ambients.add(ambient ? "the poster's" : 'empty');

    if (what === 'wake') {
      chat.owner = member;
      for (const fault of faults.filter((each) => each.chat === chat && each.member !== member)) {
        fault.wasTakenOver ||= fault.member.state !== 'up';
        fault.takeover.open();
      }
    }
    const name = what === 'tool' && plan.calls.get(token).name;
    if (name) {
      expect(ran.has(token) && name !== 'read', `the unsafe call ${token} ran twice`).toBe(false);
      expect(name !== 'pay' || approved.has(token), `${token} ran without approval`).toBe(true);
      ran.set(token, member);
    }
    // A webhook that is called before its tool has returned. The tool's process may have been given up for lost by then.
    if (name === 'hook')
      await own.answer(waitId, `answer to ${token}`).catch((error) => expect(error.code).toBe('not_found'));
    const fault = faultAt(name === 'push' || name === 'pay' ? 'tool' : what === 'event' && 'event', member, chat);
    if (fault) await strike(fault, member, chat, token);
  }

  const contextOf = (post) => ({ conversation: conversationOf(post), post });

  /** Through a serving process, in the async context `as`, or through the runtime that has no agents. */
  async function attempt(as, action, args, onEvent?) {
    if (isOver) throw new Error('The storm is over.');
    const member = random.pick(undefined, ...fleet.up());
    if (action === 'post') posters.add(member ? 'a server' : 'the client');
    if (member) return member.call(action, args, as, onEvent);
    return own[action](...args, onEvent).catch(unlessUnserved);
  }

  async function act(as, action, ...args) {
    const value = await attempt(as, action, args);
    return value === LOST ? act(as, action, ...args) : value;
  }

  /** `seen` is the account's budget before the pause was read. A pause under a budget that has room is a lost wake-up. */
  async function raise(chat, seen) {
    const account = accounts.get(chat.account);
    const { spent, budget } = await runtime.account(chat.account);
    expect(tokensOf(spent), `${chat.account} is overspent`).toBeLessThanOrEqual(budget.tokens);
    if (account.budget !== seen) return;
    expect(seen - tokensOf(spent), `${chat.id} is paused, with this much left`).toBeLessThan(ROOM);
    account.budget += Math.floor(plan.requestsPerAccount * 0.3) * CALL;
    account.raising = act(`raise ${chat.id}`, 'setAccount', chat.account, { tokens: account.budget });
    await account.raising;
  }

  async function settle(chat, { id, kind, args: { token }, dueAt }) {
    expect(conversationOf(token)).toBe(chat.id);
    const as = `decide ${token}`;
    if (kind === 'sleep') return sleep(Math.max(1, dueAt - Date.now()));
    if (kind === 'answer') return act(as, 'answer', id, `answer to ${token}`);
    if (plan.calls.get(token).isDenied) return act(as, 'deny', id);
    approved.add(token);
    return act(as, 'approve', id);
  }

  async function see(chat, post) {
    const account = accounts.get(chat.account);
    const settled = new Set();
    for (;;) {
      const { budget, raising } = account;
      await raising;
      const result = await act(`read ${post}`, 'result', chat.id, post);
      if (result.status === 'completed') return chat.results.push(result);
      if (result.status === 'budget_exceeded') {
        chat.pauses++;
        await raise(chat, budget);
        continue;
      }
      expect(result, `${post}: ${result.reason}`).toMatchObject({ status: 'waiting' });
      for (const { id } of result.waits) expect(settled.has(id), 'an answered wait came back').toBe(false);
      // Now and then only one, so that a tree wakes in part.
      const waits = random.chance(0.3) ? [random.pick(...result.waits)] : result.waits;
      await Promise.all(waits.map((wait) => settle(chat, wait)));
      for (const { id, kind } of waits) if (kind !== 'sleep') settled.add(id);
    }
  }

  /** Some posts queue behind the one before, and some are sent twice. */
  async function converse(chat) {
    // A read behind the follower's first, which has then found its start before anything is posted.
    await runtime.account(chat.account);
    let seen = Promise.resolve();
    for (const post of chat.posts) {
      if (random.chance(0.5)) await seen;
      const options = { taskId: post, context: contextOf(post), accounts: [chat.account, 'all'] };
      const send = () => act(`post ${post}`, 'post', chat.id, post, options);
      await Promise.all([send(), random.chance(0.2) && send()]);
      seen = seen.then(() => see(chat, post));
      seen.catch(failure.open);
    }
    await seen;
  }

  /** The first connection is the client's. Each later one goes on from the last cursor, in any process. */
  async function follow(chat) {
    const { id, events, posts } = chat;
    const last = posts.at(-1);
    const hear = (event) => {
      events.push(event);
      chat.heard.open();
      chat.heard = latch();
    };
    while (events.length === 0 && !isOver) await own.follow(id, { most: 1 }, hear).catch(unlessUnserved);
    while (!(isComplete(events.at(-1)) && events.at(-1).taskId === last)) {
      const leg = { after: events.at(-1).cursor, most: 1 + random.below(random.pick(3, 30)), last };
      await attempt(`follow ${id}`, 'follow', [id, leg], hear);
    }
  }

  const server = await serve(
    (request) => {
      try {
        return reply(request);
      } catch (error) {
        failure.open(error);
        throw error;
      }
    },
    { record: false },
  );
  const model = { ...server.model, maxOutputTokens: USAGE.outputTokens };
  const fleet = startFleet({ ledger, model, random, onReport, onFailure: failure.open });

  async function run() {
    await fleet.ready;
    for (const name of accounts.keys()) await runtime.setAccount(name, { tokens: firstBudget });
    const arrivals = chats.values();
    const takeTurns = async () => {
      for (const chat of arrivals) await Promise.all([follow(chat), converse(chat)]);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, takeTurns));
    for (const { striking } of faults) await (await striking)?.over;
  }

  const watchdog = setInterval(async () => {
    if (performance.now() - stirredAt < STALL_MS) return;
    const open = [...chats.values()].filter(({ results, posts }) => results.length < posts.length);
    const where = open.map(({ id, events }) => `${id} after ${events.at(-1)?.type}`);
    failure.open(new Error(`The storm hangs. Unanswered: ${where.join(', ') || 'none, so a follower is behind'}.`));
  }, 1000);
  try {
    await Promise.race([run(), failure.opened.then((error) => Promise.reject(error))]);
  } finally {
    isOver = true;
    clearInterval(watchdog);
  }
  expect(server.rejected).toEqual([]);
  return { runtime, plan, faults, accounts, chats: [...chats.values()], unknown, posters, ambients };
}

async function checkConversation({ runtime, plan }, { id, posts, events, results }) {
  const messages = await runtime.conversation('lead', id).messages();
  const said = messages.filter(({ role }) => role !== 'tool');
  expect(
    said.map(({ content }) => content.replace(/ in request \d+ says 🐦 and/, '')),
    'each post is answered once and in order',
  ).toEqual(
    posts.flatMap((post) => [post, ...[...plan.tasks.get(post), []].map((_, n) => `${post} ends round ${n}.`)]),
  );
  const replies = said.filter(({ role }) => role === 'assistant');
  const answers = replies.filter(({ toolCalls }) => !toolCalls?.length).map(({ content }) => content);
  expect(results.map(({ text }) => text)).toEqual(answers);

  expect(repliesIn(events), "the follower's text").toEqual(replies.map(({ content }) => content));
  const turns = events.filter(({ type, result }) => type === 'task_started' || isComplete({ type, result }));
  expect(turns.map(({ taskId, result }) => result?.text ?? taskId)).toEqual(
    posts.flatMap((post, n) => [post, answers[n]]),
  );
  const calls = [...plan.calls.keys()].filter((token) => conversationOf(token) === id).sort();
  for (const type of ['tool_start', 'tool_end'])
    expect(
      ofType(events, type)
        .map(({ callId }) => callId)
        .sort(),
      type,
    ).toEqual(calls);
  expect(
    ofType(events, 'wait_ended')
      .map((event) => event.id)
      .sort(),
  ).toEqual(
    ofType(events, 'wait_started')
      .map(({ wait }) => wait.id)
      .sort(),
  );
}

async function checkAccounts({ runtime, accounts, chats }) {
  let total = 0;
  for (const [name, { budget, served }] of accounts) {
    const spent = tokensOf((await runtime.account(name)).spent);
    let used = 0;
    for (const { id } of chats.filter(({ account }) => account === name))
      used += tokensOf(await runtime.conversation('lead', id).usage());
    expect(spent, `${name} is charged what its conversations used`).toBe(used);
    expect(spent, `${name} is charged for all that the model served`).toBeGreaterThanOrEqual(served);
    expect(spent, `${name} is overspent`).toBeLessThanOrEqual(budget);
    total += spent;
  }
  expect(tokensOf((await runtime.account('all')).spent)).toBe(total);
}

/** Without these, a storm that missed all the work would pass. */
function checkItStruck({ faults, chats, unknown, posters, ambients }) {
  const missed = faults.filter(({ striking, blow, moment, untilTakenOver, wasTakenOver }) => {
    const needsTakeover = untilTakenOver || (blow === 'kill' && moment !== 'event');
    return !striking || (needsTakeover && !wasTakenOver);
  });
  expect(
    missed.map(({ blow, moment }) => `${blow} at ${moment}`),
    'faults that struck no work',
  ).toEqual([]);
  for (const { moment, token, chat } of faults.filter(({ blow }) => blow === 'kill')) {
    if (moment === 'tool') expect(unknown, 'the calls with an unknown outcome').toContain(token);
    if (moment === 'reply') expect(ofType(chat.events, 'text_reset'), 'text taken back').not.toEqual([]);
  }
  expect(chats.filter(({ pauses }) => pauses > 0).length, 'conversations that paused').toBeGreaterThan(0);
  const deep = chats.flatMap(({ events }) => ofType(events, 'wait_started')).map(({ wait }) => wait);
  expect(new Set(deep.filter(({ engineId }) => engineId.split('/').length === 3).map(({ kind }) => kind))).toEqual(
    new Set(['approval', 'answer', 'sleep']),
  );
  expect([...posters, ...ambients].sort()).toEqual(['a server', 'empty', 'the client', "the poster's"]);
}

onBothStores((newLedger) => {
  test.each(seeds)(
    'conversations come through the kills and freezes of seed %i',
    { timeout: 300_000 },
    async (seed) => {
      const aftermath = await storm(await newLedger(), seed);
      for (const chat of aftermath.chats) await checkConversation(aftermath, chat);
      await checkAccounts(aftermath);
      expect(await aftermath.runtime.waits()).toEqual([]);
      checkItStruck(aftermath);
    },
  );
});
