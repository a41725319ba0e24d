import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readMcpConfig } from 'rookery';
import { expect, onTestFinished, test, vi } from 'vitest';
import { tempDir } from '../support/harness.js';

function save(content) {
  const path = join(tempDir(), 'mcp.json');
  writeFileSync(path, content);
  return path;
}

const one = (entry) => JSON.stringify({ mcpServers: { a: entry } });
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
  [one({ command: 'x', disabledTools: ['rm'] }), 'a.disabledTools is not supported'],
  [one({ command: `\${MCP_UNSET}` }), 'a.command needs the environment variable MCP_UNSET'],
  [one({ type: 'sse', url: 'http://localhost' }), "a.type must be one of 'stdio', 'http'"],
  [one({ url: 'localhost:3000' }), 'a.url must be an http: or https: URL'],
  [one({ url: 'http://localhost', headers: { key: 'a\nb' } }), 'a.headers.key has a line break'],
])('a wrong file is refused with the cause (%#)', async (content, message) => {
  await expect(readMcpConfig(save(content))).rejects.toThrow(message);
});

test('a path that is no string is refused, and not taken for a file descriptor', async () => {
  await expect(readMcpConfig(0)).rejects.toThrow("readMcpConfig's path must be a non-empty string, not 0.");
});
