import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CLI, envFor, runCli, startCli, startProcess } from '../support/cli.js';
import { serve, tempDir } from '../support/harness.js';

export const call = (name, args) => ({ toolCalls: [{ name, args }] });

export const delegate = (...tasks) => ({
  toolCalls: tasks.map((task) => ({ name: 'delegate', args: { agent: 'worker', task } })),
});

export const ask = (question) => call('ask_user', { question });

export const write = (path, content = 'new') => call('write_file', { path, content });

const quoted = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** A folder with these files, a scripted model, and ways to run the command line there. */
export async function project(script, files = {}) {
  const server = await serve(script);
  const cwd = tempDir();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const optionsWith = (options = {}) => ({ cwd, ...options, env: { ...envFor(server), ...options.env } });
  const cli = (args, options?) => runCli(args, optionsWith(options));
  return {
    server,
    cwd,
    cli,
    start: (args, options?) => startCli(args, optionsWith(options)),
    json: async (...args) => JSON.parse((await cli([...args, '--json'])).stdout),
    /** In a shell's pipeline, where `rookery` is the command line. */
    shell: (line) =>
      startProcess(
        ['sh', '-c', `rookery() { ${quoted(process.execPath)} ${quoted(CLI)} "$@"; }; ${line}`],
        optionsWith(),
      ),
    /** On a pseudo-terminal from util-linux's `script`. Both streams arrive as stdout, and stdin is the keyboard. */
    terminal(args, env = {}) {
      const line = `stty cols 100 rows 30; exec ${[process.execPath, CLI, ...args].map(quoted).join(' ')}`;
      const options = optionsWith({ input: null, env: { TERM: 'xterm', SHELL: '/bin/sh', ...env } });
      return startProcess(['script', '-qec', line, '/dev/null'], options);
    },
  };
}

/** Control characters but for tab and newline, and those that reorder text. */
export const ACTIVE = /[^\P{Cc}\t\n]|[\u202a-\u202e]/u;

export const UNRULY = 'a\x1b[2Jb\x1b]0;title\x07c\x9b31md\re\u202ef';

/** What a config file outside this repository imports in place of `rookery`. */
export const ROOKERY = new URL('index.js', pathToFileURL(CLI)).href;

/** A request's history, without the system prompt. */
export const said = ({ messages }) => messages.filter(({ role }) => role !== 'system').map(({ content }) => content);
