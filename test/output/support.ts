import { expect } from 'vitest';

/** What a page would hold after these events. Fails unless each block starts, grows and ends before the next. */
export function blocksOf(events) {
  let blocks = [];
  let open = null;
  for (const { type, id, kind, depth, language, number, align, text } of events) {
    if (type === 'text_reset') [blocks, open] = [[], null];
    if (!type.startsWith('block_')) continue;
    if (open !== (type === 'block_start' ? null : id)) expect.fail(`${type} of ${id} came while ${open} was open`);
    open = type === 'block_end' ? null : id;
    if (type === 'block_start') blocks.push({ kind, depth, language, number, align, text: '' });
    if (type === 'block_delta') blocks.at(-1).text += text;
    if (type === 'block_end' && kind) blocks.at(-1).kind = kind;
  }
  expect(open).toBe(null);
  return blocks;
}

/** The text that a page would show after these events. */
export function textOf(events) {
  const since = events.slice(events.findLastIndex((event) => event.type === 'text_reset') + 1);
  return since.map((event) => (event.type === 'text_delta' ? event.text : '')).join('');
}

/** Cuts a text into pieces of these sizes, taken in turn. */
export function cut(text, sizes) {
  const pieces = [];
  for (let at = 0; at < text.length; at += pieces.at(-1).length) {
    pieces.push(text.slice(at, at + sizes[pieces.length % sizes.length]));
  }
  return pieces;
}
