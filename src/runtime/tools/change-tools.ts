// What a model with isolated children can do with their work: read it, and merge it into its own folder.
import { RookeryError } from '../../core/errors.js';
import { childId } from '../../core/ids.js';
import type { FileChange } from '../../core/result.js';
import type { ToolAnswer } from '../../threads/protocol.js';
import type { CallContext } from '../call/context.js';
import type { Settings } from '../options/settings.js';
import { refuseIfWorking } from '../tree/isolation.js';
import type { Spawned } from '../tree/node.js';
import type { BuiltInTool } from './toolbox.js';

const PAGE_LENGTH = 16_000;
const MAX_LISTED = 100;

const ID = { type: 'string', minLength: 1, description: "The agent's id." };

export const APPLY_CHANGES = 'apply_changes';

function listed(changes: FileChange[]) {
  const more = changes.length - MAX_LISTED;
  return { changes: changes.slice(0, MAX_LISTED), ...(more > 0 && { moreChanges: more }) };
}

const answer = (value: object): ToolAnswer => ({ outcome: { content: JSON.stringify(value), json: true } });

/** A model can reach the copies of its own children, and no others. */
export async function childCopy({ node }: Pick<Spawned, 'node'>, name: string) {
  const store = await node.services.stores.of(node.runId);
  const copy = await store.findCopy(childId(node.id, name));
  if (!copy) throw new RookeryError('not_found', `You have no isolated agent with the id ${name.slice(0, 80)}.`);
  return copy;
}

/** For an isolated child's report. One that was stopped before it had a copy has changed nothing. */
export async function changesOf({ node }: CallContext, id: string) {
  if (node.tree.standIn) return node.tree.standIn.changesOf(id);
  const copy = await (await node.services.stores.of(node.runId)).findCopy(id);
  return listed((await copy?.changes()) ?? []);
}

const readChanges: BuiltInTool<{ id: string; offset?: number }> = {
  name: 'read_changes',
  description: 'Read what an isolated agent has changed in its copy of the workspace, as a unified diff.',
  parameters: {
    type: 'object',
    properties: { id: ID, offset: { type: 'integer', minimum: 0, description: 'Characters to skip.' } },
    required: ['id'],
    additionalProperties: false,
  },
  replay: 'safe',
  async perform({ id, offset = 0 }, { call }) {
    const diff = await (await childCopy(call, id)).review();
    const end = offset + PAGE_LENGTH;
    const more = end < diff.length ? `\n[${diff.length - end} more characters: call again with offset ${end}.]` : '';
    return { outcome: { content: diff ? diff.slice(offset, end) + more : `${id} has changed nothing.` } };
  },
};

const applyChanges: BuiltInTool<{ id: string }> = {
  name: APPLY_CHANGES,
  description:
    "Merge an isolated agent's changes into your workspace, which has none of them until then. On a conflict nothing " +
    'is changed: delegate that part again, and the new agent starts from the workspace as it is then.',
  parameters: { type: 'object', properties: { id: ID }, required: ['id'], additionalProperties: false },
  replay: 'safe',
  async perform({ id }, { call }) {
    const copy = await childCopy(call, id);
    refuseIfWorking(call.spawned, copy.engineId);
    return answer({ id, applied: true, ...listed(await copy.apply()) });
  },
};

const applyIfApproved = { ...applyChanges, needsApproval: true };

export function changeTools({ node, copy }: Spawned, { subAgents }: Settings): BuiltInTool[] {
  const isOffered = (subAgents && Object.values(subAgents).some(({ isolate }) => isolate)) || node.hasIsolated;
  if (!isOffered) return [];
  // Applying into a copy is one more edit of that copy.
  return [readChanges, copy || node.tree.appliesFreely ? applyChanges : applyIfApproved];
}
