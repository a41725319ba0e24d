import { conclusionOf, type Result, type Status } from '../core/result.js';
import type { PostWork } from '../ledger/inbox.js';
import type { JobEnding } from '../ledger/jobs.js';
import { workIn } from '../runtime/call/transcript.js';

export function workOfPost({ steps, usage, prompt }: PostWork) {
  const work = workIn(steps);
  if (prompt && work.messages.length === 0) work.messages.push(prompt);
  return { ...work, usage };
}

export function resultOfPost(ending: JobEnding, work: PostWork): Result {
  const { status, degraded, output } = ending;
  return {
    ...conclusionOf({ ...ending, status: status as Status }, degraded),
    ...workOfPost(work),
    ...(output !== undefined && { output }),
  };
}
