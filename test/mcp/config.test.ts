import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readMcpConfig } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { start, tempDir } from '../support/harness.js';
import { canned } from './support.js';

function save(content, name = 'mcp.json') {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return path;
}

const one = (entry) => JSON.stringify({ mcpServers: { a: entry } });
const beside = (rules) => JSON.stringify({ mcpServers: { a: { command: 'x' }, b: { command: 'x' } }, ...rules });
const plain = one({ command: 'npx', args: ['zoë', '8080'] });

test.each([
  ['a byte order mark', `\ufeff${plain}`],
  ['UTF-16', Buffer.from(`\ufeff${plain}`, 'utf16le')],
  ['comments and trailing commas', '// mine\r\n{"mcpServers": {"a": {"command": "npx", "args": ["zoë", "8080",],},},}'],
  ["VS Code's key", plain.replace('mcpServers', 'servers')],
  ['a number among the arguments', one({ command: 'npx ', args: ['zoë', 8080] })],
  ["other clients' keys", one({ type: 'stdio', command: 'npx', args: ['zoë', '8080'], description: 'x', env: null })],
  ['a disabled server', plain.replace('"a":', '"off":{"disabled":true,"url":1},"a":')],
])('a file with %s is read', async (_, content) => {
  expect(await readMcpConfig(save(content))).toEqual([{ name: 'a', command: 'npx', args: ['zoë', '8080'] }]);
});

test("variables are filled in, and a folder is found from the file's", async () => {
  vi.stubEnv('MCP_TOKEN', 't$&');
  onTestFinished(() => void vi.unstubAllEnvs());
  const path = save(`{ "mcpServers": {
    "far": { "serverUrl": "http://\${MCP_HOST:-localhost}/mcp", "headers": { "key": "\${env:MCP_TOKEN}" }, "env": {} },
    "near": { "command": "x", "cwd": "sub", "env": { "KEY": "\${MCP_TOKEN}", "DEBUG": true } } } }`);
  expect(await readMcpConfig(path)).toEqual([
    { name: 'far', url: 'http://localhost/mcp', headers: { key: 't$&' } },
    { name: 'near', command: 'x', cwd: join(dirname(path), 'sub'), env: { KEY: 't$&', DEBUG: 'true' } },
  ]);
});

test.each([
  ['{\n"mcpServers": {\n"a" {}}}', 'line 3 is not valid JSON'],
  ['{"mcpServers": {"a": {"command": "x"},\n"a": {"command": "y"}}}', 'line 2 repeats the key "a"'],
  ['{"a": {"command": "x"}}', 'it must hold { "mcpServers"'],
  [one({ command: 'x', arg: ['y'] }), 'a.arg is not an option. Did you mean args?'],
  [one({ command: 'x', args: '-y z' }), 'a.args must be an array'],
  [one({ command: 'x', disabled: 'true' }), 'a.disabled must be true or false'],
  [one({ command: 'x', disabledTools: 'rm' }), 'a.disabledTools must be an array'],
  [one({ command: 'x', tools: ['a'], includeTools: ['b'] }), 'a.includeTools is a second list'],
  [one({ command: 'x', envFile: 'none.env' }), /a\.envFile .*none\.env cannot be read \(ENOENT\)/],
  [
    beside({ deniedMcpServers: [{ serverCommand: ['x'] }] }),
    'deniedMcpServers can only be applied where it has a serverName',
  ],
  [
    beside({ allowManagedMcpServersOnly: true }),
    'allowManagedMcpServersOnly is a restriction that Rookery cannot apply',
  ],
  [one({ command: `\${MCP_UNSET}` }), 'a.command needs the environment variable MCP_UNSET'],
  [one({ type: 'ws', url: 'ws://localhost' }), "a.type must be 'stdio', 'http' or 'sse', not 'ws'"],
  [one({ url: 'localhost:3000' }), 'a.url must be an http: or https: URL'],
  [one({ url: 'http://localhost', headers: { key: 'a\nb' } }), 'a.headers.key has a line break'],
])('a wrong file is refused with the cause (%#)', async (content, message) => {
  await expect(readMcpConfig(save(content))).rejects.toThrow(message);
});

test('a path that is no string is refused, and not taken for a file descriptor', async () => {
  await expect(readMcpConfig(0)).rejects.toThrow("readMcpConfig's path must be a non-empty string, not 0.");
});

test.each([
  [{ disabledTools: ['wipe'], excludeTools: ['drop'] }, { excludeTools: ['wipe', 'drop'] }],
  [
    { disabled_tools: ['wipe'], enabled_tools: ['read'] },
    { excludeTools: ['wipe'], includeTools: ['read'] },
  ],
  [{ tools: { include: ['read'], exclude: ['wipe'] } }, { excludeTools: ['wipe'], includeTools: ['read'] }],
  [
    { blockedTools: ['wipe'], allowedTools: ['r*'] },
    { excludeTools: ['wipe'], includeTools: ['r*'] },
  ],
  [{ tools: ['read'] }, { includeTools: ['read'] }],
  [{ includeTools: [], disabledTools: [] }, { includeTools: [] }],
  [{ alwaysAllow: ['read'] }, { autoApprove: ['read'] }],
  [{ autoApprove: false }, { autoApprove: [] }],
  [{ trust: false }, { autoApprove: [] }],
  [{ default_tools_approval_mode: 'prompt' }, { needsApproval: true }],
  [{ trust: true, sandboxEnabled: false, tool_timeout_sec: 5, watchPaths: ['x'] }, {}],
])("an entry's %j is obeyed", async (keys, options) => {
  expect(await readMcpConfig(save(one({ command: 'x', ...keys })))).toEqual([{ name: 'a', command: 'x', ...options }]);
});

test.each([
  [{ mcp: { allowed: ['b'] } }, { b: {} }],
  [{ mcp: { excluded: ['a'] } }, { b: {} }],
  [{ allowedMcpServers: [] }, {}],
  [{ deniedMcpServers: [{ serverName: 'b' }] }, { a: {} }],
  [{ enabledMcpjsonServers: ['a'] }, { a: {} }],
  [{ projects: { [process.cwd()]: { disabledMcpServers: ['a'], enabledMcpjsonServers: [] } } }, { b: {} }],
  [
    { projects: { '/elsewhere': { disabledMcpServers: ['a'] } }, env: { MCP_ALLOW: '1' } },
    { a: {}, b: {} },
  ],
  [{ 'chat.mcp.access': 'none' }, {}],
  [
    { tools: { exclude: ['wipe', 'a__drop'] } },
    { a: { excludeTools: ['drop', 'wipe'] }, b: { excludeTools: ['wipe'] } },
  ],
  [
    { permissions: { deny: ['Bash(rm:*)', 'mcp__a__wipe', 'Mcp(a:drop)', 'mcp__b'], ask: ['mcp__a__edit'] } },
    { a: { excludeTools: ['wipe', 'drop'], needsApproval: true }, b: { excludeTools: ['*'] } },
  ],
  [{ permissions: { deny: ['mcp__*'] } }, { a: { excludeTools: ['*'] }, b: { excludeTools: ['*'] } }],
])("a file's rules about its servers are obeyed (%#)", async (rules, expected) => {
  const servers = Object.entries(expected).map(([name, options]) => ({ name, command: 'x', ...options }));
  expect(await readMcpConfig(save(beside(rules)))).toEqual(servers);
});

test.each([
  [{ type: 'ws', url: 'ws://localhost' }, "odd.type must be 'stdio', 'http' or 'sse'"],
  [{ command: 'x', sandboxEnabled: true }, 'odd.sandboxEnabled is a restriction'],
  [{ command: 'x', toolFilter: { rejected: ['w'] } }, 'odd.toolFilter is a restriction'],
  [{ command: 'x', tools: { wipe: { approval_mode: 'prompt' } } }, 'odd.tools.wipe is a restriction'],
  [{ command: 'x', env: { KEY: `\${input:key}` } }, 'odd.env.KEY needs input:key'],
])('an entry that only another client can run is left out with a warning (%#)', async (odd, reason) => {
  const warned = once(process, 'warning');
  const path = save(JSON.stringify({ mcpServers: { odd, old: { type: 'sse', url: 'http://localhost/sse' } } }));
  expect(await readMcpConfig(path)).toEqual([{ name: 'old', url: 'http://localhost/sse', transport: 'sse' }]);
  expect((await warned)[0].message).toContain(reason);
});

test("Codex's TOML is read, and so is an envFile", async () => {
  vi.stubEnv('MCP_TOKEN', 'hush');
  onTestFinished(() => void vi.unstubAllEnvs());
  const path = save(
    `[mcp_servers.near]
    command = "x"
    env_vars = ["MCP_TOKEN", "MCP_UNSET"]
    env = { B = "own" }
    envFile = ".env"
    disabled_tools = ["wipe"]
    [mcp_servers.far]
    url = "http://localhost/mcp"
    bearer_token_env_var = "MCP_TOKEN"
    http_headers = { a = "1" }
    env_http_headers = { b = "MCP_TOKEN" }
    [mcp_servers.off]
    enabled = false`,
    'config.toml',
  );
  writeFileSync(join(dirname(path), '.env'), 'A="from file"\nB=file');
  expect(await readMcpConfig(path)).toEqual([
    { name: 'near', command: 'x', env: { A: 'from file', B: 'own', MCP_TOKEN: 'hush' }, excludeTools: ['wipe'] },
    { name: 'far', url: 'http://localhost/mcp', headers: { a: '1', b: 'hush', Authorization: 'Bearer hush' } },
  ]);
  await expect(readMcpConfig(save('a = 1\nkey = hush', 'c.toml'))).rejects.toThrow(/line 2 is not valid TOML\.$/);
});

test('a tool that a file rules out is not offered, and a rule that fits no tool is logged', async () => {
  const tools = ['read.one', 'read.all', 'readXone', 'read.secret', 'wipe'].map((name) => ({ name }));
  const rules = { enabledTools: ['read.*'], disabledTools: ['a_read_secret', 'wpie'], alwaysAllow: ['*.one'] };
  const [server] = await readMcpConfig(save(one({ ...canned({ tools }), ...rules })));
  const { runtime, logs } = await start({ threads: 0 });
  expect((await runtime.mcp(server)).map(({ name, needsApproval }) => [name, needsApproval])).toEqual([
    ['a_read_one', false],
    ['a_read_all', true],
  ]);
  expect(logs.at(-1).message).toBe('MCP server a: excludeTools names no tool that the server has: wpie');
});
