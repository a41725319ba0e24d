// Times an isolated child's copy of a repository beside `git worktree add`. Exits 1 if it takes over twice as long.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { createRuntime, workspaceTools } from 'rookery';

const options = { files: { type: 'string', default: '20000' }, rounds: { type: 'string', default: '5' } };
const { files, rounds } = parseArgs({ options }).values;
const top = mkdtempSync(join(tmpdir(), 'rookery-copy-'));
const repository = join(top, 'repository');
const SETTINGS = ['-c', 'user.name=Bench', '-c', 'user.email=bench@example.com', '-c', 'gc.auto=0'];
const git = (...args) => execFileSync('git', [...SETTINGS, ...args], { cwd: repository });
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function time(work) {
  const startedAt = performance.now();
  await work();
  return Math.round(performance.now() - startedAt);
}

try {
  for (let n = 0; n < Number(files); n++) {
    const folder = join(repository, `folder-${Math.floor(n / 100)}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${n}.js`), `export const value = '${randomBytes(16).toString('hex')}';\n`.repeat(36));
  }
  git('init', '--quiet');
  git('add', '.');
  git('commit', '--quiet', '--message', 'All');
  git('gc', '--quiet');

  const times = { worktree: [], first: [], later: [] };
  for (let round = 0; round < Number(rounds); round++) {
    times.worktree.push(await time(() => git('worktree', 'add', '--quiet', '--detach', join(top, `tree-${round}`))));
    const runtime = await createRuntime({ ledger: join(top, 'ledger.db') });
    // No request is made.
    const model = { name: 'unused', baseURL: 'http://127.0.0.1/v1', apiKey: 'none' };
    const lead = await runtime.spawn({ model, tools: workspaceTools(repository, { write: true }) });
    for (const kind of ['first', 'later'])
      times[kind].push(await time(() => lead.spawnChild({ isolate: true, inheritTools: true })));
    await runtime.close();
  }

  const ratio = (kind) => median(times[kind].map((ms, round) => ms / times.worktree[round]));
  const NAMES = { worktree: 'git worktree add', first: "a run's first copy", later: 'a later copy' };
  for (const [kind, name] of Object.entries(NAMES))
    console.log(`${name.padEnd(20)}${median(times[kind])} ms, ${ratio(kind).toFixed(2)}x (${times[kind].join(', ')})`);
  if (ratio('first') > 2 || ratio('later') > 2) process.exitCode = 1;
} finally {
  rmSync(top, { recursive: true, force: true });
}
