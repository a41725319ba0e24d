// JSON from a model is read as its schema says that it was meant, and never as a number that the model did not write.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tool, toolsFrom } from 'rookery';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { tempDir } from '../support/harness.js';
import { connect, converse, replyIn } from './streams.js';

const zodSchema = z.object({
  name: z.string(),
  n: z.number().optional(),
  flag: z.boolean().optional(),
  note: z.string().nullable().optional(),
  either: z.union([z.string(), z.number()]).optional(),
  rows: z.array(z.object({ size: z.number().optional() })).optional(),
});
const jsonSchema = z.toJSONSchema(zodSchema);

/** The JSON that the model wrote, and its value. With no value, it is refused. */
const CASES = [
  ['{"name":"a","n":null,"note":null}', { name: 'a', note: null }],
  ['{"name":"a","n":"2.5","flag":"false"}', { name: 'a', n: 2.5, flag: false }],
  ['{"name":"a","rows":"[{\\"size\\":\\"3\\"},{\\"size\\":null}]"}', { name: 'a', rows: [{ size: 3 }, {}] }],
  ['{"name":"[1]","either":"7","note":"null"}', { name: '[1]', either: '7', note: 'null' }],
  ['{"name":"1234567890123456789","n":9007199254740991}', { name: '1234567890123456789', n: 9007199254740991 }],
  ['{"name":"a","n":6.02e23}', { name: 'a', n: 6.02e23 }],
  ['{"name":null}'],
  ['{"name":"a","n":"two"}'],
  ['{"name":"a","n":1234567890123456789}'],
  ['{"name":"a","n":"1234567890123456789"}'],
  ['{"name":"a","rows":[{"size":-9007199254740993}]}'],
  ['{"name":"a","n":1e999}'],
];

const inline = (parameters) => [tool({ name: 'echo', description: '', parameters, execute: (args) => args })];

function fromModule() {
  const file = join(tempDir(), 'tools.mjs');
  const source = `import { tool } from '${new URL('../../dist/index.js', import.meta.url)}';
    export default tool({ name: 'echo', description: '', parameters: ${JSON.stringify(jsonSchema)}, execute: (args) => args });`;
  writeFileSync(file, source);
  return toolsFrom(file);
}

describe('arguments', () => {
  test.each([
    ['a zod schema', () => inline(zodSchema)],
    ['a JSON Schema', () => inline(jsonSchema)],
    ['a module', fromModule],
  ])('are mended or refused for a tool with %s', async (_, tools) => {
    const toolCalls = CASES.map(([args]) => ({ name: 'echo', args }));
    const { result } = await converse([{ toolCalls }, 'Done.'], {}, { tools: await tools() });
    expect(result.toolResults.map((each) => (each.isError ? undefined : each.result))).toEqual(
      CASES.map(([, value]) => value),
    );
  });

  test.each([
    [{ patternProperties: { '^id': { type: 'string' } }, additionalProperties: { type: 'number' } }],
    [{ anyOf: [{ properties: { id: { type: 'number' } } }, { additionalProperties: { type: 'string' } }] }],
  ])('that %j takes as they are stay unchanged', async (schema) => {
    const script = [{ toolCalls: [{ name: 'echo', args: { id: '7' } }] }, 'Done.'];
    expect((await converse(script, {}, { tools: inline({ type: 'object', ...schema }) })).ran).toEqual([{ id: '7' }]);
  });

  test.each(['1234567890123456789', '1234567890123456789012345'])(
    'that hold %s inside the JSON of a whole reply are refused, with advice',
    async (digits) => {
      const body = `{"content":[{"type":"tool_use","id":"a","name":"echo","input":{"n":${digits}}}],"stop_reason":"tool_use"}`;
      const { ran, bodies } = await converse([{ raw: [body] }, replyIn('anthropic', 'Done.')], { api: 'anthropic' });
      expect(ran).toEqual([]);
      expect(bodies[1].messages[2].content[0].content).toMatch(/too large to be read exactly: write it as a string/);
    },
  );
});

test('structured output is mended in the same way, and what is refused is repaired', async () => {
  const repaired = { name: 'repaired' };
  const { engine } = await connect(({ prompt }) => /^Case (.*)/.exec(prompt)?.[1] ?? JSON.stringify(repaired));
  for (const [json, value = repaired] of CASES) {
    expect((await engine.runTask(`Case ${json}`, { output: zodSchema })).output).toEqual(value);
  }
});
