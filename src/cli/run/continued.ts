// What a run keeps when it is continued: by `resume`, by `run` with a known id, by a follow-up or by a chat.

import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { refuse } from '../../core/check.js';
import type { EngineOptions } from '../../core/engine.js';
import { runIdOf } from '../../core/ids.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { digest } from '../../runtime/call/requests.js';
import { agentsOf, isEngine, settingsAt } from '../../runtime/options/agents.js';
import { type Settings, settingsFor } from '../../runtime/options/settings.js';
import type { FixedOptions } from '../config.js';
import { type Hint, noSuchRun } from '../ledger.js';
import { topUpOf } from './budget.js';
import {
  type EngineFlags,
  FIRST_TASK,
  type KnownRun,
  promptOf,
  type RunRecord,
  recall,
  recordOf,
  type Server,
} from './record.js';

/** A known run's record with the flags that are given now, for a command that adds tasks to it. */
export async function takeUp(ledger: LedgerHandle, id: string, given: EngineFlags, hint: Hint) {
  if (id !== runIdOf(id)) refuse(`${id} is part of a run: continue ${runIdOf(id)} instead.`);
  const root = await ledger.call('node', { id });
  if (root?.kind === 'group') refuse(`${id} is a batch, which takes no follow-up. To finish it: ${hint('resume', id)}`);
  const known = await recall(ledger, id);
  if (!known) throw noSuchRun(id);
  // The recorded budget stays as it was first given, which is how the ledger knows to keep a later top-up.
  const { budget: _, budgetTokens: __, ...changes } = recordOf('', given).flags;
  const record = { ...known.record, flags: { ...known.record.flags, ...changes } };
  return { id, record, topUp: topUpOf(root?.budget, given), baseUrl: given.baseUrl };
}

/** Which of a run's tasks has this prompt: the latest, or else the first, if that completed. */
export async function taskMeant(ledger: LedgerHandle, id: string, { record, last, task }: KnownRun, prompt: string) {
  const taskId = last?.taskId ?? FIRST_TASK;
  if (task === prompt || (task === undefined && taskId === FIRST_TASK)) return { taskId, status: last?.status };
  if ((await promptOf(ledger, id, record, FIRST_TASK)) !== prompt)
    refuse(`${id} was started with another task: resume it, add this one with --continue, or choose another --id.`);
  const status = (await ledger.call('inspect', { runId: id, limit: 1 })).nodes[0]?.tasks[0]?.status;
  if (status !== 'completed')
    refuse(`A follow-up has taken the place of that task of ${id}: resume it, or add --continue.`);
  return { taskId: FIRST_TASK, status };
}

/** The recorded flags hold unless they are given anew. Refuses what would make it another run. */
export function continued(
  id: string,
  was: RunRecord,
  asked: RunRecord,
  config: FixedOptions,
  task: { isDone: boolean; isNew: boolean },
): RunRecord {
  const flags = { ...was.flags, ...asked.flags };
  const workspaceOf = ({ cwd, flags }: RunRecord) => {
    const path = resolve(cwd, flags.workspace ?? config.code?.workspace ?? '.');
    return existsSync(path) ? realpathSync(path) : path;
  };
  const changes = {
    'config file': was.flags.config !== asked.flags.config,
    workspace: workspaceOf(was) !== workspaceOf({ ...asked, flags }),
    mode: (was.flags.mode ?? config.mode ?? 'tools') !== (flags.mode ?? config.mode ?? 'tools'),
    'choice of --isolate': was.flags.isolate !== flags.isolate,
    // The stored answer would seem to have passed this check, or to have come from these tools.
    '--verify': task.isDone && was.flags.verify !== flags.verify,
    'MCP file': task.isDone && was.flags.mcp !== flags.mcp,
  };
  const advice = task.isNew ? 'leave that flag out, or start a new run' : 'resume it, or choose another --id';
  for (const [what, changed] of Object.entries(changes))
    if (changed) refuse(`${id} was started with another ${what}: ${advice}.`);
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
    for (const [index, { model }] of settings.standbys.entries())
      if (model) servers[`${name} (fallback ${index + 1})`] = serverAt(model.baseURL);
    for (const [key, agent] of Object.entries(settings.subAgents ?? {})) {
      if (seen.has(agent)) continue;
      seen.add(agent);
      try {
        visitEngine(`${name}/${key}`, settingsFor(agent, settings));
      } catch {
        // A sub-agent that cannot start sends nothing, and says why if it is ever called.
      }
    }
  }
  function visitEngine(name: string, settings: Settings): void {
    visit(name, settings);
    for (const [agent, path] of agentsOf(settings))
      if (!isEngine(settings, agent)) visit(`${name}/${path}`, settingsAt(settings, path));
  }
  visitEngine('lead', settingsFor(options));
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
    const whose = name.startsWith('lead/')
      ? `The sub-agent ${name.slice('lead/'.length)} of ${id}`
      : name.replace('lead', () => id);
    const where = from.origin === to.origin ? 'another path on that server' : to.origin;
    const advice = name === 'lead' ? ', or name the server with --base-url' : '';
    refuse(
      `${whose} has been using ${from.origin}, and its conversation would now go to ${where}: restore the base URL in the environment or the config file${advice}.`,
    );
  }
}
