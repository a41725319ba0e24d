import { Parser } from 'commonmark';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { BlockParser } from '../../src/output/blocks.js';
import { blocksOf, cut } from './support.js';

function feed(pieces) {
  const events = [];
  const parser = new BlockParser('b', (event) => events.push(event));
  for (const piece of pieces) parser.push(piece);
  return { events, parser };
}

function parse(...pieces) {
  const { events, parser } = feed(pieces);
  parser.end();
  return blocksOf(events);
}

/** The reference parser's tree, flattened as docs/events.md describes. */
function reference(markdown) {
  const parser = new Parser();
  // Skipping this pass leaves each block's inline Markdown as it was written.
  parser.processInlines = () => {};
  return flatten(parser.parse(markdown), 0);
}

function flatten(parent, depth) {
  const blocks = [];
  for (let node = parent.firstChild, index = 0; node; node = node.next, index++) {
    const text = node._string_content?.trim();
    if (node.type === 'list') blocks.push(...flatten(node, depth));
    else if (node.type === 'block_quote') blocks.push(...flatten(node, depth + 1));
    else if (node.type === 'item') {
      const inside = flatten(node, depth + 1);
      const number = node.listType === 'ordered' ? parent.listStart + index : undefined;
      blocks.push(
        { kind: 'list_item', depth, number, text: isProse(node.firstChild) ? inside.shift().text : '' },
        ...inside,
      );
    } else if (isProse(node) && parent.type === 'block_quote') blocks.push({ kind: 'quote', depth: depth - 1, text });
    else if (node.type === 'paragraph') blocks.push({ kind: 'paragraph', depth, text });
    else if (node.type === 'heading') blocks.push({ kind: `h${node.level}`, depth, text });
    else if (node.type === 'thematic_break') blocks.push({ kind: 'rule', depth, text: '' });
    else
      blocks.push({
        kind: 'code',
        depth,
        language: node.info?.split(/\s/)[0] || undefined,
        text: node.literal.slice(0, -1),
      });
  }
  return blocks;
}

/** A paragraph, or an underlined heading, which is one until its last line. */
function isProse(node) {
  return node?.type === 'paragraph' || (node?.type === 'heading' && node.sourcepos[0][0] < node.sourcepos[1][0]);
}

const joined = (parts, maxLength) => fc.array(parts, { maxLength, size: 'max' }).map((list) => list.join(''));
const INDENTS = [' ', '  ', '   ', '    ', '\t'];
const MARKERS = ['> ', '>', '- ', '-', '* ', '+ ', '1. ', '1.', '2) ', '10. ', '-\t'];
const LEAVES = ['# ', '###', '####### ', ' #', '```', '````', '~~~', '`', '---', '***', '_ _ _', '=', 'js', '7'];
const WORDS = ['word', 'two words', '**bold**', 'é😀', ' ', '\t'];
const TABLE_PARTS = ['|', '| a | b |', '|---|:-:|', '|-', '\\|', '\\', ':', '\n|a|b|\n|-|-|\n'];

function documents(leaves) {
  const line = fc.tuple(
    joined(fc.constantFrom(...INDENTS, ...MARKERS), 3),
    joined(fc.constantFrom(...leaves), 2),
    fc.constantFrom('\n', '\n', '\n', '\n\n', '\r\n', '\r', ''),
  );
  // The reference reads a final lone carriage return as two line ends.
  return joined(
    line.map((parts) => parts.join('')),
    10,
  ).filter((text) => !text.endsWith('\r'));
}

const sizes = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });
const RUNS = { seed: 5, numRuns: 4000 };

describe('the blocks of a streamed text', () => {
  test('are those that the CommonMark reference parser finds, however the text is chunked', () => {
    const agrees = (text, sizes) => {
      expect(parse(...cut(text, sizes))).toEqual(reference(text));
    };
    fc.assert(fc.property(documents([...LEAVES, ...WORDS]), sizes, agrees), RUNS);
  });

  test('do not depend on the chunks when there are tables either', () => {
    const agrees = (text, sizes) => {
      expect(parse(...cut(text, sizes))).toEqual(parse(text));
    };
    fc.assert(fc.property(documents([...LEAVES, ...WORDS, ...TABLE_PARTS]), sizes, agrees), RUNS);
  });

  test.each([
    ['Hel', 'paragraph', 'Hel'],
    ['1984 was', 'paragraph', '1984 was'],
    ['## Ti', 'h2', 'Ti'],
    ['- it', 'list_item', 'it'],
    ['> qu', 'quote', 'qu'],
    ['```js\nlet a\nlet', 'code', 'let a\nlet'],
    ['| a | b |\n|-|-|\n| c | d', 'table', 'a\tb\nc\td'],
  ])('flow before the line %j has ended', (start, kind, text) => {
    const { events } = feed([...start]);
    expect(blocksOf([...events, { type: 'block_end', id: 'b.1' }])).toMatchObject([{ kind, text }]);
  });

  test('keep HTML and link definitions as the text of paragraphs', () => {
    expect(parse('<div>\n# Hi\n\n[a]: /url').map(({ kind, text }) => [kind, text])).toEqual([
      ['paragraph', '<div>'],
      ['h1', 'Hi'],
      ['paragraph', '[a]: /url'],
    ]);
  });

  test('nest 32 deep, and keep further markers as text', () => {
    expect(parse(`${'>'.repeat(34)} deep`)).toEqual([{ kind: 'quote', depth: 31, text: '>> deep' }]);
  });

  // At this length, quadratic work would run far past the test's timeout.
  test.each([
    ['', ' '],
    ['', '- '],
    ['', '`'],
    ['a', ' '],
    ['# a', ' #'],
    ['```', 'x'],
    ['- a', '\n'],
    ['|', 'a|'],
    ['|a|\n|-|\n', ' \\'],
  ])('come from %j and a very long run of %j', (start, unit) => {
    const text = `${start}${unit.repeat(300_000)}z`;
    const { events, parser } = feed(cut(text, [3]));
    parser.end();
    const last = blocksOf(events).at(-1);
    expect((last.language ?? last.text).at(-1)).toBe('z');
  });
});

describe('a table', () => {
  test('has a line for each row and a tab between cells, with its alignments apart', () => {
    expect(parse('| a | b | c | d |\n|---|:--|:-:|--:|\n| 1 | x \\| y | `\\n` | p\tq |\n')).toEqual([
      { kind: 'table', depth: 0, align: [null, 'left', 'center', 'right'], text: 'a\tb\tc\td\n1\tx | y\t`\\n`\tp q' },
    ]);
  });

  test('gives back any grid of cells, whatever the padding and the chunks', () => {
    const cell = joined(fc.constantFrom('a', 'b c', '|', '-', '😀', '*'), 3);
    const grids = fc
      .integer({ min: 1, max: 4 })
      .chain((n) => fc.array(fc.array(cell, { minLength: n, maxLength: n }), { minLength: 1 }));
    const property = fc.property(grids, fc.constantFrom('', ' ', ' \t'), sizes, (grid, pad, sizes) => {
      const [header, ...body] = grid;
      const rows = [header, header.map(() => '--'), ...body];
      const text = rows
        .map((row) => `|${row.map((cell) => pad + cell.replaceAll('|', '\\|') + pad).join('|')}|`)
        .join('\n');
      expect(parse(...cut(text, sizes))).toMatchObject([
        { kind: 'table', text: grid.map((row) => row.join('\t')).join('\n') },
      ]);
    });
    fc.assert(property, { ...RUNS, numRuns: 500 });
  });

  test.each([
    ['pads short rows and cuts long ones', '|a|b|\n-|-\nc\n|d|e|f|', ['table a\tb\nc\t\nd\te']],
    ['may follow a paragraph directly', 'Look:\n|a|\n|-|', ['paragraph Look:', 'table a']],
    ['ends at a blank line', '|a|\n|-|\n\nb', ['table a', 'paragraph b']],
    ['ends at another block', '|a|\n|-|\n> b', ['table a', 'quote b']],
    ['ends with its container', '- |a|\n  |-|\n|b|', ['list_item ', 'table a', 'paragraph |b|']],
    ['needs as many dashes as headers', '|a|b|\n|-|', ['paragraph |a|b|\n|-|']],
    ['needs a row of dashes', '|a|\n|b|', ['paragraph |a|\n|b|']],
    ['needs a pipe before its header', 'a|b\n-|-', ['paragraph a|b\n-|-']],
  ])('%s', (_title, text, expected) => {
    expect(parse(text).map((block) => `${block.kind} ${block.text}`)).toEqual(expected);
  });
});
