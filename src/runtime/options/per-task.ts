// Options that are given as functions of a task's context.
import * as check from '../../core/check.js';
import type { Tool } from '../../core/engine.js';
import { messageOf } from '../../core/errors.js';
import { runHook } from '../../task/hooks.js';
import { awaitsTask, checkTools, listOf, settled } from '../../tools/tool-set.js';
import { forTaskOf } from '../../workspace/isolated.js';
import type { Services } from '../services.js';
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
export function settingsIn(context: unknown, settings: Settings, { logger, mcp }: Services): Promise<Settings> {
  const { promptFor, workspaceFor, toolLists, ...rest } = settings;
  const task = { context };

  async function given<T>(name: string, checkValue: check.Check, call: () => T): Promise<Awaited<T>> {
    try {
      const value = await call();
      checkValue(value, `the result of ${name}`);
      return value;
    } catch (cause) {
      const hint = context === undefined && cause instanceof TypeError ? ', for a task that has no context' : '';
      throw new Error(`${messageOf(cause)} (in the ${name} function${hint})`, { cause });
    }
  }

  async function toolsIn(list: Settings['toolLists'][number]): Promise<Tool[]> {
    const tools =
      typeof list === 'function'
        ? await given('tools', checkTools, () => list({ context, mcp: (server) => mcp.shared(server) }))
        : list;
    return Promise.all(
      [...(await settled(tools, context))].map(async (tool) => {
        const execute = await forTaskOf(tool)?.(task);
        return execute ? { ...tool, execute } : tool;
      }),
    );
  }

  return runHook('option', { stepMs: settings.timeouts.stepMs, logger }, async () => {
    const fixed: Settings = { ...rest, toolLists: await Promise.all(toolLists.map(toolsIn)) };
    if (promptFor) fixed.systemPrompt = await given('systemPrompt', check.string, () => promptFor(task));
    if (workspaceFor)
      fixed.code = { ...rest.code, workspace: await given('code.workspace', check.name, () => workspaceFor(task)) };
    checkOffer(fixed, 0);
    return fixed;
  });
}
