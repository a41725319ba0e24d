import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ofType, setUp, tempDir } from '../support/harness.js';

export const F = '```';

export function block(code, tag = 'sh') {
  return `${F}${tag}\n${code}\n${F}`;
}

/** A temporary folder that holds these files. */
export function project(files = {}) {
  const folder = tempDir();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), String(content));
  }
  return folder;
}

export const GIT = 'git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false';

/** A project whose files are committed. */
export function repository(files = { 'a.txt': 'one\n' }) {
  const folder = project(files);
  execFileSync('sh', ['-c', `git init -q && git add -A && ${GIT} commit -qm first`], { cwd: folder, stdio: 'ignore' });
  return folder;
}

/** Runs one turn in code mode. Unless `code` says otherwise it is unconfined, so that the test runs without bubblewrap. */
export async function runCode(prompt, script, code = {}, engineOptions = {}, runtimeOptions = {}) {
  const options = { sandbox: 'none', workspace: project(), ...code };
  const parts = await setUp(
    script,
    { mode: 'code', code: options, ...engineOptions },
    { threads: 0, ...runtimeOptions },
  );
  const result = await parts.engine.runResponse(prompt);
  return {
    ...parts,
    result,
    workspace: options.workspace,
    nudges: ofType(parts.events, 'nudge').map((event) => event.name),
    outputs: result.toolResults.map((toolResult) => toolResult.result),
  };
}

/** A sandbox that runs nothing, for tests of many rounds. */
export const inert = { run: async () => ({ output: '', exitCode: 0 }) };

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}
