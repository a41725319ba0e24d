import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';

export const LINES = 'one\ntwo\nthree\nfour\nfive\nsix\nseven\n';

export const sh = (cwd, line) => String(execFileSync('sh', ['-c', line], { cwd, stdio: 'pipe' }));

export const textIn = (folder, name) => fs.readFileSync(join(folder, name), 'utf8');

export function save(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
    fs.writeFileSync(join(folder, name), content);
  }
}

/** Each file's bytes and permissions, and each link's target. */
export function contents(folder, prefix = '') {
  const all = {};
  for (const entry of fs.readdirSync(join(folder, prefix), { withFileTypes: true })) {
    const [name, path] = [prefix + entry.name, join(folder, prefix, entry.name)];
    if (entry.name === '.rookery') continue;
    if (entry.isDirectory()) Object.assign(all, { [name]: 'folder' }, contents(folder, `${name}/`));
    else if (entry.isSymbolicLink()) all[name] = `-> ${fs.readlinkSync(path)}`;
    else all[name] = `${fs.statSync(path).mode.toString(8)} ${fs.readFileSync(path, 'latin1')}`;
  }
  return all;
}

export const edit = (old_text, new_text, path = 'a.txt') => ['edit_file', { path, old_text, new_text }];

export const create = (path, content = 'new\n') => ['write_file', { path, content }];

/** A model with a list of replies for each prompt. A function is given the results of the tools so far. */
export function byPrompt(plans) {
  return ({ messages }) => {
    const prompt = messages.find(({ role }) => role === 'user').content;
    const reply = plans[prompt][messages.filter(({ role }) => role === 'assistant').length] ?? 'Done.';
    const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
    return typeof reply === 'function' ? reply(results) : reply;
  };
}

export const idsIn = (reports) => reports.map((report) => JSON.parse(report).id);
