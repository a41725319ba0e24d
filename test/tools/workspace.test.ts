import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { workspaceTools } from 'rookery';
import { describe, expect, test } from 'vitest';
import { setUp, tempDir } from '../support/harness.js';
import { caller } from './support.js';

/** A workspace of these files, beside a folder that it must not reach. */
function workspace(files = {}) {
  const root = join(tempDir(), 'work');
  const outside = `${root}-private`;
  for (const [name, content] of Object.entries({ '../work-private/secret.txt': 'secret', ...files })) {
    fs.mkdirSync(dirname(join(root, name)), { recursive: true });
    fs.writeFileSync(join(root, name), content);
  }
  fs.mkdirSync(root, { recursive: true });
  const tools = workspaceTools(root, { write: true });
  const [list, read, search, write, edit] = tools.map((each) => each.execute);
  const text = (name) => fs.readFileSync(join(root, name), 'utf8');
  return { root, outside, tools, list, read, search, write, edit, text };
}

test('an engine reads at once, and writes only when approved', async () => {
  const { tools, root, text } = workspace({ 'a.txt': 'one' });
  expect(workspaceTools(root).map(({ name, replay }) => `${name} ${replay}`)).toEqual([
    'list_files safe',
    'read_file safe',
    'search_files safe',
  ]);
  expect(tools.filter((each) => each.needsApproval).map(({ name }) => name)).toEqual(['write_file', 'edit_file']);
  const { call } = await caller();
  expect((await call(tools, 'read_file', { path: 'a.txt' })).text).toBe('one');
  expect((await call(tools, 'read_file', { path: 'b.txt' })).text).toBe('Error: b.txt does not exist. (code ENOENT)');
  await call(tools, 'write_file', { path: 'new/b.txt', content: 'two' }, { approve: true });
  expect(text('new/b.txt')).toBe('two');
});

test('a folder that is not there is refused', () => {
  expect(() => workspaceTools(join(tempDir(), 'absent'))).toThrow('is not a folder');
});

describe('confinement', () => {
  test('no path and no link leads out', async () => {
    const { root, outside, list, read, search, write, edit } = workspace();
    fs.symlinkSync(outside, join(root, 'folder'));
    fs.symlinkSync(join(outside, 'secret.txt'), join(root, 'file'));
    fs.symlinkSync(join(outside, 'absent'), join(root, 'dangling'));
    const paths = ['..', '../work-private/secret.txt', outside, 'a/../../x', 'file', 'folder/secret.txt'];
    for (const path of [...paths, 'folder/new/x', 'dangling', 'dangling/x']) {
      const args = { path, pattern: 's', content: 'x', old_text: 'secret', new_text: 'x' };
      for (const use of [list, read, search, write, edit]) {
        await expect(use(args), path).rejects.toMatchObject({ code: 'outside_workspace' });
      }
    }
    expect(await list({})).toBe('dangling\nfile\nfolder');
    expect(await search({ pattern: 'secret' })).toBe('No matches.');
    expect(fs.readdirSync(outside)).toEqual(['secret.txt']);
  });

  test('links and absolute paths that stay inside work', async () => {
    const { root, outside, read } = workspace({ '..dots/a.txt': 'one' });
    fs.symlinkSync('..dots', join(root, 'link'));
    fs.symlinkSync(root, join(outside, 'alias'));
    expect(await read({ path: 'link/a.txt' })).toBe('one');
    expect(await read({ path: join(root, '..dots/a.txt') })).toBe('one');
    const [, throughAlias] = workspaceTools(join(outside, 'alias'));
    expect(await throughAlias.execute({ path: join(outside, 'alias/link/a.txt') })).toBe('one');
  });

  test('nothing is written into .git or .rookery, or through a hard link', async () => {
    const { root, outside, write, text } = workspace({ '.git/config': '' });
    fs.symlinkSync('.git', join(root, 'meta'));
    for (const path of ['.git/config', '.GIT/x', 'sub/.git', '.rookery/ledger.db', 'meta/config']) {
      await expect(write({ path, content: 'x' }), path).rejects.toMatchObject({ code: 'protected_path' });
    }
    fs.linkSync(join(outside, 'secret.txt'), join(root, 'hard'));
    await write({ path: 'hard', content: 'x' });
    expect([text('hard'), text('../work-private/secret.txt')]).toEqual(['x', 'secret']);
  });
});

test('a ledger in the folder keeps every row, although another process opens it after a search', async () => {
  const { root, read, search, write, edit } = workspace();
  const ledger = join(root, 'runs.db');
  const { engine } = await setUp(() => 'done', {}, { threads: 0, ledger });
  const program = `import { createRuntime } from 'rookery';
    const runtime = await createRuntime({ threads: 0, ledger: process.argv[1] });
    console.log(JSON.stringify(await runtime.inspect('lead')));
    await runtime.close();`;
  const seenElsewhere = () => String(execFileSync(process.execPath, ['--input-type=module', '-e', program, ledger]));

  expect(await search({ pattern: 'lead' })).toBe('No matches.');
  seenElsewhere();
  await engine.runTask('Go', { taskId: 'after-the-search' });
  expect(seenElsewhere()).toContain('after-the-search');

  for (const path of ['runs.db', 'runs.db-wal', 'runs.db-shm']) {
    const args = { path, pattern: 's', content: 'x', old_text: 'SQLite', new_text: 'x' };
    for (const use of [read, search, write, edit]) {
      await expect(use(args), path).rejects.toMatchObject({ code: 'protected_path' });
    }
  }
});

describe('list_files', () => {
  const files = {
    '.gitignore': '*.log\ndist/\n',
    'a.log': '',
    'dist/out.js': '',
    'node_modules/x/i.js': '',
    'src/.gitignore': '!keep.log',
    'src/deep/b.ts': '',
    'src/keep.log': '',
    'src/other.log': '',
  };

  test('leaves out what git ignores, unless it is asked for by name', async () => {
    const { list } = workspace(files);
    expect(await list({})).toBe('.gitignore\nsrc/\nsrc/.gitignore\nsrc/deep/\nsrc/deep/b.ts\nsrc/keep.log');
    expect(await list({ path: 'src', depth: 1 })).toBe('src/.gitignore\nsrc/deep/\nsrc/keep.log');
    expect(await list({ path: 'dist' })).toBe('dist/out.js');
  });

  test('takes a glob from the root, from the folder, or for a name at any depth', async () => {
    const { list } = workspace(files);
    for (const glob of ['*.ts', 'src/**/*.{ts,js}', 'deep/*', './deep/*']) {
      expect(await list({ path: 'src', glob }), glob).toBe('src/deep/b.ts');
    }
  });

  test('comes in pages', async () => {
    const { list } = workspace(Object.fromEntries(Array.from({ length: 501 }, (_, i) => [`f${1000 + i}`, ''])));
    expect(await list({})).toMatch(/f1499\n\[There are more\. Continue with offset 500\.\]$/);
    expect(await list({ offset: 500 })).toBe('f1500');
  });
});

describe('read_file', () => {
  test('gives pages that join to the file, however long its lines', async () => {
    const { root, read } = workspace();
    const line = fc.tuple(fc.constantFrom('a', 'é', '😀b'), fc.constantFrom(0, 3, 15_000, 39_999, 40_000, 90_000));
    const property = fc.asyncProperty(
      fc.array(line, { maxLength: 6 }),
      fc.integer({ min: 1, max: 4 }),
      async (lines, limit) => {
        const whole = `x${lines.map(([unit, times]) => unit.repeat(times)).join('\n')}`;
        fs.writeFileSync(join(root, 'f'), whole);
        let joined = '';
        for (let next = { offset: 1 }; next; ) {
          const page = await read({ path: 'f', limit, ...next });
          const more = page.match(/\[There is more\. Continue with offset (\d+)(?: and column (\d+))?\.\]$/);
          expect(page.length).toBeLessThan(41_000);
          joined += more ? page.slice(0, more.index - (more[2] ? 1 : 0)) : page;
          next = more && { offset: Number(more[1]), column: Number(more[2] ?? 1) };
        }
        expect(joined === whole).toBe(true);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test('says what is wrong with a file that it cannot show', async () => {
    const utf16 = Buffer.from('\ufeffnaïve', 'utf16le');
    const { root, read } = workspace({ bin: Buffer.of(1, 0, 2), empty: '', two: 'a\nb\n', utf16 });
    execFileSync('mkfifo', [join(root, 'pipe')]);
    expect(await read({ path: 'utf16' })).toBe('naïve');
    expect(await read({ path: 'empty' })).toBe('[The file is empty.]');
    await expect(read({ path: 'bin' })).rejects.toThrow('bin is a binary file of 3 bytes');
    await expect(read({ path: 'pipe' })).rejects.toThrow('pipe is not a regular file');
    await expect(read({ path: '.' })).rejects.toThrow('is a folder');
    await expect(read({ path: 'two', offset: 3 })).rejects.toThrow('two ends at line 2');
  });
});

describe('search_files', () => {
  test('gives the place of each match in the text files', async () => {
    const { search } = workspace({
      'a.ts': `${'filler\r\n'.repeat(20_000)}Needle\r\n`,
      'b.md': `${'x'.repeat(5_000)}needle${'y'.repeat(5_000)}`,
      'c.bin': '\0needle',
    });
    expect(await search({ pattern: 'needle$', ignore_case: true })).toBe('a.ts:20001: Needle');
    expect(await search({ pattern: '(?i)needle', glob: '*.md' })).toMatch(/^b\.md:1: …x{100}needley{194}…$/);
    expect(await search({ pattern: 'filler', path: 'a.ts', offset: 100 })).toMatch(/^a\.ts:101: .*offset 200\.\]$/s);
    await expect(search({ pattern: 'call(' })).rejects.toMatchObject({ code: 'bad_pattern' });
  });

  test('gives up on a pattern or a glob that would never finish', async () => {
    const { search, list } = workspace({ ['a'.repeat(200)]: `${'a'.repeat(60)}!`, ok: 'aa' });
    expect(await search({ pattern: '^(a+)+$' })).toMatch(/^ok:1: aa\n\[The pattern was too slow to finish in a+\.\]$/);
    await expect(search({ pattern: '^(a+)+b' })).rejects.toMatchObject({ code: 'slow_pattern' });
    await expect(list({ glob: `${'*a'.repeat(20)}b` })).rejects.toMatchObject({ code: 'slow_pattern' });
  });
});

describe('edit_file', () => {
  test('replaces one exact piece, and keeps the mark, the line endings and the mode', async () => {
    const { root, edit, text } = workspace({ f: '\ufeffone\r\ntwo\r\nthree\r\n' });
    fs.chmodSync(join(root, 'f'), 0o751);
    await edit({ path: 'f', old_text: 'one\ntwo', new_text: '$&\n2' });
    expect(text('f')).toBe('\ufeff$&\r\n2\r\nthree\r\n');
    expect(fs.statSync(join(root, 'f')).mode & 0o777).toBe(0o751);
    expect(fs.readdirSync(root)).toEqual(['f']);
  });

  test('changes nothing unless the piece is there once, or all are meant', async () => {
    const { edit, text } = workspace({ f: 'a a', latin: Buffer.from('a é', 'latin1') });
    const args = { path: 'f', old_text: 'a', new_text: 'b' };
    await expect(edit(args)).rejects.toMatchObject({ code: 'many_matches' });
    await expect(edit({ ...args, old_text: 'z' })).rejects.toMatchObject({ code: 'no_match' });
    await expect(edit({ ...args, path: 'latin' })).rejects.toThrow('not UTF-8');
    expect(await edit({ ...args, replace_all: true })).toBe('Made 2 replacements in f.');
    expect(text('f')).toBe('b b');
  });

  test('loses none of several edits that come at once', async () => {
    const { edit, text } = workspace({ f: 'abcdef' });
    await Promise.all(
      [...'abcdef'].map((letter) => edit({ path: 'f', old_text: letter, new_text: letter.toUpperCase() })),
    );
    expect(text('f')).toBe('ABCDEF');
  });
});

describe('files as people save them', () => {
  test('an edit matches across mixed line endings, and each line keeps its own', async () => {
    const { edit, text } = workspace({ f: 'a\r\nb\nc\r\nd\r\ne\n' });
    await edit({ path: 'f', old_text: 'a\nb\r\nc', new_text: 'A\nB\nC\nnew' });
    await edit({ path: 'f', old_text: 'd\r', new_text: 'D\r' });
    expect(text('f')).toBe('A\r\nB\nC\r\nnew\r\nD\r\ne\n');
  });

  test.each([
    ['a byte order mark', (text) => Buffer.from(`\ufeff${text}`)],
    ['UTF-16LE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['UTF-16BE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
    ['CRLF', (text) => Buffer.from(text.replaceAll('\n', '\r\n'))],
  ])('a write and an edit keep %s', async (_, encode) => {
    const { root, write, edit } = workspace({ f: encode('café\n') });
    await write({ path: 'f', content: 'café\nthé\n' });
    await edit({ path: 'f', old_text: 'thé', new_text: 'maté\n😀' });
    expect(fs.readFileSync(join(root, 'f'))).toEqual(encode('café\nmaté\n😀\n'));
  });

  test('bytes that the text would not give back are never replaced', async () => {
    const files = { latin: Buffer.from('café', 'latin1'), unmarked: Buffer.from('cafe', 'utf16le') };
    const { root, write } = workspace(files);
    for (const [path, bytes] of Object.entries(files)) {
      await expect(write({ path, content: 'x' })).rejects.toMatchObject({ code: 'binary_file' });
      expect(fs.readFileSync(join(root, path))).toEqual(bytes);
    }
  });

  test('source with a NUL is text, and an empty search names the binary files', async () => {
    const { search, edit, text } = workspace({ 'a.js': "const separator = '\0';", 'b.bin': '\0\0\0word' });
    expect(await search({ pattern: 'separator' })).toMatch(/^a\.js:1: /);
    expect(await search({ pattern: 'word' })).toBe('No matches.\n[Binary files were not searched: b.bin.]');
    await edit({ path: 'a.js', old_text: 'const', new_text: 'let' });
    expect(text('a.js')).toBe("let separator = '\0';");
  });

  test('a very long line matches once, wherever the word is, and has one start and one end', async () => {
    const { root, search } = workspace();
    for (const at of [2 ** 20 - 100_002, 2 ** 20 - 2, 2_500_000]) {
      fs.writeFileSync(join(root, 'f'), `<${';'.repeat(at)}word${';'.repeat(1_200_000)}>\nword`);
      expect((await search({ pattern: 'word' })).match(/^f:\d/gm)).toEqual(['f:1', 'f:2']);
    }
    expect(await search({ pattern: '^;' })).toBe('No matches.');
    expect(await search({ pattern: ';$' })).toBe('No matches.');
    expect((await search({ pattern: ';' })).match(/^f:\d/gm)).toEqual(['f:1']);
  });

  test('a glob finds folders and files whose names look like glob syntax', async () => {
    const paths = ['[id]/(shop)/a.ts', '[[...all]]/a.ts', '{{name}}/a.ts', '{a,b}/a.ts', 'c++ (old)/a.ts', '@x/a.ts'];
    const { list } = workspace(Object.fromEntries([...paths, 'pages/[id].tsx'].map((path) => [path, ''])));
    for (const path of paths) {
      for (const name of ['*.ts', '**/*.[jt]s', 'a.{js,ts}'])
        expect(await list({ glob: `${dirname(path)}/${name}` }), name).toBe(path);
    }
    expect(await list({ glob: '[id].*' })).toBe('pages/[id].tsx');
  });
});

describe('write_file replaces only what the model has seen', () => {
  const read = (more = {}) => ({ name: 'read_file', args: { path: 'f', ...more } });
  const write = { name: 'write_file', args: { path: 'f', content: 'new' } };
  const edit = { name: 'edit_file', args: { path: 'f', old_text: 'two', new_text: '2' } };

  /** Each argument of `ask` is a task of one round, with those calls. It gives the last call's result. */
  async function engineOver(content) {
    const { root, tools, text } = workspace({ f: content });
    const script = ({ round, prompt }) => (round === 0 ? { toolCalls: JSON.parse(prompt) } : 'done');
    const allowed = tools.map((each) => ({ ...each, needsApproval: false }));
    const { engine, server } = await setUp(script, { tools: allowed }, { threads: 0 });
    async function ask(...rounds) {
      let last = '';
      for (const calls of rounds)
        last = (await engine.runTask(JSON.stringify([calls].flat()))).toolResults.at(-1).result;
      return last;
    }
    return { ask, text, server, save: (saved) => fs.writeFileSync(join(root, 'f'), saved) };
  }

  test('every page must have been read, before the reply that writes', async () => {
    const { ask, text } = await engineOver('one\ntwo\nthree\n');
    expect(await ask(write)).toContain('you have not read f.');
    expect(await ask(read({ limit: 1 }), read({ offset: 3 }), write)).toContain('not read f from line 2 on');
    expect(await ask([read({ offset: 2, limit: 1 }), write])).toContain('not_read');
    expect(text('f')).toBe('one\ntwo\nthree\n');
    expect(await ask(write)).toBe('Wrote 3 bytes to f.');
  });

  test("the model's own changes need no new read, and a person's do, even under an edit", async () => {
    const { ask, save, text } = await engineOver('one two');
    expect(await ask(edit, write)).toContain('not_read');
    save('two three');
    expect(await ask(read(), edit, write, write)).toBe('Wrote 3 bytes to f.');
    save('two and mine');
    expect(await ask(write)).toContain('file_changed');
    await ask(edit, write);
    expect(text('f')).toBe('2 and mine');
  });

  test('a file in which a key was hidden can be edited, and not replaced', async () => {
    const { ask, save, text, server } = await engineOver('');
    save(`${server.model.apiKey} two`);
    expect(await ask(read(), write)).toContain('holds a secret');
    await ask(edit);
    expect(text('f')).toBe(`${server.model.apiKey} 2`);
  });
});
