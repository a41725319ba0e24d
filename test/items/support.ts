import { join } from 'node:path';
import OpenAI from 'openai';
import { instrument } from 'rookery';
import { start, tempDir } from '../support/harness.js';

export const never = () => new Promise(() => {});

export function ledgerFile() {
  return join(tempDir(), 'ledger.db');
}

/** Runs `fn` as the one item of the run `job`, so that a second call is a rerun. */
export async function runOne(runtime, fn, options = {}) {
  const [result] = await runtime.map(['input'], (_input, item) => fn(item), { runId: 'job', ...options });
  return result;
}

/** Runs `fn` until it calls `interrupt`, which cancels it, and then again to its end. */
export async function interruptedOnce(fn, options = {}) {
  const { runtime } = await start();
  const controller = new AbortController();
  const interrupt = () => {
    controller.abort();
    return never();
  };
  const first = await runOne(runtime, (item) => fn(item, interrupt), { ...options, signal: controller.signal });
  const second = await runOne(runtime, (item) => fn(item, () => {}), options);
  return { runtime, first, second };
}

export function clientOf(server, options?) {
  return instrument(new OpenAI({ baseURL: server.url, apiKey: 'test' }), options);
}

export function asking(content) {
  return { model: 'gpt-4o', messages: [{ role: 'user', content }] };
}

export async function ask(client, content) {
  return (await client.chat.completions.create(asking(content))).choices[0].message.content;
}
