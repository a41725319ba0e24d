import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRuntime } from 'rookery';
import { startScriptedServer } from 'rookery/testing';
import { onTestFinished } from 'vitest';

/** A folder that is removed when the test ends. */
export function tempDir() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'rookery-')));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** A scripted model that is closed when the test ends. */
export async function serve(script, options?) {
  const server = await startScriptedServer(script, options);
  onTestFinished(() => server.close());
  return server;
}

/** A runtime on two real threads that is closed when the test ends. What it logs is kept in `logs`. */
export async function start(options = {}) {
  const logs = [];
  const keep = (level) => (fields, message) => logs.push({ level, message, ...fields });
  const logger = { debug: keep('debug'), info: keep('info'), warn: keep('warn'), error: keep('error') };
  const runtime = await createRuntime({ threads: 2, ledger: ':memory:', logger, ...options });
  onTestFinished(() => runtime.close());
  return { runtime, logs };
}

/** A scripted model, a runtime, and an engine named `lead` whose events are kept in `events`. */
export async function setUp(script, engineOptions = {}, runtimeOptions = {}) {
  const server = await serve(script);
  const { runtime, logs } = await start(runtimeOptions);
  const engine = await runtime.spawn({
    id: 'lead',
    model: server.model,
    retry: { attempts: 4, backoffMs: 1 },
    ...engineOptions,
  });
  const events = [];
  engine.on('event', (event) => events.push(event));
  return { server, runtime, engine, events, logs };
}

/** The next event of this type, from the engine or a descendant, that `matches`. */
export function nextEvent(engine, type, matches = (_event) => true) {
  return new Promise((resolve) => {
    engine.on(type, function listener(event) {
      if (!matches(event)) return;
      engine.off(type, listener);
      resolve(event);
    });
  });
}

export function ofType(events, type) {
  return events.filter((event) => event.type === type);
}

/** A promise with its `open`, to hold a scripted reply or a tool until the test is ready. */
export function latch() {
  let open: (value?) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
