import fc from 'fast-check';
import stringWidth from 'string-width';
import { expect, test } from 'vitest';
import { drawTree } from '../../src/cli/progress/draw.js';
import { Tree } from '../../src/cli/progress/tree.js';
import { ACTIVE, UNRULY } from './support.js';

const paint = (_colour, text) => text;

function treeOf(events) {
  const tree = new Tree([]);
  for (const event of events) tree.hear({ at: 0, ...event });
  return tree;
}

test('the tree fits any terminal, whatever its shape and its text', () => {
  const piece = fc.constantFrom('a', ' ', '\n', '\t', '日本語', '👩‍👩‍👧', 'e\u0301', 'x'.repeat(90), UNRULY);
  const text = fc.string({ unit: piece, minLength: 1, maxLength: 5 });
  const body = fc.oneof(
    fc.record({ type: fc.constant('tool_start'), callId: fc.constantFrom('1', '2'), name: text, args: text }),
    fc.record({ type: fc.constant('thinking_done'), callId: fc.constant('1'), durationMs: fc.nat(), reason: text }),
    fc.constant({ type: 'engine_restarted' }),
    fc
      .nat()
      .map((n) => ({ type: 'usage', usage: { inputTokens: n, outputTokens: n, costUsd: n / 1e4, estimated: true } })),
    text.map((reason) => ({ type: 'turn_complete', result: { status: 'guardrail_blocked', reason } })),
  );
  const engine = fc.tuple(fc.array(text, { maxLength: 8 }), fc.array(body, { maxLength: 4 }));
  const [width, height] = [fc.integer({ min: 8, max: 160 }), fc.integer({ min: 1, max: 30 })];

  const fits = fc.property(fc.array(engine, { maxLength: 8 }), width, height, (engines, width, height) => {
    const events = engines.flatMap(([path, bodies]) =>
      bodies.map((event) => ({ ...event, engineId: ['run', ...path].join('/') })),
    );
    const lines = drawTree(treeOf(events), { width, height, now: 5_000, paint });
    expect(lines.length).toBeLessThanOrEqual(height);
    for (const line of lines) {
      expect(stringWidth(line), line).toBeLessThanOrEqual(width);
      expect(line).not.toMatch(ACTIVE);
      expect(line).not.toMatch(/[\n\t]/);
    }
  });
  fc.assert(fits, { seed: 1, numRuns: 200 });
});

test('of more engines than rows, those that need a person are shown and the rest are counted', () => {
  const ended = (engineId, status) => ({ engineId, type: 'turn_complete', result: { status } });
  const tree = treeOf([
    ...Array.from({ length: 1_000 }, (_, n) => ended(`run/w${n}`, n === 700 ? 'failed' : 'completed')),
    { engineId: 'run/busy', type: 'state_changed', to: 'reasoning' },
    { engineId: 'run/w900/deep', type: 'wait_started', wait: { id: 'ap', kind: 'approval' } },
  ]);
  expect(drawTree(tree, { width: 29, height: 6, now: 0, paint })).toEqual([
    '– run',
    '├─ ✗ w700',
    '├─ ✓ w900',
    '│  └─ ? deep',
    '└─ ⠋ busy',
    '… 998 more: 998 completed',
  ]);
});
