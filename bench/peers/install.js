import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '../..');
const modules = join(import.meta.dirname, 'node_modules');
const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** A copy, not a link: Rookery must find the dependencies installed here, which were built for this Node. */
export function installRookery() {
  const missing = Object.keys(manifestOf(root).dependencies).filter((name) => !existsSync(join(modules, name)));
  if (missing.length > 0) throw new Error(`bench/peers lacks ${missing.join(', ')}. Run npm install there.`);
  execFileSync(process.execPath, ['scripts/build.js'], { cwd: root, stdio: 'inherit' });
  rmSync(join(modules, 'rookery'), { recursive: true, force: true });
  for (const name of ['package.json', 'dist']) {
    cpSync(join(root, name), join(modules, 'rookery', name), { recursive: true });
  }
}

export function versionOf(name) {
  const { version } = manifestOf(join(modules, name));
  if (name !== 'rookery' || !existsSync(join(root, '.git'))) return version;
  const commit = execFileSync('git', ['describe', '--always', '--dirty'], { cwd: root, encoding: 'utf8' });
  return `${version} (${commit.trim()})`;
}
