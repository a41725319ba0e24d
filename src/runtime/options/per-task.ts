// Options that are given as functions of a task's context.
import * as check from '../../core/check.js';
import type { Tool } from '../../core/engine.js';
import type { Logger } from '../../core/logger.js';
import { runHook } from '../../task/hooks.js';
import { awaitsTask, checkTools, listOf, settled } from '../../tools/tool-set.js';
import { forTaskOf } from '../../workspace/isolated.js';
import { checkOffer, type Settings } from './settings.js';

export function dependsOnTask({ promptFor, workspaceFor, toolLists }: Settings): boolean {
  return (
    Boolean(promptFor ?? workspaceFor) ||
    toolLists.some((list) => typeof list === 'function' || awaitsTask(list) || [...listOf(list)].some(forTaskOf))
  );
}

/**
 * Calls each such function. One that throws, or returns a value that is invalid for its option, causes a `hook_failed`
 * error.
 */
export function settingsIn(context: unknown, settings: Settings, logger: Logger): Promise<Settings> {
  const { promptFor, workspaceFor, toolLists, ...rest } = settings;
  const task = { context };

  async function given<T>(name: string, checkValue: check.Check, value: T): Promise<Awaited<T>> {
    checkValue(await value, `the result of ${name}`);
    return await value;
  }

  async function toolsIn(list: Settings['toolLists'][number]): Promise<Tool[]> {
    const tools = typeof list === 'function' ? await given('tools', checkTools, list(task)) : list;
    return Promise.all(
      [...(await settled(tools, context))].map(async (tool) => {
        const execute = await forTaskOf(tool)?.(task);
        return execute ? { ...tool, execute } : tool;
      }),
    );
  }

  return runHook('option', { stepMs: settings.timeouts.stepMs, logger }, async () => {
    const fixed: Settings = { ...rest, toolLists: await Promise.all(toolLists.map(toolsIn)) };
    if (promptFor) fixed.systemPrompt = await given('systemPrompt', check.string, promptFor(task));
    if (workspaceFor)
      fixed.code = { ...rest.code, workspace: await given('code.workspace', check.name, workspaceFor(task)) };
    checkOffer(fixed, 0);
    return fixed;
  });
}
