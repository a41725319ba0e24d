import { shellWith } from '../code/shell.js';
import { MAX_TIMER_MS } from '../core/check.js';
import type { Tool, ToolContext } from '../core/engine.js';
import { RookeryError } from '../core/errors.js';
import { SHELL, type Shell } from '../core/shell.js';
import { environmentSecrets } from '../models/config.js';
import { inCopy, withReach } from './isolated.js';

export const RUN_COMMAND = 'run_command';

/** `root` is a real path. */
export function commandTool(root: string): Tool {
  // For a program that calls the tool itself, with no engine.
  const ownShell = shellWith(undefined, { keys: environmentSecrets });
  const tool: Tool = {
    name: RUN_COMMAND,
    description:
      "Runs a bash command in the workspace's root, and gives its exit code and output. Long output is cut in the middle. " +
      'It has no input, and may have no network. Only files in the workspace carry over to the next command.',
    parameters: {
      type: 'object',
      properties: { command: { type: 'string', minLength: 1, description: 'The command, such as npm test.' } },
      required: ['command'],
      additionalProperties: false,
    },
    needsApproval: true,
    // The sandbox enforces `code.timeoutMs`. This only keeps `stepMs` from applying to the tool as well.
    timeoutMs: MAX_TIMER_MS,
    async execute({ command }: { command: string }, context?: ToolContext & { [SHELL]?: Shell }) {
      const shell = context?.[SHELL] ?? ownShell;
      const signal = context?.signal ?? new AbortController().signal;
      const { content, failure } = await shell(inCopy(context?.workspace, root) ?? root, command, signal);
      // An exit code is an answer, whatever it is: failing tests are what the model wanted to know about.
      if (failure && failure !== 'exit') throw new RookeryError('command_unfinished', content);
      return content;
    },
  };
  withReach(tool.execute, { folder: root, edits: false });
  return Object.freeze(tool);
}
