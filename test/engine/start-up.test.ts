import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { serve, start, tempDir } from '../support/harness.js';
import { runProgram } from '../support/node.js';
import { ownStore } from '../support/store.js';

/** The folder of a copy of the package whose host thread throws as it loads. */
function brokenPackage() {
  const dir = join(tempDir(), 'dist');
  cpSync('dist', dir, { recursive: true, filter: (path) => !path.endsWith('types') });
  symlinkSync(resolve('node_modules'), join(dir, 'node_modules'));
  writeFileSync(join(dir, 'package.json'), '{"type":"module"}');
  writeFileSync(join(dir, 'host-thread.js'), 'throw new Error("a bundler broke this file")');
  return dir;
}

/** Resolves as the next thread to start is told to end. */
function nextThreadGivenUp() {
  return new Promise((resolve) => {
    process.once('worker', (worker) => {
      const { terminate } = worker;
      worker.terminate = () => {
        resolve();
        return terminate.call(worker);
      };
    });
  });
}

test('where threads cannot start, the error names the cause and the option that works', async () => {
  const { model } = await serve(['no threads needed']);
  const { stdout, stderr, code } = await runProgram(new URL('fixtures/no-threads.js', import.meta.url), { model });
  expect(stdout).toMatch(/^thread_start_failed: .*workers are forbidden here.*threads: 0.*\nno threads needed\n$/);
  expect({ stderr, code }).toEqual({ stderr: '', code: 0 });
});

test('a host whose code cannot load gives that cause, and leaves nothing running', async () => {
  const main = join(brokenPackage(), 'main.js');
  writeFileSync(
    main,
    `await (await import('./index.js')).createRuntime({ ledger: ':memory:' }).catch((e) => console.log(e.message))`,
  );
  expect(await runProgram(pathToFileURL(main))).toMatchObject({
    stdout: expect.stringMatching(/a bundler broke this file.*threads: 0/),
    code: 0,
  });
});

test('a ledger that opens just as the first host dies is closed, in whichever turn of the event loop', async () => {
  const { createRuntime } = await import(pathToFileURL(join(brokenPackage(), 'index.js')).href);
  for (const turns of [0, 1, 2, 3]) {
    const store = ownStore();
    const opens = nextThreadGivenUp().then(async () => {
      for (let turn = 0; turn < turns; turn++) await nextTurn();
    });
    const ledger = { ...store, transaction: (...args) => opens.then(() => store.transaction(...args)) };
    await expect(createRuntime({ ledger })).rejects.toThrow('a bundler broke this file');
    expect(store.db.open).toBe(false);
  }
});

test('an engine whose new host is killed as it starts is given another', async () => {
  const { model } = await serve(['started']);
  const { runtime } = await start({ threads: 2 });
  await runtime.spawn({ model });
  const killed = new Promise((resolve) => process.once('worker', (worker) => resolve(worker.terminate())));
  const second = await runtime.spawn({ model });
  await killed;
  expect(await second.runTask('go')).toMatchObject({ status: 'completed', text: 'started' });
});
