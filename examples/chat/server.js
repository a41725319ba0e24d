// A chat over a WebSocket. Run `node examples/chat/server.js` and open the address that it prints.
// With ROOKERY_MODEL and OPENAI_API_KEY set it talks to that model, and otherwise to a scripted one.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRuntime, tool } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { WebSocketServer } from 'ws';
import { z } from 'zod';
import { script } from './script.js';

const scripted = process.env.ROOKERY_MODEL ? undefined : await startScriptedServer(script, { record: false });
const runtime = await createRuntime({ ledger: ':memory:' });

const forecast = tool({
  name: 'forecast',
  description: "Tomorrow's weather in a city. The figures are made up.",
  parameters: z.object({ city: z.string() }),
  timeoutMs: 600,
  // Atlantis never answers in time, so that the timeline has a failure to show.
  execute: ({ city }, { signal }) => sleep(city === 'Atlantis' ? 60_000 : 50, { high: 21, low: 12 }, { signal }),
});

function chat(socket) {
  const spawned = runtime.spawn({
    model: scripted?.model ?? process.env.ROOKERY_MODEL,
    tools: [forecast],
    responseMode: 'blocks',
    textFlushInterval: 30,
    broadcast: (event) => new Promise((sent) => socket.send(JSON.stringify(event), sent)),
  });
  const hangUp = (error) => {
    console.error(error.message);
    socket.close(1011);
  };
  socket.on('message', (text) => spawned.then((engine) => engine.runResponse(String(text))).catch(hangUp));
  socket.on('close', () => spawned.then((engine) => engine.stop()).catch(hangUp));
  socket.on('error', hangUp);
  spawned.catch(hangUp);
}

const file = (name, type) => ({ type, body: readFileSync(new URL(name, import.meta.url)) });
const files = new Map([
  ['/', file('index.html', 'text/html')],
  ['/page.js', file('page.js', 'text/javascript')],
]);

const http = createServer((request, response) => {
  const found = files.get(request.url);
  if (found) response.writeHead(200, { 'content-type': `${found.type}; charset=utf-8` }).end(found.body);
  else response.writeHead(404).end();
});
await new Promise((listening) => http.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', listening));
const { port } = http.address();

// Any site may open a WebSocket to this port, and would then chat on your API key. Only browsers send an origin.
const origins = [undefined, `http://127.0.0.1:${port}`, `http://localhost:${port}`];
const sockets = new WebSocketServer({
  server: http,
  maxPayload: 64 * 1024,
  verifyClient: ({ origin }) => origins.includes(origin),
});
sockets.on('connection', chat);

process.once('SIGINT', async () => {
  http.close();
  http.closeAllConnections();
  await runtime.close();
  for (const socket of sockets.clients) socket.terminate();
  await scripted?.close();
});
console.log(`Chat with ${process.env.ROOKERY_MODEL || 'a scripted model'} at http://127.0.0.1:${port}`);
