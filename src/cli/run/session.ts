// One task of a run, from opening the runtime to the exit code. `run` and `resume` both end up here.

import { exitCodeFor } from '../exit.js';
import type { LedgerFlags } from '../ledger.js';
import { Progress } from '../progress/progress.js';
import { out } from '../terminal/streams.js';
import { changeLines } from '../views/changes.js';
import { answerOf, type Ended, endingLines } from './ending.js';
import { type Casting, type Lead, withLead } from './lead.js';
import { nodesFor } from './record.js';
import { placeOf } from './stage.js';

export interface Session extends Casting, LedgerFlags {
  task: string;
  /** The task is a new one, for a run that has had others. */
  followsUp?: boolean;
  json?: boolean;
}

export async function runSession(session: Session): Promise<void> {
  const { json, followsUp } = session;
  const place = placeOf(session);
  const { screen, hint } = place;
  const casting = followsUp ? { ...session, task: undefined } : session;
  const { id, ended, changed } = await withLead(place, casting, { json }, async (lead) => ({
    id: lead.id,
    ended: await runTask(lead, session),
    changed: await lead.changes(),
  }));
  if (!json) out(answerOf(ended.result));
  for (const line of changed ? changeLines(changed, id, hint, { tasks: ended.run?.nodes[0]?.tasks.length }) : [])
    screen.print(line);
  for (const line of endingLines(ended, id, hint, screen.paint)) screen.print(line);
  process.exitCode = exitCodeFor(ended.result);
}

async function runTask(lead: Lead, { task, followsUp, json }: Session): Promise<Ended> {
  const { id, services, screen, watcher } = lead;
  const taskId = followsUp ? await lead.nextTask(task) : lead.taskId;
  const inspect = () => services.ledger.call('inspect', { runId: id, limit: 1 });
  const before = await inspect();
  if (!json) watcher.show(new Progress(screen, nodesFor(before, taskId)));

  const startedAt = performance.now();
  const result = await lead.run(task, taskId);
  const elapsedMs = performance.now() - startedAt;
  const degradedBefore = (before.nodes[0]?.tasks ?? []).some((other) => other.taskId !== taskId)
    ? before.degradedCount
    : 0;
  return { result, taskId, elapsedMs, degradedBefore, run: await inspect().catch(() => undefined) };
}
