import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { toolsFrom } from 'rookery';
import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { caller } from './support.js';

/** A user's folder with the package installed. Gives the path of the first file. */
function project(files) {
  const dir = join(tempDir(), 'my project #1');
  mkdirSync(join(dir, 'node_modules'), { recursive: true });
  symlinkSync(resolve('.'), join(dir, 'node_modules/rookery'));
  symlinkSync(resolve('node_modules/zod'), join(dir, 'node_modules/zod'));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  return join(dir, Object.keys(files)[0]);
}

const made = (name) => `tool({ name: '${name}', description: '', execute: () => '${name}' })`;
const namesIn = async (files) => (await toolsFrom(project(files))).map(({ name }) => name).sort();

test('TypeScript with import and export loads in a CommonJS package, and its transforms run', async () => {
  const tools = await toolsFrom(
    project({
      'tools.ts': `
        import { tool } from 'rookery';
        import { z } from 'zod';
        import { Step } from './step.js';
        const step: number = Step.Decade;
        export const later = tool({
          name: 'later', description: 'Adds a decade', replay: 'safe', timeoutMs: 9000,
          parameters: z.object({ day: z.iso.date().transform((text) => new Date(text)) }),
          execute: ({ day }) => day.getUTCFullYear() + step,
        });`,
      'step.ts': 'export enum Step { Decade = 10 }',
      'package.json': '{ "type": "commonjs" }',
    }),
  );
  expect(tools).toMatchObject([{ description: 'Adds a decade', replay: 'safe', timeoutMs: 9000 }]);
  const { call } = await caller();
  expect((await call(tools, 'later', { day: '2020-05-05' })).result).toBe(2030);
  expect((await call(tools, 'later', { day: 'soon' })).text).toMatch(/^The arguments for later are invalid: day: /);
  expect((await call([{ ...tools[0], name: 'renamed' }], 'renamed', { day: '2001-05-05' })).result).toBe(2011);
});

test('tools are found by name, as the default, and in arrays and registries, each once', async () => {
  const source = `
    import { tool, ToolRegistry } from 'rookery';
    export const a = ${made('a')};
    export const list = [a, ${made('b')}];
    export const registry = new ToolRegistry([${made('c')}]);
    export const other = { size: 1 }, nothing = null;
    export default ${made('d')};`;
  expect(await namesIn({ 'tools.js': source })).toEqual(['a', 'b', 'c', 'd']);
});

test.each(['tools.ts', 'tools.js'])('%s in a CommonJS package has import.meta, and the same Rookery', async (name) => {
  const source = `
    import { tool } from 'rookery';
    const execute = async () => [import.meta.url, (await import('rookery')).tool === tool];
    export default tool({ name: 'look', description: '', execute });`;
  const tools = await toolsFrom(project({ [name]: source, 'package.json': '{ "type": "commonjs" }' }));
  const { call } = await caller();
  expect((await call(tools, 'look', {})).result).toEqual([expect.stringContaining(`%231/${name}`), true]);
});

test.each([
  ['await 1;', /await at the top level: rename your file to \.mts or \.mjs, or set "type": "module"/],
  ['import "modern";', /modern.*rename your file to \.mts or \.mjs, or set "type": "module"/s],
])('what needs an ES module is refused with advice that works: %s', async (line, advice) => {
  const source = `import { tool } from 'rookery'; ${line} export default ${made('a')};`;
  const modern = {
    'node_modules/modern/package.json': '{ "exports": { "import": "./index.mjs" } }',
    'node_modules/modern/index.mjs': '',
  };
  await expect(namesIn({ 'tools.ts': source, 'package.json': '{}', ...modern })).rejects.toThrow(advice);
  expect(await namesIn({ 'tools.mts': source, 'package.json': '{}', ...modern })).toEqual(['a']);
  expect(await namesIn({ 'tools.ts': source, 'package.json': '{ "type": "module" }', ...modern })).toEqual(['a']);
});

test('CommonJS loads too', async () => {
  const source = `const { tool } = require('rookery'); module.exports = { a: ${made('a')}, rest: [${made('b')}] };`;
  expect(await namesIn({ 'tools.cjs': source })).toEqual(['a', 'b']);
});

test.each([
  ['export const one = 1;', /exports no tool/],
  ['throw new Error("no database")', /tools\.mjs could not be loaded: no database/],
  ['import "./absent.js"', /Cannot find module .*absent\.js/],
  ['process.exit(2)', /could not be loaded: .*code: 2/],
  [`import { tool } from 'rookery'; export default [${made('a')}, ${made('a')}]`, /named a is already/],
])('a module that cannot serve is refused with the cause: %s', async (source, message) => {
  await expect(namesIn({ 'tools.mjs': source })).rejects.toMatchObject({
    code: 'tool_load_failed',
    message: expect.stringMatching(message),
  });
});

test('a wrong location or option is refused by name', async () => {
  await expect(toolsFrom('absent.ts')).rejects.toThrow(`There is no file at ${resolve('absent.ts')}`);
  await expect(toolsFrom(new URL('data:text/javascript,'))).rejects.toThrow('must be a file: URL or a path');
  await expect(toolsFrom('a.ts', { isolate: 'process' })).rejects.toThrow('Did you mean isolation?');
  await expect(toolsFrom('a.ts', { memoryMb: 64 })).rejects.toThrow("memoryMb needs isolation: 'process'");
});
