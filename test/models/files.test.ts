import { randomBytes } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { content, toolsFrom } from 'rookery';
import { describe, expect, test } from 'vitest';
import { desk, onBothStores, say } from '../agents/support.js';
import { PDF, PNG, PNG_URL, pdfOf } from '../support/files.js';
import { tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';
import { APIS, connect, echoCall, listen, replyIn } from './streams.js';

const pdfURL = `data:application/pdf;base64,${PDF.toString('base64')}`;
const shoot = quickTool('shoot', () =>
  content([
    { type: 'text', text: 'The page' },
    { type: 'image', data: PNG },
  ]),
);

function saved(name, bytes) {
  const path = join(tempDir(), name);
  writeFileSync(path, bytes);
  return path;
}

test('a PDF is the same from a path, a URL, bytes and base64', async () => {
  const port = await listen(createServer((_, response) => response.end(PDF)));
  const { engine, server } = await connect(['Read.']);
  const given = { name: 'a.pdf', mediaType: 'application/pdf' };
  const files = [
    saved('a.pdf', PDF),
    `http://127.0.0.1:${port}/a.pdf?sig=1`,
    { ...given, data: PDF },
    { ...given, data: PDF.toString('base64') },
  ];
  await engine.runTask('Read these.', { files });
  expect(server.requests[0].last.content.slice(1)).toEqual(
    Array(4).fill({ type: 'file', file: { filename: 'a.pdf', file_data: pdfURL } }),
  );
});

test.each([
  ['UTF-8', Buffer.from('é,1')],
  ['UTF-8 with a mark', Buffer.from('\ufeffé,1')],
  ['UTF-16', Buffer.from('\ufeffé,1', 'utf16le')],
])('a text file in %s goes as text, which any server takes', async (_, bytes) => {
  const { engine, server } = await connect(['Read.']);
  await engine.runTask('Read it.', { files: [saved('a.csv', bytes)] });
  expect(server.requests[0].last.content).toBe('Read it.\n\n<file name="a.csv">\né,1\n</file>');
});

test.each(APIS)("the %s API gets a prompt's PDF and a tool's image in its own form", async (api) => {
  const replies = [
    {
      calls: [
        { ...echoCall(1), name: 'shoot' },
        { ...echoCall(2), name: 'note' },
      ],
    },
    'Seen.',
  ];
  const { engine, server } = await connect(
    replies.map((reply) => replyIn(api, reply)),
    { api },
    { tools: [shoot, quickTool('note', () => 1)] },
  );
  const { toolResults } = await engine.runTask('Look.', { files: [{ data: PDF, name: 'a.pdf' }] });
  server.assertDone();
  expect(toolResults[0].result).toBe('The page');
  const { messages } = server.requests[1];
  const [file, image] = {
    chat: () => [messages[0].content[1].file.file_data, messages[4].content[1].image_url.url],
    responses: () => [messages[0].content[1].file_data, messages[3].output[1].image_url],
    anthropic: () =>
      [messages[0].content[0], messages[2].content[0].content[1]].map(
        ({ source }) => `data:${source.media_type};base64,${source.data}`,
      ),
  }[api]();
  expect([file, image]).toEqual([pdfURL, PNG_URL]);
});

test('a file that cannot be used is refused by name, before any request', async () => {
  const port = await listen(createServer((_, response) => response.writeHead(404).end()));
  const { engine, server } = await connect([]);
  for (const [file, message] of [
    [join(tempDir(), 'gone.pdf'), /gone\.pdf cannot be read/],
    [tempDir(), /is not a file/],
    [`http://127.0.0.1:${port}/a.pdf?sig=secret`, /a\.pdf cannot be read: the server answered 404/],
    [saved('a.docx', Buffer.from('504b030400ff', 'hex')), /a\.docx is neither a PDF nor text/],
    [saved('a.pdf', '<html>'), /does not begin like one/],
    [saved('a.png', PNG), /Give it in images/],
    [{ data: 'plain words, not base64' }, /Buffer\.from/],
    [{ data: Buffer.alloc(20 * 2 ** 20 + 1, 'a') }, /the limit is 20971520/],
  ])
    await expect(engine.runTask('Read.', { files: [file] })).rejects.toMatchObject({
      code: 'invalid_file',
      message: expect.stringMatching(message),
    });
  await expect(engine.runTask('Read.', { files: [PDF] })).rejects.toThrow(
    'must be a path, a URL or { data, mediaType, name }',
  );
  expect(server.requests).toEqual([]);
});

test("a budget reserves for a PDF's pages, also when they are compressed", async () => {
  const packed = Buffer.concat([
    Buffer.from('%PDF-1.5\n<< /Type /ObjStm >>\nstream\n'),
    deflateSync(pdfOf(9)),
    Buffer.from('\nendstream'),
  ]);
  const { engine } = await connect(['Read.'], {}, { budget: { tokens: 30_000 }, tools: [] });
  const statusWith = async (data) => (await (await engine.spawnChild()).runTask('Read.', { files: [{ data }] })).status;
  expect([await statusWith(pdfOf(9)), await statusWith(packed)]).toEqual(['budget_exceeded', 'budget_exceeded']);
  expect(await statusWith(pdfOf(2, 'x'.repeat(1e6)))).toBe('completed');
});

describe('a server that takes only text', () => {
  const refusal = {
    error: { status: 500, message: 'image input is not supported - hint: you may need to provide the mmproj' },
  };
  const textOnly = ({ messages, prompt, round }) =>
    messages.some(({ content }) => Array.isArray(content))
      ? refusal
      : prompt === 'Shoot.' && round === 0
        ? calls('shoot')
        : 'Done.';

  test('fails the task whose prompt has the file, says so, and takes the next', async () => {
    const { engine, server } = await connect(textOnly);
    const { error } = await engine.runTask('Read.', { files: [{ data: PDF, name: 'a.pdf' }] });
    expect(error).toMatchObject({
      code: 'bad_request',
      message: expect.stringContaining('cannot take the file a.pdf'),
    });
    expect((await engine.runTask('Hello.')).text).toBe('Done.');
    expect(server.requests).toHaveLength(2);
  });

  test("is sent a tool's result again without its image, and the model is told", async () => {
    const { engine, server } = await connect(textOnly, {}, { tools: [shoot] });
    expect((await engine.runTask('Shoot.')).text).toBe('Done.');
    expect(server.requests.at(-1).last.content).toBe(
      "The page\n[1 image left out: this model's server does not take them]",
    );
    expect((await engine.messages())[2].images).toEqual([PNG_URL]);
  });
});

test.each([
  [404, 'model_not_found', "model 'llama3.2-vision' not found"],
  [400, 'bad_request', "Invalid schema for function 'read_file'"],
  [400, 'bad_request', 'Use an inference profile, as the documentation says'],
])('a %i that is about something else is not blamed on an image (%#)', async (status, code, message) => {
  const tools = [quickTool('read_file', () => '')];
  const { engine } = await connect([{ error: { status, message } }], { name: 'llama3.2-vision' }, { tools });
  const { error } = await engine.runTask('Look.', { images: [PNG] });
  expect(error).toMatchObject({ code, message: expect.not.stringContaining('cannot take') });
});

test("a module's tool can return content, and a part that cannot be shown leaves the rest", async () => {
  const tools = await toolsFrom(new URL('fixtures/camera.js', import.meta.url));
  const { engine } = await connect([calls('camera'), 'Seen.'], {}, { tools });
  expect((await engine.runTask('Go.')).messages[2]).toMatchObject({
    content:
      '[Left out. The image of type image/svg+xml is not a PNG, JPEG, GIF or WebP image.]\n<file name="a.txt">\nhello\n</file>',
    images: [PNG_URL],
  });
  expect(() => content([{ type: 'audio' }])).toThrow("parts[0].type must be one of 'text', 'image', 'file'");
});

test('the oldest screenshots of a long task age out of its requests', async () => {
  let shots = 0;
  const { engine, server } = await connect(
    () => (shots < 25 ? calls(['shoot', { n: shots++ }]) : 'Done.'),
    {},
    {
      tools: [
        quickTool('shoot', () =>
          content([
            { type: 'text', text: String(shots) },
            { type: 'image', data: PNG },
          ]),
        ),
      ],
    },
  );
  expect((await engine.runTask('Go.')).status).toBe('completed');
  expect(Math.max(...server.requests.map(({ body }) => JSON.stringify(body).split(PNG_URL).length - 1))).toBe(20);
});

test('a file is stored once however many turns carry it, and is erased with its conversation', async () => {
  const ledger = join(tempDir(), 'ledger.db');
  const data = pdfOf(1, randomBytes(500_000).toString('hex'));
  const again = quickTool('again', () => content([{ type: 'file', data, name: 'a.pdf' }]));
  const { chat, runtime, client } = await desk(ledger, { agent: { tools: [again] } });
  for (let turn = 0; turn < 4; turn++) await say(chat, 'again', { files: [{ data }] });
  await runtime.close();
  expect(statSync(ledger).size).toBeLessThan(2_500_000);
  const other = await client();
  await other.delete(chat.id);
  await other.close();
  expect(readFileSync(ledger).includes(data.toString('base64').slice(1000, 1100))).toBe(false);
});

onBothStores((newLedger) => {
  test('files come back whole in results, histories and a fork that outlives its source', async () => {
    const { chat, runtime, server } = await desk(await newLedger());
    const sent = {
      images: [PNG_URL],
      files: [{ name: 'a.pdf', mediaType: 'application/pdf', data: PDF.toString('base64') }],
    };
    expect((await say(chat, 'Read.', sent)).messages[0]).toMatchObject(sent);
    const fork = await chat.fork('copy');
    await runtime.delete(chat.id);
    expect((await fork.messages())[0]).toMatchObject(sent);
    await say(fork, 'Again.');
    expect(server.requests[1].messages[0]).toEqual(server.requests[0].messages[0]);
  });
});
