import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { setUp } from '../support/harness.js';
import { block, GIT, project, repository, runCode } from './support.js';

/** The nudges that a turn gets, when the model repeats its last reply for as long as it is asked. */
async function nudgesFor(prompt, replies, code = {}, engineOptions = {}) {
  let asked = 0;
  const script = () => replies[Math.min(asked++, replies.length - 1)];
  const { nudges, result } = await runCode(prompt, script, code, engineOptions);
  expect(result.status).toBe('completed');
  return nudges;
}

const source = 'export const answer = "yes";\nexport const other = 2;';
const edit = block('echo two > a.txt');

describe('dropped-block', () => {
  test('fires once on a source block that nothing wrote', async () => {
    expect(await nudgesFor('Add a constant', [block(source, 'ts')])).toEqual(['dropped-block']);
  });

  test('fires when a block wrote something else', async () => {
    expect(await nudgesFor('Add a config', [edit, block('port: 80', 'yaml')])).toEqual(['dropped-block']);
  });

  test('spares a summary that quotes what was written', async () => {
    const write = block(`cat > a.ts <<'EOF'\n${source}\nEOF`);
    expect(await nudgesFor('Add a constant', [write, `I added:\n${block(source, 'ts')}`])).toEqual([]);
  });

  test('spares the answer to a question', async () => {
    expect(await nudgesFor('How do I add a constant?', [block(source, 'ts')])).toEqual([]);
  });

  test('spares JSON that the caller asked for', async () => {
    const code = { workspace: project(), sandbox: 'none' };
    const { engine } = await setUp([block('{"count": 2}', 'json')], { mode: 'code', code }, { threads: 0 });
    const result = await engine.runTask('Write down the count', { output: { type: 'object' } });
    expect(result).toMatchObject({ status: 'completed', output: { count: 2 }, rounds: 1 });
  });
});

describe('no-edit', () => {
  test.each([
    ['no block ran', []],
    ['a block only read', [block('cat a.txt')]],
    ['a file was rewritten with the same content', [block('echo one > a.txt; touch a.txt')]],
    ['an edit was undone', [edit, block('echo one > a.txt')]],
    ['only caches and ignored folders changed', [block('mkdir dist __pycache__; touch dist/a __pycache__/b')]],
  ])('fires once on a claimed change when %s', async (_, blocks) => {
    const workspace = project({ 'a.txt': 'one\n', '.gitignore': 'dist/\n' });
    expect(await nudgesFor('Can you update a.txt?', [...blocks, 'I updated it.'], { workspace })).toEqual(['no-edit']);
  });

  test.each([
    ['an edit of the same size with its time set back', 'cp -p a.txt b; echo two > a.txt; touch -r b a.txt; rm b'],
    ['a new file', 'touch b.txt'],
    ['a deletion', 'rm a.txt'],
    ['a change of mode', 'chmod +x a.txt'],
  ])('sees %s in a folder without git', async (_, code) => {
    const workspace = project({ 'a.txt': 'one\n' });
    expect(await nudgesFor('Update it', [block(code), 'I updated it.'], { workspace })).toEqual([]);
  });

  test('sees an edit beside a named pipe and a .gitignore that is hard to match', async () => {
    const workspace = project({ '.gitignore': `${'*a'.repeat(30)}b\n[\\\n(`, [`${'a'.repeat(200)}/a.txt`]: 'one' });
    const replies = [block('mkfifo pipe; echo two > a*/a.txt'), 'I updated it.'];
    const guards = { unseen: { when: ({ changed }) => changed.length !== 1, text: 'Unseen' } };
    expect(await nudgesFor('Update it', replies, { workspace, guards })).toEqual([]);
  });

  test('sees an edit that was committed', async () => {
    const commit = block(`echo two > a.txt && ${GIT} commit -qam second`);
    expect(await nudgesFor('Update it', [commit, 'I updated it.'], { workspace: repository() })).toEqual([]);
  });

  test('in a dirty tree, sees a second edit of the dirty file and takes nothing else for one', async () => {
    const workspace = repository();
    writeFileSync(join(workspace, 'a.txt'), 'dirty\n');
    const commit = block(`${GIT} commit -qam second && echo dirty > a.txt`);
    expect(await nudgesFor('Update it', [edit, 'I updated it.'], { workspace })).toEqual([]);
    writeFileSync(join(workspace, 'a.txt'), 'dirty\n');
    expect(await nudgesFor('Update it', [commit, 'I updated it.'], { workspace })).toEqual(['no-edit']);
  });

  test.each([
    ['What prefix does it use', 'It was changed to "x" last year.'],
    ['Print the prefix', 'Done: it is "x".'],
    ['Why was this fix needed?', 'It fixed a leak.'],
    ['Summarise it. Do not change anything.', 'Done.'],
    ['Update a.txt', 'Nothing was changed, since it is current.'],
    ['Update a.txt', 'It is prefixed rightly as it stands.'],
  ])('spares %j answered by %j', async (prompt, reply) => {
    expect(await nudgesFor(prompt, [reply])).toEqual([]);
  });
});

describe('reproduce-first', () => {
  const report = 'The parser crashes on empty input';

  test('fires once when files changed and nothing ever failed', async () => {
    expect(await nudgesFor(report, [edit, 'Fixed.'])).toEqual(['reproduce-first']);
  });

  test('takes neither a denied block nor one that timed out for a reproduction', async () => {
    const gate = ({ args }) => (args.code === 'false' ? { deny: 'no' } : 'allow');
    const run = async (argv, { cwd, signal }) => {
      if (argv.at(-1) === 'hang') await new Promise((resolve) => signal.addEventListener('abort', resolve));
      else writeFileSync(join(cwd, 'a.txt'), 'two');
      return { output: '', exitCode: signal.aborted ? 137 : 0 };
    };
    const replies = [block('false'), block('hang'), edit, 'Fixed.'];
    expect(await nudgesFor(report, replies, { sandbox: { run }, timeoutMs: 20 }, { gate })).toEqual([
      'reproduce-first',
    ]);
  });

  test.each([
    ['a block failed', report, [block('false'), edit, 'Fixed.']],
    ['no file changed', report, ['That is by design.']],
    ['the task is no bug report', 'Add a debugger and a failsafe', [edit, 'Added.']],
  ])('is quiet when %s', async (_, prompt, replies) => {
    expect(await nudgesFor(prompt, replies)).toEqual([]);
  });
});

describe('verify-to-green', () => {
  const workspace = () => project({ 'test.sh': 'grep -q three a.txt' });
  const check = block('cd . && CI=1 sh test.sh');

  test('fires once when the last check failed, whatever ran after it', async () => {
    const replies = [edit, check, block('echo npm test'), 'Updated.'];
    expect(await nudgesFor('Update it', replies, { workspace: workspace() })).toEqual(['verify-to-green']);
  });

  test.each([
    'npm run lint',
    'npx vitest run',
    'python3 -m pytest -q',
    'python test_sum.py',
    'node src/sum.test.js',
    './check.sh',
    'go test ./...',
  ])('knows %j for a check', async (command) => {
    const run = async (_argv, { cwd }) => {
      writeFileSync(join(cwd, 'a.txt'), 'two');
      return { output: '', exitCode: 1 };
    };
    expect(await nudgesFor('Update it', [block(command), 'Updated.'], { sandbox: { run } })).toEqual([
      'verify-to-green',
    ]);
  });

  test.each([
    ['the check passed later', [edit, check, block('echo three > a.txt'), check]],
    ['no file changed', [check]],
    ['what failed was no check', [edit, block('grep pytest test.sh')]],
  ])('is quiet when %s', async (_, blocks) => {
    expect(await nudgesFor('Update it', [...blocks, 'That is all.'], { workspace: workspace() })).toEqual([]);
  });
});

describe('the guard table', () => {
  const claim = `I added it:\n${block(source, 'ts')}`;

  test("is read in order, with the user's rows last", async () => {
    const guards = { polite: { when: async ({ reply }) => !reply.includes('please'), text: 'Say please.' } };
    expect(await nudgesFor('Add it', [claim], { guards })).toEqual(['dropped-block', 'no-edit', 'polite']);
  });

  test('can lose a row, or be switched off', async () => {
    expect(await nudgesFor('Add it', [claim], { guards: { 'dropped-block': false } })).toEqual(['no-edit']);
    expect(await nudgesFor('Add it', [claim], { guards: false })).toEqual([]);
  });

  test('can be reworded, and starts afresh each turn', async () => {
    const guards = { 'no-edit': { text: 'Really?' } };
    const { engine, server } = await runCode('Add it', () => 'Added.', { guards });
    await engine.runResponse('Add it again');
    expect(server.requests.map((request) => request.prompt)).toEqual(['Add it', 'Really?', 'Add it again', 'Really?']);
  });

  test('shows a guard the blocks and what they changed', async () => {
    const turns = [];
    const guards = { spy: { when: (turn) => turns.push(turn) < 0, text: 'Unused' } };
    await runCode('Go', [block('echo hi; touch a; exit 3'), 'Bye'], { guards });
    expect(turns).toMatchObject([
      {
        prompt: 'Go',
        reply: 'Bye',
        modelCalls: 2,
        changed: ['a'],
        rounds: [[{ language: 'bash', exitCode: 3, failure: 'exit', changed: ['a'], output: 'Exit code 3\nhi\n' }]],
      },
    ]);
  });

  test.each([
    ['guards', { when: () => JSON.parse('{'), text: 'Unused' }],
    ['pace', { count: () => JSON.parse('{'), stop: 1 }],
  ])('a row of %s that throws fails the call', async (table, broken) => {
    const { result } = await runCode('Go', [block('true'), 'Hello'], { [table]: { broken } });
    expect(result).toMatchObject({ status: 'failed', error: { code: 'hook_failed' } });
    expect(result.error.message).toContain(`threw: code.${table}.broken`);
  });
});

describe('code.verify', () => {
  const verify = 'echo checking; test -f ready';

  test('objects until it passes, and shows the model why', async () => {
    const { result, nudges, server } = await runCode('Go', ['One', 'Two', block('touch ready'), 'Three'], { verify });
    expect(result).toMatchObject({ status: 'completed', text: 'Three' });
    expect(nudges).toEqual(['verify', 'verify']);
    expect(server.requests[1].prompt).toContain('Exit code 1\nchecking');
  });

  test('that never passes is bounded by the rounds signal', async () => {
    const { result } = await runCode(
      'Go',
      () => 'Trust me',
      { verify, pace: { rounds: { stop: 4 } } },
      { maxRounds: 0 },
    );
    expect(result).toMatchObject({ status: 'max_rounds', rounds: 4 });
  });

  test('decides how a single turn ends', async () => {
    const code = { workspace: project(), sandbox: 'none', verify };
    const { engine } = await setUp([block('true'), block('touch ready')], { mode: 'code', code }, { threads: 0 });
    expect(await engine.runSingleTurn('Go')).toMatchObject({ status: 'failed', error: { code: 'verify_failed' } });
    expect(await engine.runSingleTurn('Go')).toMatchObject({ status: 'completed' });
  });
});
