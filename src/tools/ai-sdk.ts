// Makes an AI SDK tool into one of Rookery's.
import type { Awaitable } from '../core/async.js';
import * as check from '../core/check.js';
import type { AiSdkTool, Tool } from '../core/engine.js';
import { messageOf } from '../core/errors.js';
import type { Schema } from '../core/schema.js';
import type { ToolOutcome } from '../core/steps.js';
import { encodeMessages } from '../models/ai-sdk/encode.js';
import { type ContentPart, content } from './content.js';
import { answering, errorOutcome, outcomeOf } from './outcome.js';
import { isStandard, validate } from './schema.js';
import { SERVING, type Serving } from './serving.js';
import { termsIn, waitFor } from './wait.js';

/** What the AI SDK's `jsonSchema()` and `zodSchema()` return. */
interface Wrapped {
  jsonSchema: Awaitable<Record<string, unknown>>;
  validate?(value: unknown): Awaitable<{ success: boolean; value?: unknown; error?: unknown }>;
}

type OutputPart = { type: string; text?: string; url?: string; mediaType?: string; filename?: string; data?: unknown };
type ModelOutput = { type: string; value?: unknown; reason?: string };
type Answered = { toolCallId: string; input: unknown; output: unknown };

interface Definition extends AiSdkTool {
  type?: string;
  id?: string;
  args?: object;
  isProviderExecuted?: boolean;
  description?: string | ((options: { context: unknown }) => string);
  outputSchema?: object;
  contextSchema?: object;
  strict?: boolean;
  inputExamples?: object[];
  providerOptions?: object;
  needsApproval?: boolean | ((input: unknown, options: object) => unknown);
  execute?(input: unknown, options: object): unknown;
  onInputStart?(options: object): unknown;
  onInputAvailable?(options: object): unknown;
  toModelOutput?(call: Answered): Awaitable<ModelOutput>;
}

type SdkFields = Pick<
  Definition,
  'type' | 'id' | 'args' | 'isProviderExecuted' | 'strict' | 'inputExamples' | 'providerOptions'
>;

const WRAPPED = Symbol.for('vercel.ai.schema');

/** What each tool was made from, by its `execute`, which a copy of it keeps. */
const definitions = new WeakMap<Tool['execute'], Definition>();

function definitionOf(tool: object | undefined): Definition | undefined {
  return tool && 'execute' in tool ? definitions.get(tool.execute as Tool['execute']) : undefined;
}

/** What a tool is to an AI SDK model beyond its description and schema. */
export function sdkFieldsOf(tool: object | undefined): SdkFields | undefined {
  const definition = definitionOf(tool);
  if (!definition) return undefined;
  const { type, id, args, isProviderExecuted, strict, inputExamples, providerOptions } = definition;
  return type === 'provider' ? { type, id, args, isProviderExecuted } : { strict, inputExamples, providerOptions };
}

export function isAiSdkTool(value: unknown): value is AiSdkTool {
  return check.isRecord(value) && 'inputSchema' in value;
}

function unwrapped(given: object): object {
  return typeof given === 'function' && !isStandard(given) ? given() : given;
}

/** Whether it cannot be described until a task begins: its description is a function of the context, or its schema a promise. */
export function needsTask(tool: AiSdkTool): boolean {
  const { jsonSchema } = unwrapped(tool.inputSchema ?? {}) as Wrapped;
  return typeof (tool as Definition).description === 'function' || jsonSchema instanceof Promise;
}

export async function settledFor(tool: AiSdkTool, context: unknown): Promise<AiSdkTool> {
  const { description } = tool as Definition;
  const schema = unwrapped(tool.inputSchema) as Wrapped;
  const inputSchema = WRAPPED in schema ? { ...schema, jsonSchema: await schema.jsonSchema } : schema;
  const told = typeof description === 'function' ? description({ context }) : description;
  return { ...tool, inputSchema, description: told } as Definition;
}

function schemaOf(given: object, path: string): Schema {
  check.is('a schema', (value) => Object(value) === value)(given, path);
  const schema = unwrapped(given);
  if (isStandard(schema) && !('jsonSchema' in schema['~standard']))
    check.refuse(
      `${path} cannot be converted to JSON Schema. Upgrade to zod 4.2, or wrap it in the AI SDK's zodSchema().`,
    );
  if (!(WRAPPED in schema)) return schema as Schema;
  const wrapped = schema as unknown as Wrapped;
  const json = wrapped.jsonSchema as Record<string, unknown>;
  if (!wrapped.validate) return json;
  async function validateValue(value: unknown) {
    const result = await wrapped.validate?.(value);
    return result?.success
      ? { value: result.value }
      : { issues: Object(result?.error).issues ?? [{ message: messageOf(result?.error) }] };
  }
  return { '~standard': { validate: validateValue, jsonSchema: { input: () => json } } };
}

function partOf({ type, text, url, mediaType = '', filename: name, data }: OutputPart): ContentPart {
  const tagged = check.isRecord(data) && !(data instanceof Uint8Array) ? data : { data, text, url };
  if (typeof tagged.text === 'string') return { type: 'text', text: tagged.text };
  const bytes = tagged.data instanceof ArrayBuffer ? new Uint8Array(tagged.data) : (tagged.data as string | undefined);
  const link = tagged.url && String(tagged.url);
  const found = bytes ?? (typeof link === 'string' && link.startsWith('data:') ? link : undefined);
  if (!found) return { type: 'text', text: link ? `[A file at ${link}]` : `[Left out: a part of type ${type}]` };
  return type.startsWith('image') || mediaType.startsWith('image')
    ? { type: 'image', data: found, mediaType }
    : { type: 'file', data: found, mediaType, name };
}

function outcomeOfOutput({ type, value, reason }: ModelOutput): ToolOutcome {
  if (type === 'execution-denied') return { failure: 'denied', content: reason ?? 'The call was denied.' };
  const outcome = outcomeOf(type === 'content' ? content((value as OutputPart[]).map(partOf)) : value);
  return type.startsWith('error') ? { ...outcome, failure: 'error' } : outcome;
}

/** What `toModelOutput` makes of a result, with the result itself as its value. */
async function shownOutcome(tool: Definition, call: Answered): Promise<ToolOutcome> {
  const own = outcomeOf(call.output);
  if (!tool.toModelOutput) return own;
  const value = own.json ? own.content : typeof call.output === 'string' ? JSON.stringify(own.content) : undefined;
  return { ...outcomeOfOutput(await tool.toModelOutput(call)), value };
}

/** The outcome of an AI SDK tool whose wait has been answered. Returns `undefined` for any other tool. */
export function outcomeOfAnswer(tool: object | undefined, call: Answered): Promise<ToolOutcome> | undefined {
  const definition = definitionOf(tool);
  return definition && shownOutcome(definition, call).catch(errorOutcome);
}

/** A streaming tool's results are each reported to listeners, and the last is returned for the model. */
async function lastOf(result: unknown, { report }: Serving, signal: AbortSignal): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>) {
    if (signal.aborted) break;
    report(last);
  }
  return last;
}

export function fromAiSdk(name: string, given: AiSdkTool, path: string): Tool {
  const tool = given as Definition;
  const { needsApproval, timeoutMs, replay } = tool;
  const contextSchema = tool.contextSchema && schemaOf(tool.contextSchema, `${path}.contextSchema`);
  const outputSchema =
    tool.execute || tool.type === 'provider'
      ? undefined
      : tool.outputSchema && schemaOf(tool.outputSchema, `${path}.outputSchema`);

  async function optionsFor(task: { context: unknown }) {
    const serving = (task as unknown as { [SERVING]: Serving })[SERVING];
    const checked = contextSchema ? await validate(contextSchema, task.context) : { value: task.context };
    if ('issues' in checked)
      throw new TypeError(`The task's context does not fit the tool's contextSchema: ${checked.issues}`);
    const messages = encodeMessages(await serving.messages(), { specificationVersion: 'v4', provider: '', origin: '' });
    const context = checked.value;
    return { serving, options: { toolCallId: serving.callId, messages, context, experimental_context: context } };
  }

  const execute: Tool['execute'] = async (input, task) => {
    if (tool.isProviderExecuted) throw new Error(`Only the provider of ${tool.id} can run it.`);
    const { serving, options: known } = await optionsFor(task);
    const options = { ...known, abortSignal: task.signal };
    await tool.onInputStart?.(options);
    await tool.onInputAvailable?.({ ...options, input });
    // The AI SDK leaves such a call to the client, which here answers a wait.
    if (!tool.execute) return waitFor({ schema: outputSchema });
    const output = await lastOf(tool.execute(input, options), serving, task.signal);
    if (!tool.toModelOutput || termsIn(output)) return output;
    return answering(await shownOutcome(tool, { toolCallId: serving.callId, input, output }));
  };
  definitions.set(execute, tool);
  return {
    name,
    description: (tool.description as string | undefined) ?? '',
    // A provider describes its own tools, and checks the calls of those that it runs.
    parameters: tool.isProviderExecuted ? undefined : schemaOf(tool.inputSchema, `${path}.inputSchema`),
    timeoutMs,
    replay,
    needsApproval:
      typeof needsApproval === 'function'
        ? async (input, task) => Boolean(await needsApproval(input, (await optionsFor(task)).options))
        : needsApproval,
    execute,
  };
}
