import { Parser } from 'commonmark';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { writeFence } from '../../src/code/parse/fences.js';
import { parseReply } from '../../src/code/parse/reply.js';
import { blockCalls, presentAsCode } from '../../src/code/strategy.js';

const F = '```';
const SEEDED = { seed: 6, numRuns: 500 };

function found(text, { cut = false, toolCalls = [] } = {}) {
  return blockCalls({ text, toolCalls, cut }).map((call) => Object.values(JSON.parse(call.arguments)).join(': '));
}

describe('the forms of a block', () => {
  test.each([
    ['a fence', `${F}sh\npwd\n${F}`],
    ['tildes', '~~~bash\npwd\n~~~'],
    ['a tag in capitals, with CRLF', `${F}ZSH\r\npwd\r\n${F}\r\n`],
    ['an opener with attributes', `${F}shell title="x"\npwd\n${F}`],
    ['a fence in a list', `1. Look:\n   ${F}sh\n   pwd\n   ${F}`],
    ['a console transcript', `${F}console\n$ pwd\n/home\n${F}`],
    ['an opener glued to prose', `Checking.${F}sh\npwd\n${F}`],
    ['junk after the closer', `${F}sh\npwd\n${F} ok\nmore`],
    ['a closer glued to the code', `${F}sh\npwd${F}\nThat shows the folder.`],
    ['an unclosed last block', `${F}sh\npwd`],
    ['a flat JSON object', 'Run {"language":"sh","command":"pwd"} now'],
    ['JSON under contents', '{"contents":[{"language":"sh","text":"pwd"}]}'],
    ['JSON with input', '{\n  "language": "Bash",\n  "input": "pwd"\n}'],
    ['an XML function', '<function=execute_bash><parameter=command>pwd</parameter></function>'],
    ['an unclosed XML function', '<tool_call>\n<function=bash>\n<parameter=command>\npwd\n</parameter>'],
    ['a tagged call', '<tool_call:a1>shell\npwd\n</tool_call:a1>'],
    ['a tagged call with CDATA', '<tool_call:a1>shell\n<![CDATA[pwd]]>\n</tool_call:a1>'],
    ['a tagged call with a fence', `<tool_call:a1>shell\n${F}sh\npwd\n${F}\n</tool_call:a1>`],
    ['a salvaged tool call', '<tool_call><language>sh</language><code>pwd</code></tool_call>'],
    ['a salvaged JSON tool call', '<tool_call>{"name":"bash","arguments":{"command":"pwd"}}</tool_call>'],
    ['a salvaged pre element', '<pre><code>sh\npwd</code></pre>'],
    ['a block after reasoning', `<think>${F}sh\nls\n${F}</think>${F}sh\npwd\n${F}`],
    ['a block after reasoning that the template opened', `${F}sh\nls\n${F}\n</think>\n${F}sh\npwd\n${F}`],
    ['a block after talk of tags', `Mind \`<think>\`, {"odd and ${F}x${F}.\n${F}sh\npwd\n${F}`],
    ['a fence beside what could be salvaged', `<python>print(2)</python>\n${F}sh\npwd\n${F}`],
  ])('%s runs', (_, text) => {
    expect(found(text)).toEqual(['bash: pwd']);
  });

  test.each([
    ['an untagged block', `${F}\npwd\n${F}`],
    ['a source block', `${F}js\nconsole.log(1)\n${F}`],
    ['an empty block', `${F}sh\n\n${F}`],
    ['a block inside an untagged one', `\`${F}\n${F}sh\npwd\n${F}\n\`${F}`],
    ['a quoted block', `> ${F}sh\n> pwd\n> ${F}`],
    ['a block in reasoning', `<thinking>\n${F}sh\npwd\n${F}\n</thinking>`],
    ['a block in reasoning that never closes', `<think>\n${F}sh\npwd\n${F}`],
    ['salvage in reasoning', '<think><python>print(2)</python></think>'],
    ['JSON that names no language', '{"command":"pwd"}'],
    ['JSON in a json fence', `${F}json\n{"language":"sh","code":"pwd"}\n${F}`],
    [
      "a file editor's verb",
      '<function=editor><parameter=command>view</parameter><parameter=path>a</parameter></function>',
    ],
  ])('%s does not run', (_, text) => {
    expect(found(text)).toEqual([]);
  });

  test.each([
    `${F}sh\nrm -rf a`,
    '<function=bash><parameter=command>rm -rf a',
    '<tool_call:a>sh\nrm -rf a',
    '<bash>rm -rf a',
  ])('a block that the output limit cut does not run, but those before it do: %j', (text) => {
    expect(found(`${F}sh\npwd\n${F}\n${text}`, { cut: true })).toEqual(['bash: pwd']);
    expect(found(text, { cut: true })).toEqual([]);
  });

  test('a closer may be fused with the next opener', () => {
    expect(found(`${F}sh\npwd\n${F}${F}python\nprint(2)\n${F}`)).toEqual(['bash: pwd', 'python: print(2)']);
  });

  test('salvage reads a language element, and HTML entities', () => {
    expect(found('<python>print(2)</python><pre><code class="language-sh">a &amp;&amp; b</code></pre>')).toEqual([
      'python: print(2)',
      'bash: a && b',
    ]);
  });

  test.each([
    ['anything', '{"cmd":["bash","-lc","pwd"]}', 'bash: pwd'],
    ['anything', '{"code":"print(2)"}', 'python: print(2)'],
    ['run_shell', '{"code":"pwd"}', 'bash: pwd'],
    ['execute', '{"language":"node","code":"1"}', 'node: 1'],
    ['exec', `{"cmd":["echo","it's $HOME"]}`, "bash: echo 'it'\\''s $HOME'"],
    ['read_file', '{"path":"a"}', 'text: read_file({"path":"a"})'],
  ])('the native call %s(%s) becomes a block', (name, args, expected) => {
    expect(found('', { toolCalls: [{ id: 'a', name, arguments: args }] })).toEqual([expected]);
  });

  test('a native call that repeats a written block, or was cut, does not run', () => {
    const toolCalls = ['{"command":"pwd"}', '{"command":"rm'].map((args) => ({
      id: '',
      name: 'bash',
      arguments: args,
    }));
    expect(found(`${F}sh\npwd\n${F}`, { toolCalls, cut: true })).toEqual(['bash: pwd']);
  });

  test('no more than 32 blocks of a reply run', () => {
    expect(found(`${F}sh\npwd\n${F}\n`.repeat(5000))).toHaveLength(32);
  });
});

describe('properties of the parser', () => {
  const pieces = (parts) => fc.array(fc.constantFrom(...parts), { maxLength: 30 }).map((list) => list.join(''));
  const anyText = pieces([
    ...[
      F,
      '`',
      '~~~',
      '\n',
      '\n',
      ' ',
      'sh',
      'pwd',
      '{"',
      '"}',
      '\\',
      '<think>',
      '</think>',
      '<function=bash>',
      '</function>',
    ],
    ...[
      '<parameter=command>',
      '<tool_call:a>',
      '</tool_call:a>',
      '<python>',
      '</python>',
      '<![CDATA[',
      '"language":"sh"',
      '😀',
    ],
  ]);

  test('any code comes back whole from the fence that is written for it', () => {
    fc.assert(
      fc.property(anyText, (code) => {
        expect(parseReply(`Before.\n${writeFence({ tag: 'sh', code })}\nAfter.`, false)).toEqual([{ tag: 'sh', code }]);
      }),
      SEEDED,
    );
  });

  test('blocks of mixed forms come in document order, with either line ending', () => {
    const forms = [
      (code) => `${F}sh\n${code}\n${F}`,
      (code) => `Next.~~~~Bash\n${code}\n~~~~ ok`,
      (code) => JSON.stringify({ contents: [{ language: 'sh', code }] }),
      (code) => `<function=execute_bash><parameter=command>${code}</parameter></function>`,
      (code) => `<tool_call:a1>shell\n${code}\n</tool_call:a1>`,
    ];
    const code = pieces(['a', ' ', '\n', '"', '{', '}', '<', '\\', '`b`']).map((middle) => `x${middle}y`);
    fc.assert(
      fc.property(
        fc.array(fc.tuple(fc.constantFrom(...forms), code)),
        fc.constantFrom('\n', '\r\n'),
        (blocks, lineEnd) => {
          const text = blocks.map(([form, body]) => form(body)).join('\nAnd then:\n');
          expect(found(text.replaceAll('\n', lineEnd))).toEqual(blocks.map(([, body]) => `bash: ${body}`));
        },
      ),
      SEEDED,
    );
  });

  test('well-formed Markdown is read as CommonMark reads it', () => {
    const fence = fc
      .tuple(
        fc.constantFrom('````', '~~~~', '`````'),
        fc.constantFrom('', 'sh', 'ts'),
        pieces(['a', ' b', '\n', `\n${F}\n`, '\n~~~\n']),
      )
      .map(([marks, tag, body]) => `${marks}${tag}\n${body}\n${marks}`);
    fc.assert(
      fc.property(fc.array(fc.oneof(fence, fc.constantFrom('Some `prose`.', '# Title', ''))), (parts) => {
        const text = parts.join('\n');
        const expected = [];
        for (let node = new Parser().parse(text).firstChild; node; node = node.next) {
          if (node.type === 'code_block') expected.push({ tag: node.info, code: node.literal.slice(0, -1) });
        }
        expect(parseReply(text, false)).toEqual(expected);
      }),
      SEEDED,
    );
  });

  test('wherever the output limit cuts a reply, only whole blocks run', () => {
    const text = `${F}sh\nrm -rf a/b\n${F}\n{"language":"sh","code":"rm -rf c/d"}\n<tool_call:a>sh\nrm -rf e/f\n</tool_call:a>`;
    const whole = found(text);
    expect(whole).toHaveLength(3);
    for (let length = 0; length <= text.length; length++) {
      const blocks = found(text.slice(0, length), { cut: true });
      expect(blocks).toEqual(whole.slice(0, blocks.length));
    }
  });

  test('a stored reply is shown to the model exactly as it was written, whatever it holds', () => {
    fc.assert(
      fc.property(anyText, fc.boolean(), (content, cut) => {
        const toolCalls = blockCalls({ text: content, toolCalls: [], cut });
        expect(presentAsCode([{ role: 'assistant', content, toolCalls }])).toEqual([{ role: 'assistant', content }]);
      }),
      { ...SEEDED, numRuns: 5000 },
    );
  });

  // Quadratic work on 10 MB takes hours, so the test's own timeout tells the two apart.
  test.each([
    ...['`', '~', `${F} `, `${F}a\n`, `a${F}b`, '<think>', '</think>', '<function=a>', '<function=', '<tool_call:a>'],
    ...['<tool_call>', '<python>', '<pre><code>', '<parameter=', '{"', '{"a":', '{', ' ', '\n'],
  ])('10 MB of %j is read in linear time', (unit) => {
    const junk = unit.repeat(10_000_000 / unit.length);
    expect(found(junk)).toEqual([]);
  });

  test.each(['`', '<parameter=', '<![CDATA[', '<code>', ' ', '\n'])(
    '10 MB of %j inside each form is read in linear time',
    (unit) => {
      const junk = unit.repeat(10_000_000 / unit.length);
      for (const [open, close] of [
        ['<function=a>', '</function>'],
        ['<tool_call:a>', '</tool_call:a>'],
        ['<tool_call>', '</tool_call>'],
        [`  ${F}text\nx`, `x\n${F}`],
      ]) {
        expect(found(open + junk + close)).toEqual([]);
      }
    },
  );
});

test('the same stored messages are presented as the same objects, ordinary tool calls among them', () => {
  const history = [
    { role: 'user', content: 'Hello' },
    { role: 'assistant', content: 'Looking.', toolCalls: [{ id: 'a', name: 'lookup', arguments: '{"id":1}' }] },
    { role: 'tool', callId: 'a', name: 'lookup', content: 'open' },
  ];
  const shown = presentAsCode(history);
  expect(shown).toEqual([
    history[0],
    { role: 'assistant', content: `Looking.\n\n${F}text\nlookup({"id":1})\n${F}` },
    { role: 'user', content: 'Result 1 (lookup):\nopen' },
  ]);
  for (const [index, message] of presentAsCode([...history]).entries()) expect(message).toBe(shown[index]);
});
