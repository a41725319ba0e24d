// What a run keeps when it is continued, by `resume` or by `run` with a known id.

import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { refuse } from '../../core/check.js';
import type { EngineOptions } from '../../core/engine.js';
import { digest } from '../../runtime/call/requests.js';
import { type Settings, settingsFor } from '../../runtime/options/settings.js';
import type { FixedOptions } from '../config.js';
import type { KnownRun, RunRecord, Server } from './record.js';

/** The recorded flags hold unless they are given anew. Refuses what would make it another run. */
export function continued(
  id: string,
  known: KnownRun,
  task: string,
  asked: RunRecord,
  config: FixedOptions,
): RunRecord {
  const was = known.record;
  const flags = { ...was.flags, ...asked.flags };
  const workspaceOf = ({ cwd, flags }: RunRecord) => {
    const path = resolve(cwd, flags.workspace ?? config.code?.workspace ?? '.');
    return existsSync(path) ? realpathSync(path) : path;
  };
  const changes = {
    task: (known.task ?? task) !== task,
    'config file': was.flags.config !== asked.flags.config,
    workspace: workspaceOf(was) !== workspaceOf({ ...asked, flags }),
    mode: (was.flags.mode ?? config.mode ?? 'tools') !== (flags.mode ?? config.mode ?? 'tools'),
    'choice of --isolate': was.flags.isolate !== flags.isolate,
    // The stored answer would seem to have passed this check, or to have come from these tools.
    '--verify': known.completed && was.flags.verify !== flags.verify,
    'MCP file': known.completed && was.flags.mcp !== flags.mcp,
  };
  for (const [what, changed] of Object.entries(changes))
    if (changed) refuse(`${id} was started with another ${what}: resume it, or choose another --id.`);
  return { ...was, flags };
}

/** A path may hold a key, so only its digest is recorded. */
function serverAt(url: string): Server {
  const { origin, pathname } = new URL(url);
  return { origin, path: digest(pathname.replace(/\/+$/, '')) };
}

/** Where each conversation goes: the lead's under `lead`, and a sub-agent's under its path, as in `lead/worker`. */
export function serversOf(options: EngineOptions): Record<string, Server> {
  const servers: Record<string, Server> = {};
  const seen = new Set<unknown>();
  function visit(name: string, settings: Settings): void {
    if (settings.model) servers[name] = serverAt(settings.model.baseURL);
    for (const [key, agent] of Object.entries(settings.subAgents ?? {})) {
      if (seen.has(agent)) continue;
      seen.add(agent);
      try {
        visit(`${name}/${key}`, settingsFor(agent, settings));
      } catch {
        // A sub-agent that cannot start sends nothing, and says why if it is ever called.
      }
    }
  }
  visit('lead', settingsFor(options));
  return servers;
}

/** A conversation moves to another server only if this command's own `--base-url` names that server. */
export function refuseMove(
  id: string,
  { servers = {} }: Pick<RunRecord, 'servers'>,
  now: Record<string, Server>,
  baseUrl?: string,
) {
  const same = (one: Server, other: Server) => one.origin === other.origin && one.path === other.path;
  for (const [name, to] of Object.entries(now)) {
    const from = servers[name];
    if (!from || same(from, to) || (baseUrl && same(serverAt(baseUrl), to))) continue;
    const whose = name === 'lead' ? id : `The sub-agent ${name.slice('lead/'.length)} of ${id}`;
    const where = from.origin === to.origin ? 'another path on that server' : to.origin;
    const advice = name === 'lead' ? ', or name the server with --base-url' : '';
    refuse(
      `${whose} has been using ${from.origin}, and its conversation would now go to ${where}: restore the base URL in the environment or the config file${advice}.`,
    );
  }
}
