// Which folder an engine works in: its own copy, that of an engine above it, or the user's.
import { resolve } from 'node:path';
import { realPath } from '../../code/sandbox/paths.js';
import { refuse } from '../../core/check.js';
import type { Tool } from '../../core/engine.js';
import { closedError, RookeryError } from '../../core/errors.js';
import { inCopy, reachOf } from '../../workspace/isolated.js';
import type { Copy } from '../../workspace/snapshots/copy.js';
import { dependsOnTask } from '../options/per-task.js';
import { type Settings, settingsFor, toolsOf } from '../options/settings.js';
import type { Spawned } from './node.js';

/** The folder that an engine's code mode or workspace tools use. With several, it is the first that can be written to. */
function folderOf(settings: Settings): string | undefined {
  const reaches = [...toolsOf(settings).values()].flatMap((tool) => reachOf(tool) ?? []);
  const reach = reaches.find(({ edits }) => edits) ?? reaches[0];
  if (reach && settings.mode !== 'code') return reach.folder;
  const given = settings.code?.workspace ?? (settings.mode === 'code' ? '.' : undefined);
  return given && (realPath(given) ?? refuse(`code.workspace must exist, and ${resolve(given)} does not.`));
}

function nearestFolder(spawned: Spawned | undefined): string | undefined {
  return spawned && (folderOf(spawned.settings) ?? nearestFolder(spawned.parent));
}

const NO_FOLDER = 'isolate needs a folder to copy: give the engine or its parent workspaceTools, or code.workspace.';

/** Gives the engine its copy, if it has one, and resolves with settings in which code runs there. */
export async function isolate(spawned: Spawned, settings: Settings): Promise<Settings> {
  const { node, parent } = spawned;
  const { stores } = node.services;
  if (settings.isolate && parent) parent.node.hasIsolated = true;
  const { standIn } = node.tree;
  if (standIn && (settings.isolate || standIn.isolated.has(node.parentId ?? ''))) standIn.isolated.add(node.id);
  if (standIn) return settings;
  let copy = parent?.copy;
  if ((settings.isolate || copy) && settings.workspaceFor)
    refuse('A child of spawnChild cannot be isolated while code.workspace is a function: give it the folder itself.');
  if (settings.isolate && copy) {
    const usesDefault = settings.mode === 'code' && settings.code?.workspace === undefined;
    const folder = usesDefault ? undefined : folderOf(settings);
    if (folder && !inCopy(copy.folder, folder))
      refuse(`isolate cannot copy ${folder}, which is outside the folder that ${copy.engineId} is isolated in.`);
    copy = await (await stores.of(node.runId)).copyFor(node.id, copy);
  } else if (settings.isolate) {
    const folder = folderOf(settings) ?? nearestFolder(parent) ?? refuse(NO_FOLDER);
    copy = await (await stores.of(node.runId)).copyFor(node.id, folder);
    if (!inCopy(copy.folder, folder)) refuse(`${node.id} has a copy of ${copy.source}, not ${folder}: use another id.`);
  }
  spawned.copy = copy;
  if (!copy) {
    if (settings.subAgents && !dependsOnTask(settings))
      await checkSubAgents(spawned, settings, () => folderOf(settings) ?? nearestFolder(parent));
    return settings;
  }
  const given = settings.code?.workspace;
  const workspace = given === undefined ? copy.folder : (inCopy(copy.folder, realPath(given) ?? given) ?? given);
  return { ...settings, code: { ...settings.code, workspace } };
}

/** Throws now, and not at the first delegation, if a sub-agent's copy could not be made. */
async function checkSubAgents(
  spawned: Spawned,
  settings: Settings,
  above: () => string | undefined,
  seen = new Set<unknown>(),
): Promise<void> {
  for (const agent of Object.values(settings.subAgents ?? {})) {
    if (seen.has(agent) || !(agent.isolate || agent.subAgents)) continue;
    seen.add(agent);
    const own = settingsFor(agent, settings);
    if (dependsOnTask(own)) continue;
    const folder = () => folderOf(own) ?? above();
    if (agent.isolate) await spawned.node.services.stores.check(folder() ?? refuse(NO_FOLDER));
    else await checkSubAgents(spawned, own, folder, seen);
  }
}

/** An edit in a copy changes nothing of the user's, so it needs no approval. */
export function toolIn(copy: Copy | undefined, tool: Tool): Tool {
  const reach = copy && tool.needsApproval ? reachOf(tool) : undefined;
  return reach?.edits && inCopy(copy?.folder, reach.folder) ? { ...tool, needsApproval: false } : tool;
}

/** The engine's own copy, or `undefined` if it has none or only shares an ancestor's. */
export function ownCopy({ copy, node }: Spawned): Copy | undefined {
  return copy?.engineId === node.id ? copy : undefined;
}

export function copyOf(spawned: Spawned): Copy {
  if (spawned.node.services.closing) throw closedError();
  const copy = ownCopy(spawned);
  if (copy) return copy;
  throw new RookeryError('not_isolated', `${spawned.node.id} has no copy of its own: spawn it with isolate: true.`);
}

/** Half of a task's edits must not be applied. */
export function refuseIfWorking({ node }: Spawned, engineId: string): void {
  if ([...(node.services.nodes.get(engineId)?.subtree() ?? [])].some(({ current }) => current))
    throw new RookeryError('run_live', `${engineId} is still at work: wait for it, or stop it.`);
}
