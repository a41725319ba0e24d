import { request } from 'node:http';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { eventually, obedient } from '../agents/support.js';
import { startCli } from '../support/cli.js';
import { latch, serve } from '../support/harness.js';
import { Chat, newLedger } from './support.js';

const CONFIG = fileURLToPath(new URL('fixtures/agents.js', import.meta.url));

function launch({ model }, { ledger = newLedger(), env = {}, flags = ['--port', '0'] } = {}) {
  return startCli(['serve', '--config', CONFIG, '--ledger', ledger, ...flags], {
    env: { MODEL: JSON.stringify(model), ...env },
  });
}

async function startServer(server, options?) {
  const cli = launch(server, options);
  const [url] = await cli.until(/^http:\S+?(?=\/?\n)/m);
  return { cli, url };
}

/** A model that holds its first reply, a tool call, until it is released. */
async function heldModel() {
  const released = latch();
  const server = await serve(async (asked) =>
    asked.round === 0
      ? { text: ['Noting ', 'it.'], beforePiece: (index) => index === 1 && released.opened, ...obedient(asked) }
      : 'Done.',
  );
  return { server, release: released.open };
}

test('with no identify it makes a token, which every request needs, and answers only to its own names', async () => {
  const { cli, url } = await startServer(await serve(obedient));
  const [, token] = await cli.until(/Bearer (\S+)\n/);
  const ui = new Chat(url, { headers: { authorization: `Bearer ${token}` } });
  await ui.sendMessage({ text: 'hello' });
  expect([url, ui.lines]).toEqual([expect.stringMatching(/^http:\/\/127\.0\.0\.1:/), ['hello', 'echo hello']]);
  const statusWith = (headers) =>
    new Promise((resolve) =>
      request(`${url}/agents/support/chat`, { headers }, (response) => resolve(response.resume().statusCode)).end(),
    );
  expect(await statusWith({ authorization: `Bearer ${token}x` })).toBe(401);
  expect(await statusWith({})).toBe(401);
  expect(await statusWith({ authorization: `Bearer ${token}`, host: 'rebound.example' })).toBe(403);
});

test("a fixed token is used and not printed, and the config's server options hold", async () => {
  const token = 'a-fixed-token-of-some-length';
  const env = { ROOKERY_SERVER_TOKEN: token, SERVER: '{"basePath":"/api"}' };
  const { cli, url } = await startServer(await serve(obedient), { env });
  expect(url).toMatch(/\/api$/);
  expect((await fetch(`${url}/agents/support/chat`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(
    200,
  );
  expect(cli.output.stdout + cli.output.stderr).not.toContain(token);
});

test('a port in use and a misspelt option are errors that name the cause', async () => {
  const server = await serve(obedient);
  const taken = launch(server, { flags: ['--port', new URL(server.url).port] });
  const misspelt = launch(server, { env: { SERVER: '{"origin":[]}' } });
  expect(await taken.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('the port is in use') });
  expect((await misspelt.exited).stderr).toMatch(/server\.origin .*origins/);
});

test('on SIGTERM the work goes to another process, and the stream in hand runs to its end', async () => {
  const { server, release } = await heldModel();
  const options = { ledger: newLedger(), env: { BY_HEADER: '1' } };
  const leaving = await startServer(server, options);
  const ui = new Chat(leaving.url, {});
  const sending = ui.sendMessage({ text: 'note it' });
  await eventually(() => ui.lines[1]).toBe('Noting ');
  const staying = await startServer(server, options);
  leaving.cli.child.kill('SIGTERM');
  await leaving.cli.until(/Stopping/);
  release();
  await sending;
  expect([ui.status, ui.lines[1], server.requests.length]).toEqual([
    'ready',
    'Noting it. [tool-note output-available] Done.',
    2,
  ]);
  expect((await leaving.cli.exited).code).toBe(0);
  await staying.cli.until(/support:c1 completed/);
});

test('with no other process, the client is told to reconnect, and the next server finishes the reply', async () => {
  const { server, release } = await heldModel();
  const options = { ledger: newLedger(), env: { BY_HEADER: '1' } };
  const first = await startServer(server, options);
  const ui = new Chat(first.url, {});
  const sending = ui.sendMessage({ text: 'note it' });
  await eventually(() => ui.lines[1]).toBe('Noting ');
  first.cli.child.kill('SIGTERM');
  await first.cli.until(/Stopping/);
  release();
  await sending;
  expect([ui.error.message, (await first.cli.exited).code]).toEqual([expect.stringMatching(/Reconnect/), 0]);

  const { url } = await startServer(server, options);
  const texts = async () =>
    JSON.stringify(
      await (await fetch(`${url}/agents/support/chat/c1/messages`, { headers: { 'x-user': 'ann' } })).json(),
    );
  await eventually(texts).toContain('Done.');
  expect(server.requests).toHaveLength(2);
});
