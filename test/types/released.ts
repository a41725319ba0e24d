// What programs may have written against earlier releases.
import {
  createRuntime,
  type Engine,
  type EngineOptions,
  type Gate,
  type ItemResult,
  type Result,
  type Runtime,
  type RuntimeOptions,
  type Status,
  type Tool,
  type ToolContext,
  ToolRegistry,
  tool,
  type WorkerConfig,
} from 'rookery';
import { z } from 'zod';

declare const engine: Engine;
declare const status: Status;

const output = z.object({ team: z.string() });
type Ticket = z.infer<typeof output>;

const result = await engine.runTask('', { output });
if (result.output) result.output.team;
result.output?.team;

const untyped: Result = result;
const typed: Result<Ticket> = result;
({ ...typed, status }) satisfies Result<Ticket>;

interface Timed<Output> extends Result<Output> {
  ms: number;
}
interface Row extends ItemResult<number> {
  line: number;
}
({ ...result, ms: 1 }) satisfies Timed<Ticket>;

let latest = await engine.runTask('');
if (latest.status === 'budget_exceeded') latest = await engine.resume();
latest = untyped;

async function ask<T>(schema: z.ZodType<T>): Promise<Result<T>> {
  return engine.runTask('', { output: schema, onCompletion: (done: Result<T>) => done.text });
}
(await ask(output)).output?.team;

const search = tool({
  name: 'search',
  description: '',
  parameters: z.object({ query: z.string() }),
  execute: ({ query }, { signal }: ToolContext) => signal.aborted || query,
});
const tools: Tool[] = [search];
const gate: Gate = ({ name }) => (name === 'search' ? 'allow' : 'ask');
const options: EngineOptions = { tools: new ToolRegistry().register(search, ...tools), gate };
const config = { agents: { options, count: (input) => String(input).length } } satisfies WorkerConfig;
const settings: RuntimeOptions = config;

let runtime = await createRuntime({ agents: { first: options } });
runtime = await createRuntime({ agents: { second: options } });
runtime = await createRuntime(settings);
runtime = await createRuntime();
runtime satisfies Runtime;
await createRuntime({ ...config, agents: status === 'completed' ? { ...config.agents, options } : undefined });
await createRuntime({ agents: Object.fromEntries(['a', 'b'].map((name) => [name, { systemPrompt: name }])) });
await createRuntime({
  agents: {
    route: { prompt: (input: Ticket) => input.team, output, mode: 'code', tools: [search] },
    count: { run: (input: Ticket, item) => item.step('count', () => input.team.length), maxSteps: 1 },
  },
});
// @ts-expect-error a misspelt option is still refused
await createRuntime({ agents: { route: { model: 'gpt-4o', systemPromt: '' } } });

const rows: ItemResult<number>[] = await runtime.map(['a'], (text) => text.length);
rows.map((row, line): Row => ({ ...row, line }));
