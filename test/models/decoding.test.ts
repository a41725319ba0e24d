// Properties of the stream readers. They are called directly, since a socket would choose its own splits.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isRetryable } from '../../src/models/errors.js';
import { PROTOCOLS } from '../../src/models/protocols.js';
import { replyReader } from '../../src/models/reader.js';
import { APIS, DONE, EVENTS } from './streams.js';

const SEEDED = { seed: 1859, numRuns: 300 };

const unit = fc.constantFrom(...'ab é🐦"\\{}:\n\r\u2028<', 'data: ', '[DONE]', '{}', '</think>');
const words = fc.string({ unit, maxLength: 8 });
const args = fc.dictionary(fc.constantFrom('a', 'b'), fc.oneof(words, fc.integer(), fc.constant({})));
const replies = fc.record({
  reasoning: words,
  text: words,
  calls: fc
    .array(args, { maxLength: 3 })
    .map((list) => list.map((each, n) => ({ id: `call_${n}`, name: 'echo', arguments: JSON.stringify(each) }))),
});
const sizes = (max) => fc.array(fc.integer({ min: 1, max }), { minLength: 1, maxLength: 6 });

/** Cuts text or bytes into pieces of these sizes, in turn. */
const cutter = (lengths) => (all) => {
  const pieces = [];
  for (let at = 0; at < all.length; at += pieces.at(-1).length)
    pieces.push(all.slice(at, at + lengths[pieces.length % lengths.length]));
  return pieces;
};

/** The message in these bytes, and what a listener heard of it. */
function decode(api, pieces, dropped = false) {
  const heard = { text: '', reasoning: '' };
  const hear = (part) => (piece) => {
    heard[part] += piece;
  };
  const listener = { text: hear('text'), reasoning: hear('reasoning'), progress() {}, alive() {}, metered() {} };
  const model = { api, name: 'm', baseURL: 'http://127.0.0.1/v1' };
  const reader = replyReader(model, PROTOCOLS[api], listener, new AbortController().signal);
  const utf8 = new TextDecoder();
  pieces.some((piece) => reader.read(utf8.decode(piece, { stream: true })));
  const { text, reasoning, toolCalls } = reader.end(dropped);
  expect(heard).toEqual({ text, reasoning });
  return { text, reasoning, calls: toolCalls };
}

function expectWholeOrRetried(read, reply) {
  let message: unknown;
  try {
    message = read();
  } catch (error) {
    if (isRetryable(error.code)) return;
    throw error;
  }
  expect(message).toEqual(reply);
}

/** Each breaks one event, at a place that `n` picks. */
const DAMAGE = {
  'loses the end of its JSON': (event, n) => `${event.slice(0, within(event, n))}\n\n`,
  'loses the start of its JSON': (event, n) =>
    `${event.slice(0, event.indexOf('{'))}${event.slice(within(event, n)).trimEnd()}\n\n`,
  'is cut, and the next runs on': (event, n) => event.slice(0, within(event, n)),
  'has a line break inside': (event, n) => `${event.slice(0, within(event, n))}\n${event.slice(within(event, n))}`,
  'loses its blank line': (event) => event.slice(0, -1),
  'loses both line breaks': (event) => event.slice(0, -2),
  'loses its first line break': (event) => event.replace('\n', ''),
  'loses a part of its field name': (event, n) => event.replace('data: ', ['', ': ', 'dat: ', 'data '][n % 4]),
  'runs on from a comment': (event) => event.replace('data: ', ': pingdata: '),
};
const within = (event, n) => event.indexOf('{') + 1 + (n % (event.lastIndexOf('}') - event.indexOf('{')));

describe.each(APIS)('on the %s API', (api) => {
  test('a reply decodes to the same message however its events and bytes are split', () => {
    const lineEnds = fc.constantFrom('\n', '\r\n', '\r');
    const property = fc.property(replies, sizes(9), sizes(90), lineEnds, (reply, deltas, bytes, lineEnd) => {
      const stream = EVENTS[api](reply, cutter(deltas)).join('').replaceAll('\n', lineEnd);
      expect(decode(api, cutter(bytes)(Buffer.from(stream)))).toEqual(reply);
    });
    fc.assert(property, SEEDED);
  });

  test('think tags are found wherever they are split', () => {
    const thoughts = fc.string({ unit: fc.constantFrom('a', ' ', '<', '</', '</think', '<think>') });
    const property = fc.property(thoughts, words, sizes(9), (reasoning, text, deltas) => {
      const stream = EVENTS[api]({ text: ` <think>${reasoning}</think>\n${text}` }, cutter(deltas)).join('');
      expect(decode(api, [Buffer.from(stream)])).toEqual({ reasoning, text: text.trimStart(), calls: [] });
    });
    fc.assert(property, SEEDED);
  });

  test('a stream that is cut at any byte gives the whole reply or a retry', () => {
    const property = fc.property(replies, fc.boolean(), (reply, dropped) => {
      const bytes = Buffer.from(EVENTS[api](reply, cutter([12])).join(''));
      for (let end = 0; end < bytes.length; end++)
        expectWholeOrRetried(() => decode(api, [bytes.subarray(0, end)], dropped), reply);
    });
    fc.assert(property, { ...SEEDED, numRuns: 5 });
  });

  test('a [DONE] that a gateway adds after a cut does not make half a call whole', () => {
    const property = fc.property(replies, fc.nat(), (reply, which) => {
      const events = EVENTS[api](reply, cutter([3]));
      const stream = events.slice(0, which % events.length).join('') + DONE;
      let read = [];
      try {
        read = decode(api, [Buffer.from(stream)]).calls;
      } catch (error) {
        expect(error.code).toBe('stream_cut');
      }
      expect(read).toEqual(reply.calls.slice(0, read.length));
    });
    fc.assert(property, SEEDED);
  });

  test.each(Object.keys(DAMAGE))('a stream in which an event %s gives the whole reply or a retry', (damage) => {
    const property = fc.property(replies, fc.nat(), fc.nat(), sizes(400), (reply, which, where, bytes) => {
      const events = EVENTS[api](reply, cutter([7]));
      const at = which % events.filter((event) => event.includes('{')).length;
      const stream = events.with(at, DAMAGE[damage](events[at], where)).join('');
      expectWholeOrRetried(() => decode(api, cutter(bytes)(Buffer.from(stream))), reply);
    });
    fc.assert(property, { ...SEEDED, numRuns: 150 });
  });
});
