import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findJson } from '../../src/output/structured.js';

function extractJson(text) {
  const json = findJson(text);
  return json && JSON.parse(json);
}

describe('the JSON in a reply', () => {
  test('is found bare, in a fence or in prose, whatever its strings hold', () => {
    const wrappers = fc.constantFrom(['', ''], ['```json\n', '\n```'], ['It\'s 5" {or so}: ', ' See [1].']);
    const awkward = fc.array(fc.constantFrom('}', ']', '"', '\\', '\n```', '{"')).map((parts) => parts.join(''));
    const property = fc.property(fc.jsonValue(), awkward, wrappers, (value, note, [before, after]) => {
      const json = JSON.stringify({ value, note }, null, 2);
      expect(extractJson(before + json + after)).toEqual(JSON.parse(json));
    });
    fc.assert(property, { seed: 5, numRuns: 300 });
  });

  test.each([
    ['may be null', 'null', null],
    ['may be a number in a fence', 'Here:\r\n```\r\n42\r\n```', 42],
    ['is the last of two fences', '```json\n{"draft":true}\n```\nNo:\n```json\n{"a":1}\n```', { a: 1 }],
    ['may be in a fence of one line', '```json {"a":1}```', { a: 1 }],
    ['is missing from plain prose', 'I could not find it.', undefined],
    ['is never a part of a cut-off answer', '{"a": {"b": 1}, "c": ', undefined],
    ['is never a part of a broken answer', '{"a": {"b": 1}, oops}', undefined],
    ['is never a part of a JavaScript literal', '{ name: "a", child: {"name": "b"} }', undefined],
  ])('%s', (_title, text, value) => {
    expect(extractJson(text)).toEqual(value);
  });

  // At this length, quadratic work would run far past the test's timeout.
  test.each(['[', '{"', '[ ', '\n', ' ', '```'])('is missing from a very long run of %j', (unit) => {
    expect(extractJson(`x${unit.repeat(1_000_000)}`)).toBeUndefined();
  });
});
