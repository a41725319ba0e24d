import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { PROVIDERS } from '../live/providers.js';
import { jsonLines, runCli, startProcess } from '../support/cli.js';
import { ofType, tempDir } from '../support/harness.js';
import { PROMPTS } from '../support/prompts.js';
import { APIS, SERVERS, sharedServer } from './support/matrix.js';
import { AFTER_TOOLS } from './support/replies.js';
import { modelAt } from './support/servers.js';

const cwd = process.cwd();
const npm = (script, env) => startProcess(['npm', 'run', '--silent', script], { cwd, env }).exited;
/** No key of the person who runs these tests may be spent. */
const NO_KEYS = { ...Object.fromEntries(PROVIDERS.map(({ prefix }) => [`${prefix}_API_KEY`, ''])), NO_COLOR: '1' };

describe.each(SERVERS)('$name', ({ launch }) => {
  const server = sharedServer(launch);

  test('npm start completes its tree, and restarts one reader', async () => {
    const { code, stdout, stderr } = await npm('start', {
      OPENAI_BASE_URL: modelAt(server).baseURL,
      ROOKERY_MODEL: 'tiny',
      ROOKERY_LEDGER: join(tempDir(), 'ledger.db'),
    });
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: `${AFTER_TOOLS}\n` });
    expect(stderr.match(/read_file.*LICENSE/g).length).toBeGreaterThanOrEqual(2);
    expect(stderr.match(/↻ restarted/g)).toHaveLength(1);
  });

  test.each(APIS)('rookery run completes a tree with delegation and tools: %s', async (api) => {
    const flags = ['--model', 'tiny', '--api', api, '--base-url', modelAt(server, api).baseURL, '--workspace', cwd];
    const { code, stdout, stderr } = await runCli(['run', PROMPTS.survey, '--json', ...flags]);
    expect(code, stderr).toBe(0);
    const results = (name) => ofType(jsonLines(stdout), 'tool_end').filter((event) => event.name === name);
    expect(results('read_file')).toMatchObject(Array(2).fill({ result: readFileSync('LICENSE', 'utf8') }));
    expect(results('delegate')).toMatchObject(Array(2).fill({ result: { status: 'completed', report: AFTER_TOOLS } }));
  });

  test('npm run test:live passes on all three APIs', async () => {
    const { code, stdout, stderr } = await npm('test:live', {
      ...NO_KEYS,
      OPENAI_API_KEY: 'local',
      OPENAI_BASE_URL: modelAt(server).baseURL,
      OPENAI_MODEL: 'tiny',
      ANTHROPIC_API_KEY: 'local',
      ANTHROPIC_BASE_URL: server.origin,
      ANTHROPIC_MODEL: 'tiny',
    });
    expect(code, stdout + stderr).toBe(0);
    for (const api of APIS) expect(stdout).toMatch(new RegExp(`✓.* tiny, ${api} `));
  });
});

test('npm run test:live fails with no key, and names the variables', async () => {
  const { code, stderr } = await npm('test:live', NO_KEYS);
  expect(code).toBe(1);
  expect(stderr).toMatch(/No provider key is set.*OPENAI_API_KEY, ANTHROPIC_API_KEY/);
});

test('npm run test:servers fails with no servers, and says how to get them', async () => {
  const { code, stderr } = await npm('test:servers', { ROOKERY_SERVERS: tempDir() });
  expect(code).toBe(1);
  expect(stderr).toContain('Run scripts/install-servers.sh');
});
