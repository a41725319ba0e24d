import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { AbstractChat, DefaultChatTransport } from 'ai';
import { createHandler } from 'rookery/server';
import { onTestFinished } from 'vitest';
import { desk, obedient } from '../agents/support.js';
import { latch, tempDir } from '../support/harness.js';

export const newLedger = () => join(tempDir(), 'ledger.db');

export function identify({ headers }) {
  const owner = headers.get('x-user');
  return owner && { owner, context: { user: owner } };
}

export async function listen(listener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A runtime's handler on a port. `call` makes a request as ann, unless it is told otherwise. */
export async function mount(runtime, options = {}) {
  const url = await listen(
    getRequestListener(createHandler(runtime, { identify, ...options }), { overrideGlobalObjects: false }),
  );
  const call = (method, path, body?, { user = 'ann', headers = {}, signal } = {}) =>
    fetch(url + path, {
      method,
      signal,
      body: body === undefined || typeof body === 'string' ? body : JSON.stringify(body),
      headers: { 'content-type': 'application/json', ...(user && { 'x-user': user }), ...headers },
    });
  const history = async (id = 'c1') => (await call('GET', `/agents/support/chat/${id}/messages`)).json();
  return { url, call, history, open: (init = {}) => new Chat(url, init) };
}

/** The usual agent of the conversation tests, behind a handler. */
export async function site({ ledger = newLedger(), handler = {}, agent = {}, ...options } = {}) {
  const world = await desk(ledger, { ...options, agent: { toolExecution: 'parallel', ...agent } });
  return { ...world, ...(await mount(world.runtime, handler)), chat: world.runtime.conversation('support', 'c1') };
}

/** What `useChat` wraps, with its state in a plain object. */
export class Chat extends AbstractChat {
  constructor(url, { id = 'c1', user = 'ann', messages = [], api = '/agents/support/chat', headers = {}, ...init }) {
    const state = {
      status: 'ready',
      error: undefined,
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: structuredClone,
    };
    const transport = new DefaultChatTransport({ api: url + api, headers: { 'x-user': user, ...headers } });
    super({ id, state, transport, ...init });
  }

  /** Each message in a line, with a tool as its type and state. */
  get lines() {
    return this.messages.map(lineOf);
  }

  part(type) {
    return this.lastMessage.parts.findLast((part) => part.type === type);
  }
}

export function lineOf({ parts }) {
  return parts
    .filter(({ type }) => type !== 'step-start')
    .map(({ type, text, state, data }) =>
      type === 'text' ? text : `[${[type, data?.status ?? state].filter(Boolean).join(' ')}]`,
    )
    .join(' ');
}

export const plain = (value) => JSON.parse(JSON.stringify(value));

export const message = (text, id = 'm1') => ({ id, role: 'user', parts: [{ type: 'text', text }] });

/** To the prompt `slow`, the model gives its first word, and the rest once it is released. */
export function slowModel() {
  const released = latch();
  const slow = { text: ['One ', 'two.'], beforePiece: (index) => index === 1 && released.opened };
  return { script: (request) => (request.prompt === 'slow' ? slow : obedient(request)), release: released.open };
}

export const WITH_CLERK = { subAgents: { clerk: { description: 'Acts', inheritTools: true } } };

export const PIXEL =
  'data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

/** The lead delegates its prompt, after the first word, to a clerk that has the usual tools. */
export function delegating(request) {
  const [first, ...rest] = request.prompt.split(' ');
  if (first !== 'delegate') return obedient(request);
  return request.round === 0
    ? { toolCalls: [{ name: 'delegate', args: { agent: 'clerk', task: rest.join(' ') } }] }
    : 'Delegated.';
}
