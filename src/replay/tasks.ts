// Reading a recording: which of its tasks a replay runs again, and what each was asked.
import { RookeryError } from '../core/errors.js';
import { parentIdOf } from '../core/ids.js';
import type { AssistantMessage, ToolCall, UserMessage } from '../core/messages.js';
import { argumentsOf, isReply, type Step } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import type { TaskKey } from '../ledger/protocol.js';
import type { RecordedNode, RecordedTask, Recording } from '../ledger/recording.js';
import type { ApprovalDecision } from '../ledger/waits.js';
import { ASK_FOR_JSON } from '../output/structured.js';
import type { Delegation } from '../runtime/tree/types.js';

export const keyOf = ({ nodeId, taskId }: TaskKey) => JSON.stringify([nodeId, taskId]);

export function promptOf({ steps }: RecordedTask): UserMessage | undefined {
  return steps.find(({ kind, label }) => kind === 'input' && label === 'prompt')?.message as UserMessage | undefined;
}

/** The JSON Schema that the prompt asked the answer to fit. */
export function schemaOf(task: RecordedTask): Record<string, unknown> | undefined {
  const asked = promptOf(task)
    ?.content.split('\n\n')
    .findLast((part) => part.startsWith(ASK_FOR_JSON));
  return asked === undefined ? undefined : (parseJson(asked.slice(ASK_FOR_JSON.length)) as Record<string, unknown>);
}

function delegationOf({ originTask, meta }: RecordedNode): Delegation | undefined {
  return originTask === undefined ? undefined : (meta as Delegation | undefined);
}

/** A person, a crash or a wait ended it where it did, and not anything that the agent would do again. */
export function wasCutShort({ status }: RecordedTask): boolean {
  return status === 'cancelled' || status === 'running' || status === 'suspended';
}

export function isUnfinished({ status }: RecordedTask): boolean {
  return status === 'running' || status === 'suspended';
}

/** Without the tasks that never began or were rewound, and the engines that a tool started, since no tool runs. */
export function replayable({ nodes, tasks }: Recording): Recording {
  const begun = tasks.filter(promptOf);
  const keys = new Set(begun.map(keyOf));
  const kept = new Map<string | null, RecordedNode>();
  for (const node of nodes) {
    const parentId = parentIdOf(node.id);
    const { originTask: taskId } = node;
    const isWanted =
      taskId === undefined || (delegationOf(node) && keys.has(keyOf({ nodeId: parentId ?? '', taskId })));
    if (parentId === null || (kept.has(parentId) && isWanted)) kept.set(node.id, node);
  }
  return { nodes: [...kept.values()], tasks: begun.filter(({ nodeId }) => kept.has(nodeId)) };
}

export function refuseUnreplayable({ nodes: [root], tasks }: Recording, hasModels: boolean): void {
  const because = (why: string) => {
    throw new RookeryError('not_replayable', `${root?.id} cannot be replayed: ${why}.`);
  };
  if (root?.kind !== 'engine')
    because('it is a run of items or jobs. To try a batch under a new prompt, use `rookery map --sample`');
  if (tasks.length === 0) because('it has no recorded task');
  if (hasModels && tasks.some(({ hadHistory }) => hadHistory))
    because('its tasks ran on a history that the ledger does not hold, so it needs recorded models');
}

/** The tasks that the program started, as opposed to those that a model delegated. */
export function givenTasks({ nodes, tasks }: Recording): RecordedTask[] {
  const delegated = new Set(nodes.filter(delegationOf).map(({ id }) => id));
  return tasks.filter(({ nodeId }) => !delegated.has(nodeId));
}

/** A tool call with what became of it. It has no step if the task ended first. */
export interface RecordedCall {
  toolCall: ToolCall;
  step?: Step;
  approval?: { decision?: ApprovalDecision };
}

/** Each reply's calls, by the reply. */
export function callsIn({ steps, approvals }: RecordedTask): Map<Step, RecordedCall[]> {
  const asked = new Map(approvals.map((approval) => [approval.callId, approval]));
  const rounds = new Map<Step, RecordedCall[]>();
  let calls: RecordedCall[] = [];
  for (const step of steps) {
    if (isReply(step)) {
      const { toolCalls = [] } = step.message as AssistantMessage;
      calls = toolCalls.map((toolCall) => ({ toolCall, approval: asked.get(toolCall.id) }));
      rounds.set(step, calls);
    }
    const call = step.kind === 'tool' && calls.find(({ toolCall }) => toolCall.id === step.data?.callId);
    if (call) call.step = step;
  }
  return rounds;
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, each]) => [key, sorted(each)]),
  );
}

/** The same for two calls of one tool with the same arguments, however those were spaced or ordered. */
export function signatureOf(toolCall: ToolCall): string {
  return `${toolCall.name}(${JSON.stringify(sorted(argumentsOf(toolCall)))})`;
}
