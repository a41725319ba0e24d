import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { onTestFinished } from 'vitest';
import { listen } from '../models/streams.js';
import { tempDir } from '../support/harness.js';
import { caller, until } from '../tools/support.js';

export const command = process.execPath;
export const reference = (name) => resolve(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
export const fixture = (name) => resolve(`test/mcp/fixtures/${name}.js`);
export const awkward = { command, args: [fixture('awkward')] };

/** A server that sends this as its list of tools. Each of them returns its argument `result`. */
export function canned(list = { tools: [{ name: 'say' }] }) {
  const file = join(tempDir(), 'list.json');
  writeFileSync(file, JSON.stringify(list));
  return { command, args: [fixture('canned'), file] };
}

export async function connect(options) {
  const { call, runtime, logs, server } = await caller();
  const tools = await runtime.mcp(options);
  return { runtime, logs, tools, model: server, call: (name, args?, settings?) => call(tools, name, args, settings) };
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function startEverything(port, transport = 'streamableHttp') {
  const child = spawn(command, [reference('everything'), transport], { env: { PORT: String(port) } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const seen = { output: '' };
  for (const pipe of [child.stdout, child.stderr]) pipe.on('data', (chunk) => (seen.output += chunk));
  await until(() => seen.output.includes(`port ${port}`));
  return { child, posts: () => seen.output.split('POST request').length };
}

export const listenerOf = (fetch) => getRequestListener((request) => fetch(request), { overrideGlobalObjects: false });

/** Serves a function from requests to responses until the test ends. */
export async function originOf(fetch) {
  return `http://127.0.0.1:${await listen(createServer(listenerOf(fetch)))}`;
}
