// Stands in for a guide's reader: an empty folder, and terminals that run bash in it.
import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { CLI } from '../support/cli.js';

/** `npm install` links the packages of this checkout, so no registry is asked. `npx` saves the start of npm. */
const PROGRAMS = {
  npm: `[ "$1" = install ] || exit 2
shift
for name; do
  from="${resolve('node_modules')}/$name"
  case $name in git+*/rookery.git) name=rookery from="${resolve('.')}" ;; esac
  [ -d "$from" ] || { echo "$name is not installed in this checkout"; exit 1; }
  mkdir -p "$(dirname "node_modules/$name")" && ln -s "$from" "node_modules/$name"
done`,
  npx: `[ "$1" = rookery ] && [ -d node_modules/rookery ] || exit 2
shift
npm_lifecycle_event=npx exec node "${CLI}" "$@"`,
};

export function newReader() {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'rookery-guide-')));
  const [bin, variables, folder] = ['.bin', '.variables', '.folder'].map((name) => join(home, name));
  mkdirSync(bin);
  for (const [name, body] of Object.entries(PROGRAMS)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  writeFileSync(variables, '');
  writeFileSync(folder, home);
  const cwd = () => readFileSync(folder, 'utf8').trim();
  const env = { HOME: home, PATH: [bin, dirname(process.execPath), process.env.PATH].join(delimiter), LANG: 'C.UTF-8' };
  const running = new Set();

  function start(script) {
    // In a process group of its own, so that a signal reaches all of it, as Ctrl-C does.
    const options = { cwd: cwd(), env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] };
    const child = spawn('bash', ['-e', '-o', 'pipefail', '-c', `exec 2>&1\n${script}`], options);
    let unread = '';
    let heard = () => {};
    child.stdout.setEncoding('utf8').on('data', (text) => {
      unread += text;
      heard();
    });
    const terminal = {
      ended: new Promise((resolve, reject) => child.on('error', reject).on('close', resolve)),
      signal: (name) => process.kill(-child.pid, name),
      /** What it has printed since the last read, once that is so many lines or it has ended. */
      async read(lines = Infinity) {
        const enough = new Promise((resolve) => {
          heard = () => unread.split('\n').length > lines && resolve();
          heard();
        });
        await Promise.race([enough, terminal.ended]);
        const text = unread;
        unread = '';
        return text;
      },
      unread: () => unread,
    };
    running.add(terminal);
    child.on('close', () => running.delete(terminal));
    return terminal;
  }

  return {
    home,
    write(name, content) {
      const path = join(cwd(), name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    },
    /** The first terminal keeps its variables and its folder from one block to the next. */
    type: (commands) => start(`. "${variables}"\n${commands}\nexport -p > "${variables}"\npwd > "${folder}"`),
    /** Any other is new, and has only the folder. Its last command replaces the shell, so the exit code is that command's. */
    open: (commands) => start(commands.replace(/.*\n$/, 'exec $&')),
    unread: () => [...running].map((terminal) => terminal.unread()).join(''),
    async leave() {
      await Promise.all(
        [...running].map((terminal) => {
          try {
            terminal.signal('SIGKILL');
          } catch (error) {
            if (error.code !== 'ESRCH') throw error;
          }
          return terminal.ended;
        }),
      );
      rmSync(home, { recursive: true, force: true });
    },
  };
}
