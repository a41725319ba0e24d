import { expect, onTestFinished, test } from 'vitest';
import { startProcess } from '../support/cli.js';
import { isRunning, until } from '../tools/support.js';
import { awkward, command, connect } from './support.js';

/** Starts a program that has `connect()`, which gives a server's tools and prints its process id. */
async function program(server, body) {
  const source = `
    import { createRuntime } from 'rookery';
    const runtime = await createRuntime({ threads: 0, ledger: ':memory:' });
    async function connect() {
      const tools = await runtime.mcp(${JSON.stringify(server)});
      console.log('pid', (await tools[0].execute({}, { signal: new AbortController().signal })).pid);
      return tools;
    }
    ${body}`;
  const started = startProcess([command, '--expose-gc', '--input-type=module', '-e', source], { cwd: process.cwd() });
  const pid = Number((await started.until(/pid (\d+)\n/))[1]);
  onTestFinished(() => void (isRunning(pid) && process.kill(pid, 'SIGKILL')));
  return { ...started, pid };
}

const launcher = (script) => ({ command, args: ['-e', script, ...awkward.args], env: { STUBBORN: '1' } });

const LAUNCHERS = {
  'a shell': { command: 'sh', args: ['-c', 'STUBBORN=1 "$0" "$1"; :', command, ...awkward.args] },
  'a launcher that leaves first': launcher(`
    const server = child_process.spawn(process.execPath, [process.argv[1]], { stdio: ['pipe', 1, 2] });
    process.stdin.on('end', () => process.exit()).pipe(server.stdin);`),
  'a launcher that gives it a group of its own': launcher(
    "child_process.spawn(process.execPath, [process.argv[1]], { stdio: 'inherit', detached: true })",
  ),
};

test.each([
  ['a shell', 'process.exit()'],
  ['a launcher that leaves first', "process.kill(process.pid, 'SIGKILL')"],
  ['a launcher that gives it a group of its own', "process.kill(process.pid, 'SIGKILL')"],
])('a server that ignores SIGTERM, behind %s, ends after %s', async (name, ending) => {
  const { pid, exited } = await program(LAUNCHERS[name], `globalThis.tools = await connect(); ${ending};`);
  expect((await exited).stderr).toBe('');
  await until(() => !isRunning(pid));
});

test('a server ends once its engine has stopped and its tools are garbage, and not before', async () => {
  const { pid, until: said } = await program(
    awkward,
    `const spawn = async (tools) => runtime.spawn({ model: { name: 'm', baseURL: 'http://127.0.0.1:1' }, tools });
    await connect().then(spawn).then((engine) => engine.stop());
    const [{ execute }] = await connect();
    const state = () => execute({}, { signal: new AbortController().signal });
    const before = await state();
    for (let turn = 0; turn < 3; turn++) await new Promise((resolve) => setImmediate(resolve, gc()));
    console.log('kept', (await state()).pid === before.pid);
    setInterval(gc, 100);`,
  );
  expect((await said(/kept (\w+)\n/))[1]).toBe('true');
  await until(() => !isRunning(pid));
});

test('a signal closes a connection for good', async () => {
  const stop = new AbortController();
  const { call, runtime } = await connect({ ...awkward, signal: stop.signal });
  const { pid } = (await call('state')).result;
  stop.abort(new Error('Enough'));
  await until(() => !isRunning(pid));
  expect((await call('state')).error.code).toBe('closed');
  await expect(runtime.mcp({ ...awkward, signal: stop.signal })).rejects.toThrow('Enough');
});

test('an idle server is ended, but not in a call, and the next call starts it', async () => {
  const { call } = await connect({ ...awkward, idleMs: 1 });
  const { pid } = (await call('state')).result;
  await until(() => !isRunning(pid));
  const stop = new AbortController();
  const hanging = call('hang', {}, { signal: stop.signal });
  await until(async () => (await call('state')).result.hanging === 1);
  expect((await call('state')).result.hanging).toBe(1);
  stop.abort();
  expect((await hanging).status).toBe('cancelled');
});
