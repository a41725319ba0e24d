// A ledger with something on every screen.
import { sleep, tool, waitFor } from 'rookery';
import { z } from 'zod';

const DAY_MS = 86_400_000;

export const calls = (name, args = {}, text = undefined) => ({ text, toolCalls: [{ name, args }] });

const tools = [
  tool({
    name: 'refund',
    description: 'Refund an order',
    parameters: z.object({ order: z.number(), usd: z.number().max(500) }),
    needsApproval: true,
    execute: (args) => ({ refunded: args.usd }),
  }),
  tool({
    name: 'ask_staff',
    description: 'Ask a member of staff',
    parameters: z.object({ question: z.string() }),
    execute: ({ question }) => waitFor({ data: { question }, schema: z.number(), timeoutMs: DAY_MS }),
  }),
  tool({
    name: 'confirm',
    description: 'Confirm',
    execute: () => waitFor({ data: { question: 'Close the ticket?' }, schema: z.boolean() }),
  }),
  tool({ name: 'later', description: 'Go on tomorrow', execute: () => sleep({ ms: DAY_MS + 90_000 }) }),
];

export const SYSTEM_PROMPT = 'You answer for Acme. Be brief, and never promise a date.';

export const supportAgent = (model) => ({ model, systemPrompt: SYSTEM_PROMPT, tools });

const OPENINGS = {
  Refund: calls('refund', { order: 17, usd: 120 }, 'The parcel was lost, so I will refund it.'),
  Discount: calls('ask_staff', { question: 'What discount may I offer, in per cent?' }),
  Close: calls('confirm'),
  Remind: calls('later'),
  Break: { error: { status: 400, message: 'The request was refused by the gateway.' } },
  Cut: { text: 'It was the best of', finishReason: 'length' },
};

/** The first word of a prompt says what the model does. It then repeats what its tool gave. */
export function supportScript({ last }) {
  if (last.role === 'tool') return `Heard ${last.content}`;
  return OPENINGS[last.content.split(' ')[0]] ?? 'Your order left our store on Monday.';
}

/** Posts each prompt in turn, as the tasks `m1`, `m2` and so on, and waits until it has ended or begun to wait. */
export async function talk(runtime, id, prompts, options = {}) {
  const chat = runtime.conversation('support', id);
  for (const [index, prompt] of prompts.entries()) {
    await chat.post(prompt, { taskId: `m${index + 1}`, ...options });
    await chat.result();
  }
  return chat;
}

export const LONG_URL = `https://shop.example/catalogue/${'autumn/'.repeat(12)}item?id=17&ref=feed`;
export const LONG_REASON = `The page could not be read.\n${'The server sent a redirect to itself. '.repeat(40)}Gave up.`;

/** A batch with one item that is good, one that failed and one that is degraded. */
export function crawl(runtime) {
  const read = async (key) => {
    if (key === LONG_URL) throw new Error(LONG_REASON);
    return key === 'blank' ? '' : 'A page';
  };
  const work = async (key, item) => {
    await item.step('resolve', () => 'found');
    return `Read ${await item.step('read', () => read(key))}`;
  };
  return runtime.map(['good', LONG_URL, 'blank'], work, { runId: 'crawl', key: (key) => key });
}

/** For a runtime that serves `supportAgent`. */
export async function fill(runtime) {
  const accounts = ['tenant:acme'];
  await runtime.setAccount('tenant:acme', { usd: 50, per: 'month' });
  await Promise.all([
    talk(runtime, 'ann', ['Where is order 17?', 'Break it to me gently', 'Refund it, please'], { accounts }),
    talk(runtime, 'bo', ['Discount for ten licences?'], { accounts: ['tenant:globex'] }),
    talk(runtime, 'cy', ['Remind me tomorrow']),
    talk(runtime, 'di', ['Close my ticket']),
    crawl(runtime),
  ]);
  const digest = { cron: '0 9 1 1 *', timeZone: 'Europe/Paris', prompt: 'What is new?' };
  await runtime.conversation('support', 'ann').schedule('digest', digest);
}
