import * as check from '../core/check.js';
import type { PerTask } from '../core/customer.js';
import type { Tool, ToolContext } from '../core/engine.js';
import { describeError, RookeryError } from '../core/errors.js';
import { NOTEBOOK, type Notebook } from '../core/notebook.js';
import { inCopy, perTaskExecute, withReach } from './isolated.js';
import { Workspace } from './paths.js';
import { listFiles, PAGE_LINES, readFile } from './read.js';
import { searchFiles } from './search.js';
import { commandTool } from './shell.js';
import { editFile, type Proposal, proposeEdit, proposeWrite, writeFile } from './write.js';

export interface WorkspaceOptions {
  /** Adds `write_file` and `edit_file`, each call of which waits for approval. */
  write?: boolean;
  /** Adds `run_command`, which runs in the sandbox that the engine's `code` options describe. Each call waits for approval. */
  shell?: boolean;
}

/** The key under which a tool that changes a file can say what a call would do. */
export const PREVIEW = Symbol.for('rookery.preview');

export type Previewed = Tool & { [PREVIEW]?: (args: never) => Promise<Proposal> };

interface Definition extends Omit<Tool, 'execute'> {
  run(workspace: Workspace, args: never, signal?: AbortSignal, notebook?: Notebook): Promise<string>;
  propose?(workspace: Workspace, args: never): Promise<Proposal>;
}

const text = (description: string) => ({ type: 'string', description });
const flag = (description: string) => ({ type: 'boolean', description });
const count = (minimum: number, description: string) => ({ type: 'integer', minimum, description });
const fields = (properties: object, required: string[] = []) => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
});

const FILE = text("The file's path from the workspace's root.");
const GLOB = text('Only files that match, such as *.ts or src/**/*.{js,json}.');

const READING: Definition[] = [
  {
    name: 'list_files',
    description: 'Lists the files and folders under a folder of the workspace, except those that git ignores.',
    parameters: fields({
      path: text("The folder. Defaults to the workspace's root."),
      glob: GLOB,
      depth: count(1, "How many levels to go down: 1 lists only the folder's own entries. Defaults to all."),
      offset: count(0, 'Entries to skip, to continue a long list.'),
    }),
    replay: 'safe',
    run: listFiles,
  },
  {
    name: 'read_file',
    description: 'Reads a text file of the workspace. A long one comes in pages.',
    parameters: fields(
      {
        path: FILE,
        offset: count(0, 'The first line to read, counting from 1.'),
        limit: count(1, `The most lines to read. Defaults to ${PAGE_LINES}.`),
        column: count(1, 'Where to start in the first line, to continue a very long one.'),
      },
      ['path'],
    ),
    replay: 'safe',
    run: readFile,
  },
  {
    name: 'search_files',
    description: "Finds the lines that match a pattern in the workspace's text files, as path:line: text.",
    parameters: fields(
      {
        pattern: { ...text('A JavaScript regular expression, matched against each line.'), minLength: 1 },
        path: text("The file or folder to search. Defaults to the workspace's root."),
        glob: GLOB,
        ignore_case: flag('Whether upper and lower case are the same.'),
        offset: count(0, 'Matches to skip, to continue a long list.'),
      },
      ['pattern'],
    ),
    replay: 'safe',
    run: searchFiles,
  },
];

const WRITING: Definition[] = [
  {
    name: 'write_file',
    description:
      'Creates a text file in the workspace, with any folders it needs, or replaces one that you have read in full.',
    parameters: fields({ path: FILE, content: text("The file's whole text.") }, ['path', 'content']),
    needsApproval: true,
    run: writeFile,
    propose: proposeWrite,
  },
  {
    name: 'edit_file',
    description: 'Replaces a piece of text in a file of the workspace.',
    parameters: fields(
      {
        path: FILE,
        old_text: {
          ...text('The exact text to replace. It must occur once, unless replace_all is set.'),
          minLength: 1,
        },
        new_text: text('What to put in its place.'),
        replace_all: flag('Whether to replace every occurrence.'),
      },
      ['path', 'old_text', 'new_text'],
    ),
    needsApproval: true,
    run: editFile,
    propose: proposeEdit,
  },
];

/** In words, and without the absolute path that Node's own message has. */
const FILE_FAULTS: Record<string, string> = {
  ENOENT: 'does not exist',
  ENOTDIR: 'names a file where a folder should be',
  EACCES: 'is not permitted',
  ELOOP: 'is a loop of links',
  ENAMETOOLONG: 'is too long a name',
  ERR_INVALID_ARG_VALUE: 'is not a valid path',
};

/** Tools that list, read and search one folder, and can reach nothing outside it. */
export function workspaceTools<Context = unknown>(
  dir: PerTask<string, Context>,
  options: WorkspaceOptions = {},
): Tool<unknown, Context>[] {
  check.orFunction(check.name)(dir, "workspaceTools's folder");
  check.shape({ write: check.boolean, shell: check.boolean } satisfies check.Checks<WorkspaceOptions>)(
    options,
    'options',
  );
  return typeof dir === 'string'
    ? toolsOver(new Workspace(dir), options)
    : toolsPerTask(dir as Exclude<PerTask<string>, string>, options);
}

const definitionsFor = ({ write }: WorkspaceOptions) => [...READING, ...(write ? WRITING : [])];

function toolsPerTask(folderFor: Exclude<PerTask<string>, string>, options: WorkspaceOptions): Tool[] {
  const made = new WeakMap<object, Promise<Tool[]>>();
  async function make(task: { context: unknown }): Promise<Tool[]> {
    const dir = await folderFor(task);
    check.name(dir, "the result of workspaceTools's folder");
    return toolsOver(new Workspace(dir), options);
  }
  const files = definitionsFor(options).map(({ run: _, propose: __, ...definition }) => definition);
  return [...files, ...(options.shell ? [commandTool('')] : [])].map((definition, index) => {
    const execute = perTaskExecute(async (task) => {
      const tools = made.get(task) ?? make(task);
      made.set(task, tools);
      return ((await tools)[index] as Tool).execute;
    });
    return Object.freeze({ ...definition, execute });
  });
}

function toolsOver(workspace: Workspace, options: WorkspaceOptions): Tool[] {
  const files = definitionsFor(options).map(({ run, propose, ...definition }) => {
    const execute = (args: { path?: string }, context?: ToolContext & { [NOTEBOOK]?: Notebook }) => {
      const { signal, workspace: copy, [NOTEBOOK]: notebook } = context ?? {};
      const own = workspace.at(inCopy(copy, workspace.root));
      const shared = propose || own === workspace ? undefined : own.sharedAt(args.path ?? '.');
      const given = shared ? { ...args, path: shared.path } : args;
      return run(shared?.workspace ?? own, given as never, signal, notebook).catch((error) => {
        const { code = '' } = describeError(error);
        throw code in FILE_FAULTS ? new RookeryError(code, `${args.path ?? '.'} ${FILE_FAULTS[code]}.`) : error;
      });
    };
    withReach(execute, { folder: workspace.root, edits: Boolean(propose) });
    const preview = propose && { [PREVIEW]: (args: never) => propose(workspace, args) };
    return Object.freeze({ ...definition, ...preview, execute });
  });
  return options.shell ? [...files, commandTool(workspace.root)] : files;
}
