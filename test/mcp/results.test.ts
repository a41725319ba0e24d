import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { canned, command, connect, reference } from './support.js';

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYGAAAAAEAAH2FzhVAAAAAElFTkSuQmCC';
const text = (words) => ({ type: 'text', text: words });
const base64 = (words) => Buffer.from(words).toString('base64');
const blob = (mimeType, data) => ({ type: 'resource', resource: { uri: 'file:///a', mimeType, blob: data } });

/** The images and files in the latest request to the model. */
function attached(model) {
  const parts = model.requests.at(-1).body.messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  return parts.flatMap((part) => part.image_url?.url ?? part.file?.file_data ?? []);
}

test('structured content is shown beside the text, unless it repeats it', async () => {
  const { call } = await connect(canned());
  const cases = [
    [{ content: [text('Found 1.')], structuredContent: { order: 'A-1' } }, 'Found 1.\n{"order":"A-1"}'],
    [{ content: [text('Found 2.')], structuredContent: ['A', 'B'] }, 'Found 2.\n{"result":["A","B"]}'],
    [{ content: [text('1')], structuredContent: { deleted: 1 } }, '1\n{"deleted":1}'],
    [{ content: [text('{ "b": 2, "a": 1 }')], structuredContent: { a: 1, b: 2 } }, '{ "b": 2, "a": 1 }'],
    [{ content: [text('1'), text('2')], structuredContent: { result: [1, 2] } }, '1\n2'],
    [{ structuredContent: { a: 1 } }, '{"a":1}'],
    [
      { content: [text('No.')], structuredContent: { why: 'late' }, isError: true },
      'Error: No.\n{"why":"late"} (code mcp_tool_error)',
    ],
    [{ content: [{ ...text('Fine.'), annotations: null }], structuredContent: null, isError: null }, 'Fine.'],
    [{ content: [text('A'), { type: 'table', rows: [1] }, 'B'] }, 'A\n{"type":"table","rows":[1]}\nB'],
    [{ content: [blob('text/csv', base64('a,é'))] }, 'a,é'],
  ];
  const answers = await Promise.all(cases.map(([result]) => call('say', { result })));
  expect(answers.map((answer) => answer.text)).toEqual(cases.map(([, shown]) => shown));
});

test('an odd entry costs a list no other tool, and an outputSchema costs no result', async () => {
  const object = { type: 'object' };
  const tools = [
    { name: 'empty', inputSchema: {}, description: null, annotations: { title: null, readOnlyHint: true } },
    { name: 'nulls', inputSchema: { ...object, properties: [], required: null }, outputSchema: null, icons: 1 },
    { name: 'unmet', inputSchema: object, outputSchema: { ...object, properties: { at: { type: 'string' } } } },
    { name: 'draft4', outputSchema: { $schema: 'http://json-schema.org/draft-04/schema#', ...object } },
    { name: 'python', outputSchema: { ...object, properties: { id: { pattern: '(?P<id>.+)\\Z' } } } },
    { name: 'list', outputSchema: { type: 'array' } },
    { name: 'broken', inputSchema: { type: 'string' } },
    null,
  ];
  const server = await connect({ ...canned({ tools, nextCursor: null }), name: 's' });
  const names = server.tools.map(({ name }) => name);
  expect(names).toEqual(['s_empty', 's_nulls', 's_unmet', 's_draft4', 's_python', 's_list']);
  expect(server.tools[0].replay).toBe('safe');
  expect(server.logs.filter(({ level }) => level === 'warn').map(({ message }) => message)).toEqual([
    expect.stringContaining('the tool broken is left out, because its inputSchema.type is not valid'),
    expect.stringContaining('the tool number 8 is left out, because its name is not valid'),
  ]);
  const answers = await Promise.all(
    names.map((name) => server.call(name, { result: { structuredContent: { at: null } } })),
  );
  expect(answers.map(({ result }) => result)).toEqual(Array(6).fill({ at: null }));
  expect((await server.call('s_unmet', { result: { content: [text('Only text')] } })).text).toBe('Only text');
});

test("the filesystem server's image reaches the model once", async () => {
  const dir = tempDir();
  writeFileSync(join(dir, 'a.png'), PIXEL, 'base64');
  const { call, model } = await connect({ command, args: [reference('filesystem'), dir] });
  expect((await call('read_media_file', { path: join(dir, 'a.png') })).text).not.toContain(PIXEL);
  expect(attached(model)).toEqual([`data:image/png;base64,${PIXEL}`]);
});

test('media that a model cannot take becomes a line, and the rest arrives', async () => {
  const { call, model } = await connect(canned());
  const pdf = base64('%PDF-1.4\n');
  const content = [
    text('Before'),
    { type: 'image', mimeType: 'image/svg+xml', data: base64('<svg/>') },
    { type: 'image', mimeType: 'image/png', data: 'not base64!' },
    { type: 'audio', mimeType: 'audio/wav', data: base64('RIFF') },
    blob('application/zip', base64('PK')),
    { type: 'image', data: `data:image/png;base64,${PIXEL}` },
    blob('image/png', PIXEL),
    blob('application/pdf', pdf),
  ];
  const answer = await call('say', { result: { content, structuredContent: { width: 1, png: PIXEL } } });
  expect(answer.text.split('\n')).toEqual([
    'Before',
    expect.stringMatching(/image\/svg\+xml is not a PNG/),
    '[image: its data or type is not valid, not shown]',
    '[audio: audio/wav, 4 bytes, not shown]',
    '[resource: file:///a, binary, not shown]',
    '{"width":1,"png":"[given beside this]"}',
  ]);
  const image = `data:image/png;base64,${PIXEL}`;
  expect(attached(model).sort()).toEqual([`data:application/pdf;base64,${pdf}`, image, image]);
});

test.each([
  [{ megabytes: 12 }, /^x+\n\[… \d+ characters left out …\]\nx+$/],
  [{ megabytes: 65 }, /its answer is too large: \d+ bytes, and the limit is 64 MB/],
  [{ megabytes: 65, idLast: true }, /its answer is too large/],
  [{ result: 'no object' }, /its answer is not valid JSON-RPC/],
  [{ result: { content: [text('Fine')] }, envelope: { error: null } }, /^Fine$/],
])("one engine's answer of %j does not cost another its own", async (args, shown) => {
  const { call } = await connect(canned());
  const [odd, small] = await Promise.all([
    call('say', { ...args, together: 2 }),
    call('say', { result: { content: [text('Saved')] }, together: 2 }),
  ]);
  expect([odd.text, small.text]).toEqual([expect.stringMatching(shown), 'Saved']);
});
