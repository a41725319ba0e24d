// Which options a recording is replayed with, given a command line.
import { checkAgents, isItemAgent } from '../../agents/options.js';
import type { WorkerConfig } from '../../agents/types.js';
import { checkAgentShape } from '../../batch/agent.js';
import * as check from '../../core/check.js';
import type { EngineAgent } from '../../core/engine.js';
import type { RecordedNode } from '../../ledger/recording.js';
import type { Runtime, RuntimeOptions } from '../../open.js';
import { PORTABLE_FLAGS } from '../../replay/file/format.js';
import type { Casting } from '../../replay/stage.js';
import { fixed, readConfig } from '../config.js';
import { withAskUser } from '../run/ask-user.js';
import { isolatedOptions } from '../run/isolate.js';
import { mcpTools, optionsFor, withModel } from '../run/options.js';
import { type EngineFlags, recordIn } from '../run/record.js';

export interface Choice {
  config?: string;
  agent?: string;
  model?: string;
}

export interface Cast {
  runtime: RuntimeOptions;
  /** `isTrusted` is false for a file, whose flags must not choose what is loaded or started. */
  castingFor(root: RecordedNode, isTrusted: boolean, runtime: Runtime): Promise<Casting>;
}

const checkConfig: check.Check = (value, path) => {
  const { agents } = value as Partial<WorkerConfig>;
  if (agents === undefined) checkAgentShape(value, path);
  else checkAgents(agents, `${path}.agents`);
};

function agentNamed(agents: WorkerConfig['agents'], name: string | undefined, runId: string): EngineAgent {
  if (name === undefined)
    check.refuse(`${runId} is not a named agent's conversation: choose one of the file's agents with --agent.`);
  const agent = Object.hasOwn(agents, name) ? agents[name] : undefined;
  if (!agent) check.refuse(`The config file has no agent named ${name}. ${check.suggest(name, Object.keys(agents))}`);
  if (typeof agent === 'function' || isItemAgent(agent))
    check.refuse(`The agent ${name} is a function, which cannot be replayed.`);
  return agent;
}

const load = (path: string) =>
  readConfig<EngineAgent & Partial<WorkerConfig>>(
    path,
    checkConfig,
    'be engine options, or name agents as in `{ agents: { support } }`',
  );

export async function castFor(choice: Choice): Promise<Cast> {
  const given = choice.config === undefined ? undefined : await load(choice.config);
  const { compare, child } = (given?.others ?? {}) as Pick<Casting, 'compare' | 'child'>;
  check.shape({ compare: check.callback, child: check.callback })({ compare, child }, "The config file's export");
  const servers = new Map<string | undefined, ReturnType<typeof mcpTools>>();

  /** As `rookery run` puts it together. An MCP server is started only to list its tools. */
  async function leadOf(recorded: EngineFlags, runtime: Runtime): Promise<Casting> {
    const flags = { ...recorded, model: choice.model ?? (given?.main.model ? undefined : recorded.model) };
    const { main = {} } = given ?? (flags.config === undefined ? {} : await load(flags.config));
    const options = (flags.isolate ? isolatedOptions : optionsFor)(flags, await fixed(main));
    const listed = servers.get(`${flags.edits} ${flags.mcp}`) ?? mcpTools(runtime, flags);
    servers.set(`${flags.edits} ${flags.mcp}`, listed);
    return { agent: withAskUser(options, await listed), appliesFreely: flags.edits === 'allow', compare };
  }

  return {
    runtime: given?.runtime ?? {},
    async castingFor(root, isTrusted, runtime) {
      const flags = Object.entries(recordIn(root)?.flags ?? {}).filter(
        ([name]) => isTrusted || PORTABLE_FLAGS.includes(name),
      );
      if (recordIn(root) && !given?.main.agents) return leadOf(Object.fromEntries(flags), runtime);
      if (!given) return check.refuse(`A program ran ${root.id}: give its agent's options with --config.`);
      const { agents, ...own } = given.main;
      const agent = agents ? agentNamed(agents, choice.agent ?? root.agent, root.id) : own;
      return { agent: withModel({ model: choice.model }, agent), compare, child };
    },
  };
}
