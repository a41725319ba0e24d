import * as fs from 'node:fs';
import { join } from 'node:path';
import { workspaceTools } from 'rookery';
import { expect, test } from 'vitest';
import { block } from '../code/support.js';
import { nextEvent, ofType, setUp, tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { calls, heldTool, quickTool } from '../support/scripts.js';
import { byPrompt, contents, create, edit, idsIn, LINES, save, sh, textIn } from './support.js';

async function leadIn(files, plans, options = (_tools) => ({})) {
  const folder = tempDir();
  save(folder, files);
  const tools = workspaceTools(folder, { write: true });
  return { folder, tools, ...(await setUp(byPrompt(plans), { tools, ...options(tools) }, { threads: 0 })) };
}

test('a child edits its copy unasked, and applying merges it once', async () => {
  const { folder, engine } = await leadIn(
    { 'a.txt': LINES, '.gitignore': 'node_modules/\n', 'node_modules/dep/index.js': 'dependency' },
    {
      go: [
        calls(edit('one', 'ONE'), ['read_file', { path: 'node_modules/dep/index.js' }], 'where'),
        calls(edit('dependency', 'broken', 'node_modules/dep/index.js')),
      ],
      more: [],
    },
  );
  const where = quickTool('where', (_, { workspace }) => textIn(workspace, 'a.txt'));
  const child = await engine.spawnChild({ isolate: true, inheritTools: true, tools: [where] });

  const { changes, toolResults } = await child.runTask('go');

  expect(toolResults.slice(1)).toMatchObject([
    { result: expect.stringContaining('dependency') },
    { result: LINES.replace('one', 'ONE') },
    { error: { code: 'outside_workspace' } },
  ]);
  expect(changes).toEqual([{ path: 'a.txt', added: 1, removed: 1 }]);
  expect(await child.diff()).toContain('-one\n+ONE\n');
  expect(textIn(folder, 'a.txt')).toBe(LINES);

  save(folder, { 'a.txt': LINES.replace('seven', 'mine') });
  expect(await child.apply()).toEqual(changes);
  expect(textIn(folder, 'a.txt')).toBe(LINES.replace('one', 'ONE').replace('seven', 'mine'));
  save(folder, { 'a.txt': 'rewritten' });
  expect(await child.apply()).toEqual([]);
  expect(textIn(folder, 'a.txt')).toBe('rewritten');
  await expect(engine.diff()).rejects.toMatchObject({ code: 'not_isolated' });
});

test('a conflict names its paths and changes nothing, and a child at work cannot be applied', async () => {
  const held = heldTool('hold');
  const plans = { go: [calls(create('0.txt'), edit('one', 'ONE'), 'hold')] };
  const { folder, engine } = await leadIn({ 'a.txt': LINES }, plans);
  const child = await engine.spawnChild({ isolate: true, inheritTools: true, tools: [held.tool] });
  const running = child.runTask('go');
  await held.entered;
  await expect(child.apply()).rejects.toMatchObject({ code: 'run_live' });
  held.release();
  await running;
  save(folder, { 'a.txt': LINES.replace('one', 'mine') });
  const before = contents(folder);
  await expect(child.apply()).rejects.toMatchObject({ code: 'merge_conflict', paths: ['a.txt'] });
  expect(contents(folder)).toEqual(before);
});

test.each(['no repository', 'a subfolder of a repository'])('every kind of file is applied, in %s', async (kind) => {
  const work = `rm gone; mv old renamed; printf '\\0\\1' >> data.bin; chmod +x run.sh; ln -sfn renamed link
    printf 'c\\r\\n' >> crlf.txt; rm flat; mkdir flat; echo x > 'flat/é "x'`;
  const [top, twin] = [tempDir(), tempDir()];
  const folder = join(top, 'work');
  for (const each of [folder, twin]) {
    save(each, { gone: 'a', old: LINES, 'data.bin': Buffer.of(0, 255), 'run.sh': 'b', flat: 'c', 'crlf.txt': 'a\r\n' });
    save(each, { '.gitattributes': '* text=auto eol=lf\n' });
    fs.symlinkSync('old', join(each, 'link'));
  }
  const inRepository = kind !== 'no repository';
  if (inRepository) sh(top, 'git init -q; echo "*.log" > .gitignore; git add .gitignore');
  const index = inRepository && textIn(top, '.git/index');
  const script = byPrompt({ go: [block(`${work}; echo x > debug.log; git add -A 2>/dev/null; true`)] });
  const { engine } = await setUp(script, {}, { threads: 0, ledger: join(top, '.rookery/ledger.db') });
  const before = contents(folder);
  const code = { workspace: folder, sandbox: 'none', guards: false };
  const child = await engine.spawnChild({ isolate: true, mode: 'code', code });

  await child.runTask('go');
  expect(contents(folder)).toEqual(before);
  await child.apply();

  sh(twin, inRepository ? work : `${work}; echo x > debug.log`);
  expect(contents(folder)).toEqual(contents(twin));
  expect(inRepository && textIn(top, '.git/index')).toBe(index);
});

test("a sandbox reads the original's ignored folders from any depth, and writes only to the copy", async (context) => {
  await needsSandbox(context);
  const command = `cat node_modules/dep/index.js; echo changed > packages/own/index.js; cat node_modules/@app/own/index.js
    echo x > node_modules/dep/index.js; mkdir node_modules/.cache && echo built > dist/out.js && cat dist/out.js`;
  const files = {
    '.gitignore': 'node_modules/\ndist/\n',
    'node_modules/dep/index.js': 'dependency\n',
    'packages/own/index.js': 'own\n',
    'dist/out.js': 'old',
  };
  const { folder, engine } = await leadIn(files, { go: [calls(['run_command', { command }])] });
  sh(folder, 'mkdir node_modules/@app; ln -s ../../packages/own node_modules/@app/own');
  const before = contents(folder);
  const tools = workspaceTools(folder, { shell: true }).map((tool) => ({ ...tool, needsApproval: false }));
  const child = await engine.spawnChild({ isolate: true, tools });
  const grandchild = await child.spawnChild({ isolate: true, inheritTools: true });

  const { toolResults, changes } = await grandchild.runTask('go');

  expect(toolResults[0].result).toMatch(/dependency\nchanged\n.*Read-only file system\nbuilt/);
  expect(changes).toEqual([{ path: 'packages/own/index.js', added: 1, removed: 1 }]);
  expect(contents(folder)).toEqual(before);
});

test("a model reads and applies its agents' changes at any depth, and only the top one is asked about", async () => {
  const delegate = (task) => calls(['delegate', { agent: 'worker', task }]);
  const onFirst = (name) => (results) => calls([name, { id: idsIn([results[0]])[0] }]);
  const plans = {
    top: [delegate('middle'), onFirst('read_changes'), onFirst('apply_changes')],
    middle: [delegate('bottom'), onFirst('apply_changes'), calls(edit('seven', 'SEVEN'))],
    bottom: [calls(edit('one', 'ONE'))],
  };
  const subAgents = { worker: { description: 'Works', inheritTools: true, isolate: true } };
  const { folder, engine, runtime, events } = await leadIn({ 'a.txt': LINES }, plans, () => ({ subAgents }));
  const asked = nextEvent(engine, 'approval_requested');
  const running = engine.runTask('top');
  const { approvalId, ...request } = await asked;
  expect(request).toMatchObject({ engineId: 'lead', name: 'apply_changes' });
  expect(textIn(folder, 'a.txt')).toBe(LINES);
  await runtime.approve(approvalId);

  const [report, diff] = (await running).toolResults;

  expect(report.result.changes).toEqual([{ path: 'a.txt', added: 2, removed: 2 }]);
  expect(diff.result).toContain('+ONE');
  expect(textIn(folder, 'a.txt')).toBe(LINES.replace('one', 'ONE').replace('seven', 'SEVEN'));
  expect(ofType(events, 'approval_requested')).toHaveLength(1);
});

test('those below a child share its copy, and a folder outside it keeps its approvals', async () => {
  const plans = { inside: [calls(create('b.txt'))], outside: [calls(create('c.txt'))] };
  const { engine, runtime } = await leadIn({}, plans);
  const child = await engine.spawnChild({ isolate: true, inheritTools: true });
  await (await child.spawnChild({ inheritTools: true })).runTask('inside');
  expect(await child.diff()).toContain('+++ b/b.txt');

  const other = await child.spawnChild({ tools: workspaceTools(tempDir(), { write: true }) });
  other.on('approval_requested', ({ approvalId }) => runtime.deny(approvalId, 'Not there'));
  expect((await other.runTask('outside')).toolResults[0].result).toContain('Not there');
});

test('a folder that is too large, or none, is refused at once', async () => {
  const { folder, tools, engine, runtime, server } = await leadIn({ big: '' }, {});
  fs.truncateSync(join(folder, 'big'), 3 * 2 ** 30);
  await expect(engine.spawnChild({ isolate: true, tools })).rejects.toMatchObject({ code: 'too_large' });
  const subAgents = { worker: { description: 'Works', isolate: true } };
  const spawn = (options) => runtime.spawn({ model: server.model, subAgents, ...options });
  await expect(spawn({ tools })).rejects.toMatchObject({ code: 'too_large' });
  await expect(spawn({})).rejects.toThrow('isolate needs a folder');
});

test('a copy of a folder of many files has them all, with its links and its large files', async () => {
  const many = Array.from({ length: 600 }, (_, n) => [`src/${n % 7}/${n}.txt`, `file ${n}\n`]);
  const files = { ...Object.fromEntries(many), 'large.bin': 'x'.repeat(5 * 2 ** 20), empty: '' };
  const { folder, engine } = await leadIn(files, { go: [calls('where')] });
  sh(folder, 'ln -s src/0/0.txt link; chmod +x src/1/1.txt');
  const child = await engine.spawnChild({
    isolate: true,
    tools: [quickTool('where', (_, { workspace }) => workspace)],
  });

  const { toolResults, changes } = await child.runTask('go');

  expect(contents(toolResults[0].result)).toEqual(contents(folder));
  expect(changes).toEqual([]);
});
