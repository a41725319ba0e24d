import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { nextEvent, ofType, serve, setUp, start, tempDir } from '../support/harness.js';
import { block, F, inert, project, runCode, times } from './support.js';

const unconfined = (code = {}) => ({ mode: 'code', code: { workspace: project(), sandbox: 'none', ...code } });

describe('a block', () => {
  test('is a call of execute for the caller, and plain text for the model', async () => {
    const reply = `${block('echo one')}\n${block('echo two >&2; exit 3')}`;
    const { result, server, events } = await runCode(
      'Go',
      [reply, 'Over.'],
      {},
      { systemPrompt: 'Be brief.' },
      { threads: 2 },
    );

    expect(result).toMatchObject({ status: 'completed', text: 'Over.', rounds: 2 });
    expect(result.toolResults.map((toolResult) => toolResult.isError)).toEqual([false, true]);
    expect(ofType(events, 'tool_start')[0]).toMatchObject({
      name: 'execute',
      args: { language: 'bash', code: 'echo one' },
    });
    const { tools, system, messages } = server.requests[1];
    expect(tools).toEqual([]);
    expect(system).toMatch(/^Be brief\.[\s\S]*one block per reply[\s\S]*reproduce/);
    expect(messages.slice(2)).toEqual([
      { role: 'assistant', content: reply },
      { role: 'user', content: 'Result 1:\nExit code 0\none\n\n\nResult 2:\nExit code 3\ntwo\n' },
    ]);
  });

  test('that came as a native call runs, and is shown back as a block', async () => {
    const toolCalls = [
      { name: 'shell', args: { cmd: ['bash', '-lc', 'echo hi'] } },
      { name: 'read_file', args: { path: 'a' } },
    ];
    const { outputs, server } = await runCode('Go', [{ toolCalls }, 'Over.']);
    expect(outputs).toEqual(['Exit code 0\nhi\n', expect.stringContaining('no tools to call')]);
    expect(server.requests[1].messages[2].content).toContain(block('echo hi', 'bash'));
  });

  test.each([
    ['sk-12345678', '[redacted]'],
    ['lm-studio', 'lm-studio'],
  ])('that prints the key %s shows %s, as a tool would', async (apiKey, shown) => {
    const { runtime, server } = await setUp([block(`echo ${apiKey}`), 'Over.'], {}, { threads: 0 });
    const engine = await runtime.spawn({ model: { ...server.model, apiKey }, ...unconfined() });
    expect((await engine.runResponse('Go')).toolResults).toMatchObject([{ result: `Exit code 0\n${shown}\n` }]);
  });

  test('in reasoning never runs', async () => {
    const { outputs } = await runCode('Go', [{ reasoning: block('echo hi'), text: 'Over.' }]);
    expect(outputs).toEqual([]);
  });

  test('that is cut off never runs, and the model is asked to go on three times at most', async () => {
    const { outputs, nudges, result } = await runCode('Go', () => ({
      text: `${F}sh\necho hi`,
      finishReason: 'length',
    }));
    expect(outputs).toEqual([]);
    expect(nudges).toEqual(['continue', 'continue', 'continue']);
    expect(result.rounds).toBe(4);
  });

  test('before a cut runs, and then the model is asked to go on', async () => {
    const { outputs, nudges } = await runCode('Go', [
      { text: `${block('echo a')}\n${F}sh\necho b`, finishReason: 'length' },
      'Over.',
    ]);
    expect(outputs).toEqual(['Exit code 0\na\n']);
    expect(nudges).toEqual(['continue']);
  });

  test('that is too long or holds a NUL is refused with the reason', async () => {
    const { outputs, events } = await runCode('Go', [
      { text: [block(`# ${'a'.repeat(130_000)}`)] },
      block('echo \0'),
      'Over.',
    ]);
    expect(outputs).toEqual([expect.stringContaining('120 KiB'), expect.stringContaining('NUL')]);
    expect(ofType(events, 'thinking_done').map(({ reason }) => reason)).toEqual(['bad_arguments', 'bad_arguments']);
  });

  test('passes the gate first', async () => {
    const gate = ({ name, args }) =>
      name === 'execute' && args.language === 'python' ? { deny: 'No Python.' } : 'allow';
    const { outputs, workspace } = await runCode('Go', [block('open("a", "w")', 'py'), 'Over.'], {}, { gate });
    expect(outputs).toEqual([expect.stringContaining('No Python.')]);
    expect(fs.readdirSync(workspace)).toEqual([]);
  });

  test('can wait for approval', async () => {
    const { engine, runtime } = await setUp([block('echo hi'), 'Over.'], { ...unconfined(), gate: () => 'ask' });
    const asked = nextEvent(engine, 'approval_requested');
    const running = engine.runResponse('Go');
    await runtime.approve((await asked).approvalId);
    expect((await running).toolResults).toMatchObject([{ result: 'Exit code 0\nhi\n' }]);
  });
});

describe('output', () => {
  const printed = async (output) =>
    (await runCode('Go', [block('x'), 'Over.'], { sandbox: { run: async () => ({ output, exitCode: 0 }) } }))
      .outputs[0];

  test('keeps 6 KiB in whole lines, three quarters from the head', async () => {
    const lines = times(10_000, (index) => `${String(index).padStart(9, '0')}\n`);
    expect(await printed(lines.join(''))).toBe(
      `Exit code 0\n${lines.slice(0, 460).join('')}[… 93870 bytes left out …]\n${lines.slice(-153).join('')}`,
    );
  });

  test('cuts one long line between characters', async () => {
    expect(await printed(`a${'😀'.repeat(50_000)}b`)).toMatch(
      /^Exit code 0\na😀{1151}\n\[… \d+ bytes left out …\]\n😀{383}b$/u,
    );
  });

  test('hides the API key, even where it is cut', async () => {
    const server = await serve([block('x'), 'Over.']);
    const { runtime } = await start({ threads: 0 });
    const apiKey = 'sk-0123456789abcdefghij';
    const sandbox = { run: async () => ({ output: apiKey.repeat(5000), exitCode: 0 }) };
    const engine = await runtime.spawn({ model: { ...server.model, apiKey }, ...unconfined({ sandbox }) });
    await engine.runResponse('Go');
    expect(server.requests[1].prompt).toContain('[redacted]');
    expect(server.requests[1].prompt).not.toMatch(/sk-|ghij/);
  });
});

describe("the user's own sandbox", () => {
  test('gets a plain command and the workspace', async () => {
    const run = vi.fn(inert.run);
    const { workspace } = await runCode('Go', [block('print(2)', 'python'), 'Over.'], { sandbox: { run } });
    expect(run).toHaveBeenCalledExactlyOnceWith(['python3', '-c', 'print(2)'], {
      cwd: workspace,
      signal: expect.any(AbortSignal),
    });
  });

  test.each([
    ['throws', () => Promise.reject(new Error('No container')), 'No container'],
    ['answers with nonsense', async () => 'hello', 'must resolve with'],
    ['ignores its signal', () => new Promise(() => {}), 'Timed out after 20 ms'],
  ])('costs one step if it %s', async (_, run, message) => {
    const { result } = await runCode('Go', [block('ls'), 'Over.'], { sandbox: { run }, timeoutMs: 20 });
    expect(result).toMatchObject({
      status: 'completed',
      toolResults: [{ isError: true, result: expect.stringContaining(message) }],
    });
  });
});

describe('a code engine', () => {
  test('returns every message of a turn, on an error too', async () => {
    const { engine } = await setUp([block('echo hi'), { error: { status: 400 } }], unconfined());
    const { status, messages } = await engine.turn([], 'Go');
    expect(status).toBe('failed');
    expect(messages.map((message) => message.role)).toEqual(['user', 'assistant', 'tool']);
  });

  test('can be a sub-agent of an engine that uses tools', async () => {
    const script = ({ tools, prompt, last }) => {
      if (tools.length === 0)
        return prompt.startsWith('Result') ? `It printed ${prompt.trim().at(-1)}` : block('echo $((3 + 4))');
      return last.role === 'tool'
        ? String(last.content)
        : { toolCalls: [{ name: 'delegate', args: { agent: 'coder', task: 'Sum' } }] };
    };
    const { engine } = await setUp(script, { subAgents: { coder: { description: 'Codes', ...unconfined() } } });
    expect((await engine.runResponse('Go')).text).toContain('It printed 7');
  });

  test('remembers its edits and its nudges in another runtime', async () => {
    const outage = { error: { status: 402, code: 'insufficient_quota' } };
    const server = await serve([block('echo x >> a.txt'), 'Fixed.', outage, 'Fixed.']);
    const options = { id: 'coder', model: server.model, ...unconfined() };
    const ledger = join(tempDir(), 'ledger.db');
    const statuses = [];
    for (const _ of ['before', 'after']) {
      const { runtime } = await start({ ledger });
      statuses.push((await (await runtime.spawn(options)).runTask('Fix the crash', { taskId: 'fix' })).status);
      await runtime.close();
    }
    expect(statuses).toEqual(['credit_exhausted', 'completed']);
    expect(fs.readFileSync(join(options.code.workspace, 'a.txt'), 'utf8')).toBe('x\n');
    server.assertDone();
  });

  test("leaves the program's locks on another ledger in the workspace", async () => {
    const workspace = project();
    const ledger = join(workspace, 'other.db');
    await setUp([], {}, { threads: 0, ledger });
    await runCode('Go', [block('true'), 'Over.'], { workspace, sandbox: inert });

    // SQLite deletes the log when what seems to be the last connection closes.
    const visit = "require('better-sqlite3')(process.argv[1]).exec('SELECT * FROM sqlite_master').close()";
    execFileSync(process.execPath, ['-e', visit, ledger]);
    expect(fs.existsSync(`${ledger}-wal`)).toBe(true);
  });

  test('does not reread 50,000 files to find the one that changed', async () => {
    const workspace = project();
    for (let folder = 0; folder < 50; folder++) {
      fs.mkdirSync(`${workspace}/${folder}`);
      for (let file = 0; file < 1000; file++) fs.writeFileSync(`${workspace}/${folder}/${file}`, '');
    }
    let opened = 0;
    const { openSync } = fs;
    fs.openSync = (...args) => {
      opened++;
      return openSync(...args);
    };
    onTestFinished(() => void Object.assign(fs, { openSync }));
    const seen = [];
    const pace = { spy: { count: ({ changed }) => seen.push({ changed, opened }), stop: 99 } };

    await runCode('Go', [block('true'), block('echo x > 7/7'), 'Over.'], { workspace, pace });

    expect(seen.map(({ changed }) => changed)).toEqual([[], ['7/7']]);
    expect(seen[0].opened).toBeGreaterThanOrEqual(50_000);
    expect(seen[1].opened - seen[0].opened).toBeLessThan(10);
  });
});

test.each([
  [{ workspace: '/no/such/folder' }, 'code.workspace must be a folder that exists'],
  [{ readable: ['/no/such/folder'] }, 'code.readable[0] must exist'],
  [{ sandbox: 'docker' }, "must be one of 'workspace', 'read-only', 'network', 'none'"],
  [{ sandbox: {} }, 'code.sandbox.run must be a function'],
  [{ sandbox: inert, env: { A: 'b' } }, 'code.env does not reach a Sandbox of your own'],
  [{ sandbox: inert, readable: ['.'] }, 'code.readable does not reach a Sandbox of your own'],
  [{ guards: { 'no-edits': false } }, 'Did you mean no-edit?'],
  [{ guards: { mine: { text: 'Hm' } } }, 'needs `when` and `text`'],
  [{ guards: { prompt: { when: () => true, text: 'Hm' } } }, "cannot have a row named 'prompt'"],
  [{ pace: { mine: { count: () => 1, nudge: 1 } } }, '`nudge` with `text`'],
  [{ pace: { stall: { stop: 0 } } }, 'code.pace.stall.stop must be a whole number'],
  [{ sandbox: 'none', limits: { processes: 9 } }, 'code.limits needs a sandbox'],
  [{ limits: { memoryMb: 0 } }, 'code.limits.memoryMb'],
  [{ env: { 'A=B': 'c' } }, 'code.env has a name'],
])('spawn refuses the code options %j', async (code, message) => {
  await expect(setUp([], unconfined(code), { threads: 0 })).rejects.toMatchObject({
    code: 'invalid_option',
    message: expect.stringContaining(message),
  });
});

test('spawn refuses to run unconfined unasked, and names the choices', async () => {
  vi.stubEnv('PATH', tempDir());
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(setUp([], unconfined({ sandbox: undefined }), { threads: 0 })).rejects.toMatchObject({
    code: 'sandbox_unavailable',
    message: expect.stringMatching(/bubblewrap.*Sandbox of your own.*'none'/),
  });
});
