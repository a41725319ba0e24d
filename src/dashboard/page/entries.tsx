// What a transcript holds between and after its steps.
import { useState } from 'preact/hooks';
import { isPause } from '../../core/result.js';
import { NOT_FAILURES } from '../../ledger/rows.js';
import type { TaskView } from '../../ledger/views.js';
import type { Transcript } from '../protocol.js';
import { ask, now } from './api.js';
import { ForkDialog } from './controls.js';
import { reasonOf } from './explain.js';
import { dateAndTime, words } from './format.js';
import { usePoll } from './hooks.js';
import { pretty } from './json.js';
import { Copy, Due, Problem, Reason } from './parts.js';
import type { Run } from './run.js';
import { unreadLabel } from './steer.js';
import { Name, Text } from './text.js';

const RETRY_MS = 2_000;

export function SystemPrompt({ runId, digest }: { runId: string; digest: string }) {
  const [text, setText] = useState<string | null>();
  const error = usePoll(async () => {
    if (text === undefined) setText(await ask('systemPrompt', { runId, digest }));
  }, RETRY_MS);
  // An engine with no system prompt has a digest too.
  if (text === null || (text === undefined && !error)) return null;
  return (
    <li class="step system">
      <header>
        <b>System prompt</b>
        {text && <Copy link label="Copy" text={text} />}
      </header>
      {text ? <Text text={text} /> : <Problem message={error?.message} />}
    </li>
  );
}

/** A task that was rewound is kept under another id, and is no part of the history. */
export function TaskStart({ run, task, forks }: { run: Run; task: TaskView; forks: boolean }) {
  const [forking, setForking] = useState(false);
  const isRewound = task.taskId.startsWith('rewound-');
  return (
    <li class="task">
      <b>
        {isRewound ? (
          'A rewound task'
        ) : (
          <>
            Task <Name text={task.name ?? task.taskId} />
          </>
        )}
      </b>
      <small>{dateAndTime(task.openedAt)}</small>
      {forks && !isRewound && (
        <button type="button" class="link push" onClick={() => setForking(true)}>
          Fork before this
        </button>
      )}
      {forking && <ForkDialog run={run} before={task.taskId} onClose={() => setForking(false)} />}
    </li>
  );
}

/** For a task that was followed by another, unless it simply completed. `said` is its last step's error. */
export function TaskEnd({ task, said }: { task: TaskView; said: string | undefined }) {
  const { status } = task;
  const reason = reasonOf(task);
  if (!reason || status === 'running') return null;
  const kind = NOT_FAILURES.includes(status) ? (isPause(status) || task.degraded ? 'degraded' : '') : 'failed';
  return (
    <li class={`step ${kind}`}>
      <header>
        <b>Task: {words(status)}</b>
      </header>
      {reason !== said && <Reason text={reason} />}
    </li>
  );
}

/** What comes after the last step. */
export function Tail({ transcript: { mail, posts, values, steerability } }: { transcript: Transcript }) {
  return (
    <>
      {mail.map(({ id, text }) => (
        <li key={`mail ${id}`} class="step input waiting">
          <header>
            <b>Steering</b>
            <small>{unreadLabel(steerability)}</small>
          </header>
          <Text text={text} />
        </li>
      ))}
      {posts.map(({ taskId, prompt, dueAt, ending }) => (
        <li key={`post ${taskId}`} class={`step ${ending?.status === 'failed' ? 'failed' : 'input waiting'}`}>
          <header>
            <b>
              Post <Name text={taskId} />
            </b>
            <small>
              {ending ? `${words(ending.status)} before it began` : dueAt > now() ? <Due time={dueAt} /> : 'queued'}
            </small>
          </header>
          <Text text={prompt} />
          {ending?.status === 'failed' && ending.reason && <Reason text={ending.reason} />}
        </li>
      ))}
      {Object.entries(values).map(([taskId, value]) => (
        <li key={`value ${taskId}`} class="step output">
          <header>
            <b>Output</b>
          </header>
          <Text mono text={pretty(value)} />
        </li>
      ))}
    </>
  );
}
