// A run's first snapshot takes objects from the user's repository, which must never change what it holds.
import * as fs from 'node:fs';
import { delimiter, join } from 'node:path';
import { workspaceTools } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { setUp, tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';
import { byPrompt, contents, LINES, save, sh, textIn } from './support.js';

const MANY = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`src/${n % 7}/${n}.txt`, `file ${n}\n`]));
const COMMIT = 'git add -A; git -c user.name=Test -c user.email=test@example.com -c gc.auto=0 commit -qm All';
const OBJECT = `object() { echo .git/objects/$(git rev-parse :$1 | sed 's|..|&/|'); }`;

/** A repository in `top/main`. The script `before` runs ahead of its one commit, and `after` follows it. */
function repository({ init = '', before = ':', after = ':' } = {}) {
  const top = tempDir();
  const main = join(top, 'main');
  save(main, { ...MANY, 'a.txt': LINES, 'b.txt': LINES.toUpperCase() });
  sh(main, `set -e; ${OBJECT}; git init -q ${init}; ln -s a.txt link; ${before}; ${COMMIT}; ${after}`);
  return { top, main };
}

/** Gives a function that isolates a child in the folder, and resolves with the child and the path of its copy. */
async function copierOf(folder) {
  const tools = workspaceTools(folder, { write: true });
  const { engine } = await setUp(byPrompt({ go: [calls('where')] }), { tools }, { threads: 0 });
  return async () => {
    const where = quickTool('where', (_, { workspace }) => workspace);
    const child = await engine.spawnChild({ isolate: true, tools: [where] });
    const { toolResults, changes } = await child.runTask('go');
    expect(changes).toEqual([]);
    return { child, copy: toolResults[0].result };
  };
}

const filesIn = (folder) => Object.entries(contents(folder)).filter(([name]) => !/^\.git(\/|$)/.test(name));

/** Runs a line of shell before each git command, whose arguments are `$*`. */
function beforeGit(line) {
  const bin = tempDir();
  const real = sh(bin, 'command -v git').trim();
  fs.writeFileSync(join(bin, 'git'), `#!/bin/sh\n${line}\nexec '${real}' "$@"\n`, { mode: 0o755 });
  vi.stubEnv('PATH', bin + delimiter + process.env.PATH);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test.each([
  ['edits of the same size', { after: 'sed -i.old s/file/FILE/ src/*/*.txt; rm src/*/*.old' }],
  ['an edit that git is told to overlook', { after: 'git update-index --assume-unchanged a.txt; cp b.txt a.txt' }],
  ['converted line endings', { before: `git config core.autocrlf true; printf 'a\\r\\n' > crlf.txt` }],
  [
    'a filter that keeps the size',
    { before: `git config filter.up.clean 'touch .git/ran; tr a-z A-Z'; echo '*.txt filter=up' > .gitattributes` },
  ],
  ['uncommitted work', { after: 'rm a.txt link; mkdir a.txt; echo x > a.txt/new; echo y > link; chmod +x b.txt' }],
  ['an object with the bytes of another', { after: 'cp -f $(object b.txt) $(object a.txt)' }],
  ['an object that is cut short', { after: 'head -c 40 $(object a.txt) > cut; mv -f cut $(object a.txt)' }],
  ['a missing object', { after: 'rm -f $(object a.txt)' }],
  ['SHA-256 ids', { init: '--object-format=sha256' }],
])('a copy has the bytes that are on the disk, and .git is left alone, in a repository with %s', async (_, options) => {
  const { main } = repository(options);
  fs.rmSync(join(main, '.git/ran'), { force: true });
  const before = contents(join(main, '.git'));

  const { copy } = await (await copierOf(main))();

  expect(filesIn(copy)).toEqual(filesIn(main));
  expect(contents(join(main, '.git'))).toEqual(before);
});

test.each([
  ['a packed repository', 'git gc -q', 'main'],
  ['a subfolder', ':', 'main/src'],
  ['a linked worktree', 'git worktree add -q --detach ../linked', 'linked'],
])('the files of %s are not compressed again, and its snapshot outlives .git', async (_, after, name) => {
  const { top, main } = repository({ after });
  const folder = join(top, name);
  beforeGit(`echo "$*" >> '${top}/commands'`);

  const { child, copy } = await (await copierOf(folder))();
  fs.rmSync(join(main, '.git'), { recursive: true });

  expect(filesIn(copy)).toEqual(filesIn(folder));
  expect(textIn(top, 'commands')).toContain('index-pack');
  expect(textIn(top, 'commands')).not.toContain('fast-import');
  sh(copy, 'rm $(find . -name 5.txt)');
  expect(await child.diff()).toContain('-file 5\n');
});

test('a file that is saved just before it is hashed is copied as it was saved', async () => {
  const { main } = repository();
  beforeGit(`case "$*" in *--info-only*) echo saved > '${main}/a.txt';; esac`);

  const { copy } = await (await copierOf(main))();

  expect(textIn(copy, 'a.txt')).toBe('saved\n');
});

test('a copy is whole if no object can be taken from the repository', async () => {
  const { main } = repository();
  beforeGit('case "$*" in *index-pack*) exit 1;; esac');

  const { copy } = await (await copierOf(main))();

  expect(filesIn(copy)).toEqual(filesIn(main));
});

test('a snapshot that fails between hashing and storing does not spoil the next', async () => {
  const { top, main } = repository({ after: 'tr o 0 < a.txt > new; mv new a.txt; touch -t 200001010000 a.txt' });
  beforeGit(`case "$*" in *--force-remove*) mkdir '${top}/failed' && exit 1;; esac`);
  const copier = await copierOf(main);

  await expect(copier()).rejects.toMatchObject({ code: 'git_failed' });

  expect(filesIn((await copier()).copy)).toEqual(filesIn(main));
});
