import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { screen } from '../../src/output/guard.js';
import { ReplyStream } from '../../src/output/reply-stream.js';
import { cut, textOf } from './support.js';

const WINDOW = 24;
const RUNS = { seed: 5, numRuns: 150 };
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const dropThoughts = (text) => text.replace(/\[T\].*?\[\/T\]/gs, '');
const banning = (pattern) => (text) => ({ safe: !pattern.test(text), label: 'banned' });

/** Streams the pieces through a window, giving it time to release all that it can after each. */
async function play(pieces, guardrails) {
  const seen = { events: [], screened: 0 };
  const counted = (text) => {
    seen.screened += text.length;
    return screen(text, guardrails, logger);
  };
  const stream = new ReplyStream({
    flushMs: 0,
    blocks: false,
    blockPrefix: 'b',
    guard: { screen: counted, window: WINDOW },
    emit: (event) => seen.events.push(event),
    onBlocked() {},
  });
  for (const piece of pieces) {
    stream.push(piece);
    await setImmediate();
  }
  const live = stream.shown;
  const ending = await stream.end();
  return { ...seen, live, ending };
}

const texts = (...parts) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 40, size: 'max' }).map((list) => list.join(''));
const replies = texts('[T]x[/T]', '[T]x x x x x x x x x[/T]', 'x', ' ', '\n', 'word ', '😀', 'secret', 'sec', 'ret');
const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 });

describe('a guardrail window', () => {
  test.each([
    ['removes', dropThoughts],
    ['removes and trims', (text) => dropThoughts(text).trim()],
    ['lengthens the inside of what it removes', (text) => dropThoughts(text).replaceAll('x', 'y'.repeat(50))],
    ['masks', (text) => text.replaceAll('secret', '******')],
    ['matches whole words', (text) => text.replace(/\bsecret\b/g, '[a long replacement for it]')],
    ['collapses spaces', (text) => text.replace(/\s+/g, ' ')],
    ['wraps the whole text', (text) => `<${dropThoughts(text)}>`],
  ])('never has to take text back from a sanitiser that %s', async (_title, sanitizeOutput) => {
    const property = fc.asyncProperty(replies, sizes, async (reply, sizes) => {
      const { events, ending } = await play(cut(`So ${reply}`, sizes), { sanitizeOutput });
      expect(events.filter((event) => event.type !== 'text_delta' || !event.text.isWellFormed())).toEqual([]);
      expect(textOf(events)).toBe(sanitizeOutput(`So ${reply}`));
      expect(ending).toEqual({ text: textOf(events) });
    });
    await fc.assert(property, RUNS);
  });

  test('shows no character of a banned phrase, even one that the sanitiser draws together', async () => {
    const guardrails = { sanitizeOutput: dropThoughts, checkGuardrail: banning(/BANNED/) };
    const phrases = fc.constantFrom('BANNED', 'BAN[T]x[/T]NED');
    const property = fc.asyncProperty(replies, phrases, replies, sizes, async (before, phrase, after, sizes) => {
      const { events, ending } = await play(cut(before + phrase + after, sizes), guardrails);
      expect(textOf(events)).not.toContain('B');
      expect(ending).toEqual({ blocked: 'banned' });
    });
    await fc.assert(property, RUNS);
  });

  test.each([
    ['half a word', { checkGuardrail: banning(/\bass\b/) }, 'first class, we assume'],
    ['a span yet to be removed', { sanitizeOutput: dropThoughts, checkGuardrail: banning(/bad/) }, '[T]bad idea[/T]'],
  ])('does not block for %s', async (_title, guardrails, risky) => {
    const padding = ' plain text'.repeat(8);
    const { ending } = await play([...(padding + risky + padding)], guardrails);
    expect(ending).toEqual({ text: dropThoughts(padding + risky + padding) });
  });

  test('holds a span of any length from a sanitiser that removes an unclosed one', async () => {
    const sanitizeOutput = (text) => text.replace(/\[T\].*?(\[\/T\]|$)/gs, '');
    const padding = 'plain text '.repeat(40);
    const { events, live } = await play(cut(`${padding}[T]${'§ '.repeat(200)}[/T]${padding}`, [2]), { sanitizeOutput });
    expect(JSON.stringify(events)).not.toMatch(/§|text_reset/);
    expect(live.length).toBeGreaterThan(padding.length);
  });

  test('stays exactly its size behind plain text', async () => {
    const { live } = await play([...'a'.repeat(100)], { sanitizeOutput: dropThoughts });
    expect(live).toHaveLength(100 - WINDOW);
  });

  test('keeps up behind a sanitiser that trims', async () => {
    const { live } = await play(Array(100).fill('ab '), { sanitizeOutput: (text) => text.trim() });
    expect(live.length).toBeGreaterThan(300 - 2 * WINDOW);
  });

  test.each([
    ['lets text through', dropThoughts],
    ['allows no cut', (text) => `<${text}>`],
  ])('screens twice the text for twice the reply, when the sanitiser %s', async (_title, sanitizeOutput) => {
    const short = await play(Array(2000).fill('word '), { sanitizeOutput });
    const long = await play(Array(4000).fill('word '), { sanitizeOutput });
    expect(long.screened / short.screened).toBeLessThan(2.5);
  });
});
