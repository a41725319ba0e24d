import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { needsSandbox } from '../support/sandbox.js';
import { call, delegate, project, write } from './support.js';

const command = (line) => call('run_command', { command: line });
const offered = ({ body }) => body.tools.map((tool) => tool.function.name);

describe('--shell', () => {
  test('allow runs a command with secrets and the ledger hidden, and undo takes its changes back', async (context) => {
    needsSandbox(context);
    const line = 'cat .env state.db; echo "key=$OPENAI_API_KEY."; rm old.txt; echo made > new.txt; exit 3';
    const files = { '.env': 'TOKEN=hunter2hunter2', 'old.txt': 'mine' };
    const { cli, server, cwd } = await project([command(line), 'Done.'], files);
    const ledger = ['--ledger', 'state.db'];
    expect((await cli(['run', 'Go', '--id', 'job', '--shell', 'allow', ...ledger])).code).toBe(0);
    const result = server.requests[1].last.content;
    expect(result).toMatch(/^Exit code 3\n.*key=\./s);
    expect(result).not.toMatch(/hunter2|SQLite/);
    expect(readFileSync(join(cwd, 'new.txt'), 'utf8')).toBe('made\n');

    expect((await cli(['undo', 'job', ...ledger])).code).toBe(0);
    expect(readFileSync(join(cwd, 'old.txt'), 'utf8')).toBe('mine');
    expect(existsSync(join(cwd, 'new.txt'))).toBe(false);
  });

  test('ask is not waived by --edits allow, and holds after a resume', async () => {
    const { start, cli, cwd } = await project([command('touch ran'), 'Done.']);
    const first = start(['run', 'Go', '--id', 'job', '--shell', 'ask', '--edits', 'allow', '--sandbox', 'none']);
    await first.until(/command: "touch ran"[\s\S]*rookery approve/);
    first.child.kill('SIGTERM');
    await first.exited;
    expect(existsSync(join(cwd, 'ran'))).toBe(false);
    await cli(['approve', '--all', 'job']);
    expect((await cli(['resume', 'job'])).code).toBe(0);
    expect(existsSync(join(cwd, 'ran'))).toBe(true);
  });

  test('under --edits off a command cannot write', async (context) => {
    needsSandbox(context);
    const { cli, server } = await project([command('touch ran'), 'Done.']);
    await cli(['run', 'Go', '--shell', 'allow', '--edits', 'off']);
    expect(server.requests[1].last.content).toContain('Read-only file system');
  });

  test('with no sandbox, only a run that asked for one is refused, before any request', async () => {
    const { cli, server } = await project(() => 'Done.');
    const env = { PATH: tempDir() };
    for (const flags of [
      ['--shell', 'ask'],
      ['--verify', 'true'],
    ])
      expect(await cli(['run', 'Go', ...flags], { env })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('There is no sandbox'),
      });
    expect(server.requests).toEqual([]);
    expect((await cli(['run', 'Go'], { env })).code).toBe(0);
    expect(offered(server.requests[0])).not.toContain('run_command');
  });

  test('is on by default in a terminal, unless there is no sandbox', async (context) => {
    needsSandbox(context);
    const { terminal, server } = await project(() => 'Done.');
    expect((await terminal(['run', 'Go']).exited).code).toBe(0);
    expect(offered(server.requests[0])).toContain('run_command');

    // The sandbox refuses a workspace that holds the home folder.
    const home = tempDir();
    const { code, stdout } = await terminal(['run', 'Go', '--workspace', home], { HOME: home }).exited;
    expect([code, stdout]).toEqual([0, expect.stringContaining('This run cannot run commands')]);
    expect(offered(server.requests[1])).not.toContain('run_command');
  });
});

test('--verify holds the lead in tool mode until the check passes, and not its workers', async () => {
  const { cli, server } = await project([delegate('Part'), 'Part done.', 'Done.', write('fixed'), 'Really done.']);
  const flags = ['--edits', 'allow', '--sandbox', 'none', '--verify', 'cat fixed'];
  expect(await cli(['run', 'Go', ...flags])).toMatchObject({ code: 0, stdout: 'Really done.\n' });
  expect(server.requests[2].last.content).toContain('Part done.');
  expect(server.requests[3].last.content).toMatch(/until this check passes\.\n\$ cat fixed\nExit code 1/);
});

test('a check that never passes ends the run at its limit of rounds', async () => {
  const { cli, server } = await project(() => 'Done.');
  const { code, stderr } = await cli(['run', 'Go', '--sandbox', 'none', '--verify', 'false', '--max-rounds', '2']);
  expect([code, stderr, server.requests.length]).toEqual([1, expect.stringContaining('max_rounds'), 2]);
});
