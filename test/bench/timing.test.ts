import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { latch, ofType, serve, setUp } from '../support/harness.js';

/** Only lower bounds are checked, and with room for a timer that fires early, so a slow machine changes nothing. */
const HOLD_MS = 60;
const AT_LEAST_MS = 50;

test('a model step records its wait in the limiter, its first token and its end', async () => {
  const queued = latch();
  const script = async () => {
    await queued.opened;
    return { text: ['a', 'b'], latencyMs: HOLD_MS };
  };
  const { runtime, engine, events } = await setUp(script, {}, { threads: 0, limits: { maxConcurrentRequests: 1 } });
  const children = await Promise.all([engine.spawnChild(), engine.spawnChild()]);
  const calls = Promise.all(children.map((child) => child.runResponse('Go')));
  const waits = async () => (await runtime.inspect('lead')).nodes.map(({ waitingFor }) => waitingFor);
  await expect.poll(waits, { timeout: 50_000, interval: 2 }).toContain('limiter');
  queued.open();
  await calls;

  const steps = (await runtime.inspect('lead')).steps.filter(({ kind }) => kind === 'model');
  expect(steps).toHaveLength(2);
  expect(Math.max(...steps.map(({ queuedMs }) => queuedMs))).toBeGreaterThanOrEqual(AT_LEAST_MS);
  for (const { nodeId, queuedMs, firstTokenMs, replyMs } of steps) {
    expect(firstTokenMs).toBeGreaterThanOrEqual(AT_LEAST_MS);
    expect(replyMs).toBeGreaterThanOrEqual(firstTokenMs);
    const event = ofType(events, 'usage').find(({ engineId }) => engineId === nodeId);
    expect(event).toMatchObject({ queuedMs, firstTokenMs, replyMs });
  }
});

test('the first token is timed before the reply ends, and a refused request has none', async () => {
  const heard = latch();
  const reply = { text: ['a', 'b'], beforePiece: (index) => index && heard.opened.then(() => sleep(HOLD_MS)) };
  const { runtime, engine } = await setUp([{ error: { status: 400 } }, reply], {}, { threads: 0 });
  engine.on('text_delta', heard.open);
  await engine.runResponse('One');
  await engine.runResponse('Two');

  const [refused, answered] = (await runtime.inspect('lead')).steps.filter(({ kind }) => kind === 'model');
  expect(refused.queuedMs).toBe(0);
  expect(refused).not.toHaveProperty('firstTokenMs');
  expect(answered.replyMs - answered.firstTokenMs).toBeGreaterThanOrEqual(AT_LEAST_MS);
});

test('a scripted server with slots answers that many at once, and frees the slot of a client that leaves', async () => {
  const release = latch();
  const seen = [];
  const server = await serve(
    async ({ prompt }) => {
      seen.push(prompt);
      await release.opened;
      return 'Done.';
    },
    { slots: 2 },
  );
  const clients = [];
  for (const content of ['a', 'b', 'c', 'd', 'e']) {
    const leaving = new AbortController();
    const body = JSON.stringify({ model: 'gpt-4o', messages: [{ role: 'user', content }] });
    const asking = fetch(`${server.url}/chat/completions`, { method: 'POST', body, signal: leaving.signal });
    clients.push({ leave: () => leaving.abort(), status: asking.then(({ status }) => status).catch(() => 'left') });
    await expect.poll(() => server.requests.length, { timeout: 50_000, interval: 2 }).toBe(clients.length);
  }
  expect(seen).toEqual(['a', 'b']);

  for (const index of [2, 0]) {
    const gone = new Promise((resolve) => server.requests[index].signal.addEventListener('abort', resolve));
    clients[index].leave();
    await gone;
  }
  await expect.poll(() => seen, { timeout: 50_000, interval: 2 }).toEqual(['a', 'b', 'd']);
  release.open();
  expect(await Promise.all(clients.map(({ status }) => status))).toEqual(['left', 200, 'left', 200, 200]);
});
