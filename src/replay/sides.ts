// A run's results and totals, computed in the same way for a recording and for its replay.

import { parentIdOf } from '../core/ids.js';
import { conclusionOf, type Ending } from '../core/result.js';
import { isReply } from '../core/steps.js';
import { parseJson } from '../core/text.js';
import { sumUsage } from '../core/usage.js';
import type { RecordedTask, Recording } from '../ledger/recording.js';
import { isWithin } from '../ledger/rows.js';
import { findJson } from '../output/structured.js';
import { workIn } from '../runtime/call/transcript.js';
import { givenTasks, isUnfinished, schemaOf } from './tasks.js';
import type { ReplayResult, ReplaySide } from './types.js';

const usageOf = (tasks: RecordedTask[]) => sumUsage(tasks.flatMap(({ steps }) => steps.map(({ usage }) => usage)));

function resultOf(task: RecordedTask, { nodes, tasks }: Recording): ReplayResult {
  const { nodeId: engineId, taskId, reason, error, degraded } = task;
  const status = isUnfinished(task) ? 'unfinished' : task.status;
  const work = workIn(task.steps);
  const schema = status === 'completed' ? schemaOf(task) : undefined;
  const children = nodes.filter(({ id, originTask }) => originTask === taskId && parentIdOf(id) === engineId);
  const below = tasks.filter(({ nodeId }) => children.some(({ id }) => isWithin(nodeId, id)));
  return {
    engineId,
    taskId,
    ...conclusionOf({ status, reason, error } as Ending<ReplayResult['status']>, degraded),
    ...work,
    ...(schema && { output: parseJson(findJson(work.text, schema) ?? '') }),
    usage: usageOf([task, ...below]),
  };
}

export function sideOf(recording: Recording): ReplaySide {
  const steps = recording.tasks.flatMap((task) => task.steps);
  return {
    results: givenTasks(recording).map((task) => resultOf(task, recording)),
    usage: usageOf(recording.tasks),
    rounds: steps.filter(isReply).length,
    toolCalls: steps.filter(({ kind }) => kind === 'tool').length,
  };
}
