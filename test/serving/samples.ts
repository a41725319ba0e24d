// Runs the samples in docs/serving.md as they are written.
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { eventually, obedient } from '../agents/support.js';
import { envFor, startProcess } from '../support/cli.js';
import { serve } from '../support/harness.js';
import { Chat } from './support.js';

/** Each sample that names its file, in a new folder under `parent`, whose packages it finds. */
export function writeSamples(parent) {
  mkdirSync(parent, { recursive: true });
  const dir = mkdtempSync(resolve(parent, 'sample-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  const samples = [...readFileSync('docs/serving.md', 'utf8').matchAll(/^```js\n\/\/ (\S+\.js)\n(.*?)^```/gms)];
  const auth = "export const userOf = ({ headers }) => headers.has('x-user') && { id: headers.get('x-user') };";
  for (const [, name, text] of [...samples, ['', 'auth.js', auth]]) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  return dir;
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function expectToServe(cwd, args) {
  const [model, port] = [await serve(obedient), await freePort()];
  const env = { ...envFor(model), PORT: String(port), NEXT_TELEMETRY_DISABLED: '1' };
  startProcess([process.execPath, ...args], { cwd, env });
  const url = `http://127.0.0.1:${port}/api`;
  await eventually(() => fetch(`${url}/health`).then(({ status }) => status, String)).toBe(200);
  const ui = new Chat(url, { headers: { origin: new URL(url).origin } });
  await ui.sendMessage({ text: 'hello' });
  expect([ui.error, ui.lines]).toEqual([undefined, ['hello', 'echo hello']]);
  const remove = async (headers) =>
    (await fetch(`${url}/agents/support/chat/c1`, { method: 'DELETE', headers })).status;
  expect([await remove({}), await remove({ 'x-user': 'bob' }), await remove({ 'x-user': 'ann' })]).toEqual([
    401, 404, 204,
  ]);
}
