import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { connect } from './streams.js';

const png = Buffer.from('89504e470d0a1a0a00', 'hex');
const base64 = png.toString('base64');
const dataURL = `data:image/png;base64,${base64}`;
// Only its text is sent: nothing fetches it.
const webURL = 'https://example.invalid/bird.png';

test('paths, file URLs and bytes are sent as data URLs of their true type, and web URLs as they are', async () => {
  const path = join(tempDir(), 'misnamed.jpg');
  writeFileSync(path, png);
  const { engine, server } = await connect(['A bird.']);
  const images = [path, pathToFileURL(path), pathToFileURL(path).href, Uint8Array.from(png), dataURL, new URL(webURL)];
  await engine.runResponse('What is it?', { images });
  const [prompt, ...sent] = server.requests[0].last.content;
  expect(prompt).toEqual({ type: 'text', text: 'What is it?' });
  expect(sent.map(({ image_url }) => image_url.url)).toEqual([...Array(5).fill(dataURL), webURL]);
});

test.each([
  ['responses', [{ type: 'input_text' }, { type: 'input_image', image_url: dataURL }, { image_url: webURL }]],
  [
    'anthropic',
    [
      { source: { type: 'base64', media_type: 'image/png', data: base64 } },
      { source: { type: 'url', url: webURL } },
      { type: 'text' },
    ],
  ],
])('the %s API gets images in its own form', async (api, content) => {
  const { engine, server } = await connect([{ error: { status: 400 } }], { api });
  await engine.runResponse('What is it?', { images: [png, webURL] });
  expect(server.requests[0].last.content).toMatchObject(content);
});

test.each([
  ['a missing file', () => join(tempDir(), 'gone.png'), /gone\.png cannot be read/],
  ['a folder', tempDir, /is not a file/],
  ['bytes of another kind', () => Buffer.from('hello'), /not a PNG, JPEG, GIF or WebP/],
  ['too many bytes', () => Buffer.concat([png], 21 * 2 ** 20), /the limit is 20971520/],
  ['a data URL of text', () => 'data:text/plain,hello', /must begin like data:image/],
])('%s is refused before any request', async (_, image, message) => {
  const { engine, server } = await connect([]);
  await expect(engine.runResponse('What is it?', { images: [image()] })).rejects.toThrow(message);
  server.assertDone();
});
