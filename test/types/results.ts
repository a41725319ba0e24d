// `status === 'completed'` narrows `output`.
import type { Engine, Item, Runtime, TypedItemResult, TypedResult } from 'rookery';
import { z } from 'zod';
import { typeOf } from './exactly.js';

declare const runtime: Runtime;
declare const engine: Engine;
declare const item: Item;

const output = z.object({ team: z.string() });
type Ticket = z.infer<typeof output>;

const task = await engine.runTask('', { output });
if (task.status === 'completed') typeOf(task.output).is<Ticket>(true);
else typeOf(task.output).is<Ticket | undefined>(true);
// @ts-expect-error the status has not been checked
task.output.team;
// @ts-expect-error a result that has not failed may still be incomplete
if (task.status !== 'failed') task.output.team;

const { status, output: ticket } = await engine.runResponse('', { output });
if (status === 'completed') typeOf(ticket).is<Ticket>(true);

const streamed = await engine.stream('', { output }).result;
if (streamed.status === 'completed') typeOf(streamed.output).is<Ticket>(true);

await engine.runTask('', {
  output,
  onCompletion: (result) => result.status === 'completed' && typeOf(result.output).is<Ticket>(true),
});

const json = await engine.runTask('', { output: { type: 'object' } });
if (json.status === 'completed') typeOf(json.output).is<Record<string, unknown>>(true);

const plain = await engine.runTask('');
if (plain.status === 'completed') typeOf(plain.output).is<unknown>(true);

for (const row of await runtime.map(['a'], async (text) => text.length)) {
  if (row.status === 'completed') typeOf(row.output).is<number>(true);
  // @ts-expect-error a failed item has no output
  else row.output.toFixed();
}
for (const row of await runtime.map(['a'], { output })) {
  if (row.status === 'completed') typeOf(row.output).is<Ticket>(true);
}
for (const row of await runtime.map([1], { prompt: (n) => n.toFixed() })) {
  if (row.status === 'completed') typeOf(row.output).is<string>(true);
}
for await (const row of runtime.iter(['a'], (text) => text.length)) {
  if (row.status === 'completed') typeOf(row.output).is<number>(true);
}
for await (const row of runtime.iter(['a'], { output })) {
  if (row.status === 'completed') typeOf(row.output).is<Ticket>(true);
}
for (const row of await runtime.map(['a'], (text) => text.at(1))) {
  if (row.status === 'completed') typeOf(row.output).is<string | undefined>(true);
}

const measured = await runtime.agent('measure', (text: string) => text.length)('a');
if (measured.status === 'completed') typeOf(measured.output).is<number>(true);

const ended = await item.complete({ team: 'billing' });
if (ended.status === 'completed') typeOf(ended.output).is<Ticket>(true);

const teamOf = (result: TypedResult<Ticket> | TypedItemResult<Ticket>) =>
  result.status === 'completed' && result.output.team;
teamOf(task);
teamOf(ended);
