// The `tools` option, in each of its forms, as a list.
import * as check from '../core/check.js';
import type { Tool, Tools } from '../core/engine.js';
import { fromAiSdk, isAiSdkTool, needsTask, settledFor } from './ai-sdk.js';
import { ToolRegistry } from './registry.js';
import { checkTool } from './tool.js';

const isList = (tools: unknown): tools is Iterable<Tool> => Symbol.iterator in Object(tools);

/** Each is made once, so that its schema is converted once. */
const made = new WeakMap<object, Tool>();

function named(name: string, given: object, path: string): Tool {
  let tool = made.get(given);
  if (tool?.name !== name) {
    check.record(given, path);
    tool = isAiSdkTool(given) ? fromAiSdk(name, given, path) : { ...(given as Tool), name };
    checkTool(tool, path);
    made.set(given, tool);
  }
  return tool;
}

const isUnsettled = (tool: unknown) => isAiSdkTool(tool) && needsTask(tool);

/** Whether some of them can be described only once a task has begun. They are left out of `listOf` until `settled`. */
export function awaitsTask(tools: Tools): boolean {
  return !isList(tools) && Object.values(tools).some(isUnsettled);
}

export async function settled(tools: Tools, context: unknown): Promise<Iterable<Tool>> {
  if (isList(tools)) return tools;
  const entries = Object.entries(tools).map(async ([name, tool]) => [
    name,
    isAiSdkTool(tool) && needsTask(tool) ? await settledFor(tool, context) : tool,
  ]);
  return listOf(Object.fromEntries(await Promise.all(entries)));
}

export function listOf(tools: Tools, path = 'tools'): Iterable<Tool> {
  if (isList(tools)) return tools;
  return Object.entries(tools).flatMap(([name, tool]) =>
    isUnsettled(tool) ? [] : named(name, tool, `${path}.${name}`),
  );
}

const checkListed: check.Check = (value, path) => {
  if (isAiSdkTool(value))
    check.refuse(`${path} is an AI SDK tool, which has no name. Give an object: tools: { name: tool }.`);
  checkTool(value, path);
};

export const checkTools: check.Check = (value, path) => {
  if (value instanceof ToolRegistry) return;
  const isSet =
    check.isRecord(value) && !isList(value) && !(value instanceof Promise) && typeof value.execute !== 'function';
  if (isSet) listOf(value as Tools, path);
  else check.listOf(checkListed)(value, path);
};
