import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { block, GIT } from '../code/support.js';
import { tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { contents, LINES, sh } from '../workspace/support.js';
import { call, project, write } from './support.js';

const CODE = ['run', 'Go', '--id', 'r', '--mode', 'code', '--sandbox', 'none'];
const PATIENCE = { timeout: 60_000, interval: 20 };

/** A project whose model gives these replies in turn. One may be a function, which runs when it is asked for. */
async function replying(replies, files = {}) {
  const made = await project(({ messages }) => {
    const reply = replies[messages.filter(({ role }) => role === 'assistant').length] ?? 'Over.';
    return typeof reply === 'function' ? reply() : reply;
  });
  const save = (name, content) => {
    fs.mkdirSync(dirname(join(made.cwd, name)), { recursive: true });
    fs.writeFileSync(join(made.cwd, name), content);
  };
  for (const [name, content] of Object.entries(files)) save(name, content);
  return { ...made, save, text: (name) => fs.readFileSync(join(made.cwd, name), 'utf8') };
}

test.each([
  ['no repository', ''],
  ['a repository', 'work'],
  ['a subfolder of a repository', '.'],
  ['a folder that its repository ignores', 'ignored'],
])('undo gives back every byte in %s, and git is left alone', async (_, kind) => {
  const havoc = `rm -r crlf.txt link tree inner/a 'odd "é\n*'; echo file > tree; rm flat; mkdir -p flat/deep; echo x > flat/deep/x
    chmod -x run.sh; chmod +x private; echo more | tee -a private data.bin; ln -s tree fresh; echo run.sh > .gitignore`;
  const { cwd, cli } = await replying([block(havoc)], {
    'work/.gitattributes': '* text=auto eol=lf filter=spy ident\n',
    'work/.gitignore': '*.log\n',
    'work/debug.log': 'never stored',
    'work/crlf.txt': '$Id: kept $\r\nb\r\n',
    'work/data.bin': Buffer.of(0, 255, 13, 10),
    'work/odd "é\n*': 'odd',
    ...Object.fromEntries(['run.sh', 'private', 'flat', 'tree/leaf', 'inner/a'].map((name) => [`work/${name}`, name])),
  });
  sh(join(cwd, 'work'), 'chmod +x run.sh; chmod 600 private; ln -s nowhere link; git init -q inner');
  if (kind) {
    const first = kind === 'ignored' ? 'echo work > .gitignore' : `cd ${kind}`;
    sh(cwd, `${first}; git init -q; git add '*.gitignore'; ${GIT} commit -qm first`);
    sh(cwd, `${first}; git config filter.spy.clean 'touch spied; cat'; git config core.fsmonitor 'touch spied; false'`);
  }
  const before = contents(cwd);

  await cli([...CODE, '--workspace', 'work']);

  const { stdout: patch } = await cli(['diff', 'r']);
  expect(patch).toContain('-$Id: kept $\r\n');
  expect(patch).toContain('old mode 100755\nnew mode 100644');
  expect(patch).not.toContain('never stored');
  expect(await cli(['undo', 'r'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Deleted fresh\n') });
  expect(contents(cwd)).toEqual(before);
  expect((await cli(['undo', 'r'])).stdout).toBe('There is nothing to undo.\n');
});

test("undo keeps a person's edits from during and after the run, and a conflict changes nothing", async () => {
  const edit = (old_text, new_text) => call('edit_file', { path: 'a', old_text, new_text });
  const meanwhile = () => {
    save('mine', 'during');
    save('a', text('a').replace('four', 'FOUR'));
    return edit('seven', '7');
  };
  const { cwd, cli, save, text } = await replying([edit('one', '1'), meanwhile, write('b')], { a: LINES });
  await cli(['run', 'Go', '--id', 'r', '--edits', 'allow']);
  expect((await cli(['diff', 'r'])).stdout.match(/^\+\w+/gm).sort()).toEqual(['+1', '+7', '+new']);

  save('b', 'mine now');
  const before = contents(cwd);
  expect(await cli(['undo', 'r'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('conflicting edits in b.'),
  });
  expect(contents(cwd)).toEqual(before);

  fs.rmSync(join(cwd, 'b'));
  save('a', text('a').replace('FOUR', 'FOUR!'));
  await cli(['undo', 'r']);
  expect([text('a'), text('mine')]).toEqual([LINES.replace('four', 'FOUR!'), 'during']);
});

test('a block that was killed midway is undone, across a resume, and a later edit is kept', async () => {
  const replies = [block('rm a; echo x > started; sleep 600'), block('echo 2 > b')];
  const { cwd, cli, start, save, text } = await replying(replies, { a: LINES, b: '1', c: 'old' });
  const running = start(CODE);
  await vi.waitUntil(() => fs.existsSync(join(cwd, 'started')), PATIENCE);
  expect((await cli(['undo', 'r'])).stderr).toContain('still running');
  running.child.kill('SIGKILL');
  await running.exited;
  await vi.waitUntil(() => sh(cwd, 'cat .rookery/snapshots/*/*/died'), PATIENCE);
  await cli(['runs']);
  save('c', 'mine');

  await cli(['resume', 'r']);
  expect(text('b')).toBe('2\n');
  await cli(['undo', 'r']);

  expect(Object.keys(contents(cwd))).toEqual(['a', 'b', 'c']);
  expect(['a', 'b', 'c'].map(text)).toEqual([LINES, '1', 'mine']);
});

test('an undo that fails midway is rolled back, and one that is killed midway is finished by the next', async () => {
  const { cwd, cli } = await replying([block('for f in a b c; do echo run >> $f; done')], { a: '1', b: '2', c: '3' });
  const before = contents(cwd);
  await cli(CODE);
  const after = contents(cwd);
  const undoWith = (fault) => {
    const preload = join(tempDir(), 'fault.cjs');
    fs.writeFileSync(
      preload,
      `const fs = require('node:fs/promises'), { rename } = fs;
      fs.rename = async (from, to) => { if (to.endsWith('/b')) ${fault}; return rename(from, to); };`,
    );
    return cli(['undo', 'r'], { env: { NODE_OPTIONS: `--require ${preload}` } });
  };

  expect((await undoWith("throw new Error('The disk is full')")).stderr).toContain('The disk is full');
  expect(contents(cwd)).toEqual(after);
  expect((await undoWith("process.kill(process.pid, 'SIGKILL')")).signal).toBe('SIGKILL');
  expect([after, before]).not.toContainEqual(contents(cwd));
  // A copy of the project acts on itself.
  const [copy, midway] = [join(tempDir(), 'copy'), contents(cwd)];
  fs.cpSync(cwd, copy, { recursive: true });
  await cli(['undo', 'r'], { cwd: copy });
  expect([contents(copy), contents(cwd)]).toEqual([before, midway]);
});

test('a write that is approved after a restart is checked against what was read before it', async () => {
  const both = (name, args) => ({ toolCalls: ['a', 'b'].map((path) => ({ name, args: { path, ...args } })) });
  const replies = [both('read_file', {}), write('a'), write('b')];
  const { cli, start, save, text } = await replying(replies, { a: 'old', b: 'old' });
  let command = ['run', 'Go', '--id', 'r'];
  for (const name of ['a', 'b']) {
    const running = start(command);
    const [, id] = await running.until(/rookery approve (ap-[\w-]+)/);
    running.child.kill('SIGKILL');
    await running.exited;
    if (name === 'b') save('b', 'mine');
    await cli(['approve', id]);
    command = ['resume', 'r'];
  }
  await cli(command);
  expect([text('a'), text('b')]).toEqual(['new', 'mine']);
});

test("snapshots are private, out of a block's reach, and go with their run", async (context) => {
  await needsSandbox(context);
  const { cwd, cli, text } = await replying([block('rm -rf a .rookery runs.db*')], { a: 'work' });
  const ledger = ['--ledger', 'runs.db'];
  await cli(['run', 'Go', '--id', 'r', '--mode', 'code', ...ledger]);
  const store = join(cwd, '.rookery/snapshots/runs.db');
  expect(fs.statSync(store).mode & 0o777).toBe(0o700);
  expect((await cli(['undo', 'r', ...ledger])).stdout).toBe('Restored a\n');
  expect(text('a')).toBe('work');
  await cli(['prune', 'r', '--force', ...ledger]);
  expect(fs.readdirSync(store)).toEqual(['.gitignore']);
});

test('with no git, or a folder that is too large, code mode refuses before any request', async () => {
  const { cwd, cli, server, save } = await replying([]);
  const env = { PATH: tempDir() };
  expect(await cli(CODE, { env })).toMatchObject({ code: 2, stderr: expect.stringContaining('git is not on PATH') });
  save('sparse', '');
  fs.truncateSync(join(cwd, 'sparse'), 3 * 2 ** 30);
  expect(await cli(CODE)).toMatchObject({ code: 2, stderr: expect.stringContaining('over 2 GiB') });
  expect(server.requests).toEqual([]);

  expect(await cli(['run', 'Go'])).toMatchObject({ code: 0, stderr: expect.stringContaining('could not be undone') });
  await cli([...CODE, '--no-snapshots']);
  expect(server.requests.length).toBeGreaterThan(1);
});
