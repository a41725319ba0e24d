// Replays recorded provider streams over loopback HTTP, whole and split at arbitrary bytes, and through the AI SDK's providers.
// Usage: node --import tsx scripts/check-recordings.ts <folder>
// The folder has chat/, responses/ and anthropic/. In each, NAME.jsonl holds one event's data a line, and
// NAME.expected.json the text, reasoning, toolCalls, finishReason and usage, or the error.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { LanguageModel, Model, Reply } from '../src/core/model.js';
import { parseJson } from '../src/core/text.js';
import { collectSdkReply } from '../src/models/ai-sdk/decode.js';
import { sendToSdk } from '../src/models/ai-sdk/send.js';
import { ModelError } from '../src/models/errors.js';
import { requestReply } from '../src/models/request.js';
import { startScriptedServer } from '../src/testing/server.js';

type Api = Model['api'];

/** The largest piece in each way of splitting. */
const SPLITS = [Infinity, 1000, 100, 10];

const ERROR_CODES: Record<string, string> = {
  insufficient_quota: 'credit_exhausted',
  tool_use_failed: 'reply_malformed',
  no_finish: 'stream_cut',
};

const NO_FINISH = { error: { code: 'no_finish', message: 'Response stream ended without a finish reason.' } };

const SDK_MODELS: Partial<Record<Api, (server: { baseURL: string; apiKey: string }) => LanguageModel>> = {
  chat: (server) => createOpenAICompatible({ ...server, name: 'recorded' })('recorded'),
  anthropic: ({ baseURL, apiKey }) => createAnthropic({ baseURL, apiKey })('claude-sonnet-4-5'),
};

/** Where the provider package itself reads a recording otherwise. */
const SDK_DIFFERENCES: Record<string, object> = {
  'groq-usage-in-x-groq': { usage: null },
  'openai-refusal': { finishReason: 'content-filter' },
  'openrouter-kimi-repeated-id-no-finish': NO_FINISH,
  'snowflake-no-finish-reason': NO_FINISH,
};

function frame(api: Api, lines: string[]): Buffer {
  const named = (line: string) => (api === 'chat' ? '' : `event: ${JSON.parse(line).type}\n`);
  const events = lines.map((line) => `${named(line)}data: ${line}\n\n`);
  return Buffer.from(events.join('') + (api === 'chat' ? 'data: [DONE]\n\n' : ''));
}

/** The same cuts on every run: a Lehmer generator, seeded with the length. */
function split(bytes: Buffer, largest: number): Buffer[] {
  if (largest >= bytes.length) return [bytes];
  const pieces = [];
  for (let at = 0, state = bytes.length; at < bytes.length; ) {
    state = (state * 48_271) % 2_147_483_647;
    const end = at + 1 + (state % largest);
    pieces.push(bytes.subarray(at, end));
    at = end;
  }
  return pieces;
}

async function replay(api: Api, raw: Buffer[], throughSdk: boolean): Promise<Reply> {
  const server = await startScriptedServer([{ raw, beforePiece: () => setImmediate() }]);
  const heard = { text: '', reasoning: '' };
  const listener = {
    text: (piece: string) => (heard.text += piece),
    reasoning: (piece: string) => (heard.reasoning += piece),
    progress() {},
    alive() {},
    metered() {},
    restart() {},
  };
  try {
    const request = { messages: [{ role: 'user' as const, content: 'Go.' }], tools: [], streaming: true };
    const signal = AbortSignal.timeout(60_000);
    const languageModel = throughSdk && SDK_MODELS[api]?.(server.model);
    const reply = await (languageModel
      ? collectSdkReply(
          sendToSdk({ languageModel, name: 'recorded' }, request, () => ({}), signal),
          listener,
          'recorded',
        )
      : requestReply({ ...server.model, api }, request, listener, signal));
    assert.deepEqual(heard, { text: reply.text, reasoning: reply.reasoning });
    return reply;
  } finally {
    await server.close();
  }
}

/** A reply in the form of the expected files. */
function describe({ text, reasoning, toolCalls, stopReason, usage }: Reply) {
  const calls = toolCalls.map(({ id, name, arguments: raw }) => {
    const parsed = parseJson(raw || (stopReason === 'length' ? '' : '{}'));
    return parsed === undefined ? { id, name, arguments: null, rawArguments: raw } : { id, name, arguments: parsed };
  });
  const { inputTokens, outputTokens, cachedInputTokens } = usage ?? {};
  const tokens = { inputTokens, outputTokens, cachedInputTokens };
  return { text, reasoning, toolCalls: calls, finishReason: stopReason, usage: usage ? tokens : null };
}

/** The expected files give output tokens as reported. Billed are those too that only the total counts. */
function unreportedReasoning(lines: string[]): number {
  const usage = lines.map((line) => JSON.parse(line).usage).findLast(Boolean);
  const reasoning = usage?.completion_tokens_details?.reasoning_tokens;
  return reasoning && usage.prompt_tokens + usage.completion_tokens + reasoning === usage.total_tokens ? reasoning : 0;
}

async function check(api: Api, stem: string, largest: number, throughSdk = false): Promise<void> {
  const lines = readFileSync(`${stem}.jsonl`, 'utf8').split('\n').filter(Boolean);
  const recorded = JSON.parse(readFileSync(`${stem}.expected.json`, 'utf8'));
  const { error, refusal = '', ...expected } = { ...recorded, ...(throughSdk && SDK_DIFFERENCES[basename(stem)]) };
  const replying = replay(api, split(frame(api, lines), largest), throughSdk);
  if (error) {
    return assert.rejects(replying, (thrown) => {
      assert.ok(thrown instanceof ModelError);
      assert.equal((thrown.cause as Error).message, error.message);
      assert.equal(thrown.code, ERROR_CODES[error.code] ?? 'bad_request');
      return true;
    });
  }
  const reply = await replying;
  if (expected.usage) expected.usage.outputTokens += unreportedReasoning(lines);
  assert.deepEqual(describe(reply), { ...expected, text: expected.text + refusal });
  assert.equal(reply.refused, (refusal !== '' && !throughSdk) || expected.finishReason === 'refusal');
}

const root = process.argv[2] ?? '.';
const tally = { passed: 0, failed: 0 };
for (const api of ['chat', 'responses', 'anthropic'] as const) {
  const folder = join(root, api);
  const files = existsSync(folder) ? readdirSync(folder).filter((file) => file.endsWith('.jsonl')) : [];
  if (files.length === 0) {
    console.error(`There are no recordings in ${folder}.`);
    process.exitCode = 1;
  }
  for (const file of files) {
    try {
      const stem = join(folder, file.replace(/\.jsonl$/, ''));
      for (const largest of SPLITS) await check(api, stem, largest);
      if (SDK_MODELS[api]) await check(api, stem, 100, true);
      tally.passed++;
    } catch (error) {
      console.error(`${api}/${file}:`, error);
      tally.failed++;
      process.exitCode = 1;
    }
  }
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
