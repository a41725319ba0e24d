// What a person can do to a run, or to any node of it.
import { useState } from 'preact/hooks';
import { nameOf } from '../../core/ids.js';
import { isPause } from '../../core/result.js';
import { isSubmitted } from '../../ledger/jobs.js';
import type { RunStatus } from '../../ledger/views.js';
import { ask } from './api.js';
import { BudgetDialog } from './budget.js';
import { Dialog } from './dialog.js';
import { howToResume } from './explain.js';
import { Copy } from './parts.js';
import { goTo, linkTo, type Route } from './route.js';
import type { Run, RunNode } from './run.js';
import { useDraft } from './storage.js';
import { Name } from './text.js';

function isCancellable(status: RunStatus, run: Run): boolean {
  if (!isPause(status) && status !== 'suspended') return ['running', 'interrupted', 'queued'].includes(status);
  // A process gives up its paused engines when it is told to, but not the paused items of a batch that it still runs.
  return run.kind === 'engine' || isSubmitted(run) || !run.live;
}

export function ForkDialog({ run, before, onClose }: { run: Run; before?: string; onClose(): void }) {
  const [name, setName] = useDraft(`fork ${run.id}`);
  async function fork() {
    const id = await ask('fork', { runId: run.id, name: name.trim() || undefined, before });
    setName('');
    goTo({ run: id });
  }
  return (
    <Dialog
      title={
        <>
          Fork <Name text={run.id} />
        </>
      }
      confirm="Fork"
      onConfirm={fork}
      onClose={onClose}
    >
      <label>
        New id
        <input
          dir="auto"
          placeholder="Generated"
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
      </label>
      <p class="muted">
        The fork has{' '}
        {before === undefined ? (
          'the whole history'
        ) : (
          <>
            the history before the task <Name text={before} />
          </>
        )}
        , and none of the spend, waits or schedules. No tool runs again.
      </p>
    </Dialog>
  );
}

function DeleteDialog({ run, onClose }: { run: Run; onClose(): void }) {
  async function erase() {
    await ask('delete', { runId: run.id });
    goTo({ view: run.agent ? 'conversations' : 'runs' });
  }
  return (
    <Dialog
      title={
        <>
          Delete <Name text={run.id} />?
        </>
      }
      confirm="Delete"
      danger
      onConfirm={erase}
      onClose={onClose}
    >
      <p class="muted">
        This cancels its work and erases it, with its messages, schedules and snapshots. It cannot be undone. Accounts
        keep what it spent.
      </p>
    </Dialog>
  );
}

/** `place` is where the reader is, for the link. */
export function Controls({ run, node, place }: { run: Run; node: RunNode; place: Route }) {
  const [open, setOpen] = useState<'budget' | 'cancel' | 'fork' | 'delete'>();
  const onClose = () => setOpen(undefined);
  const { id } = node;
  const isRoot = node.parentId === null;
  const cancel = `Cancel ${isRoot ? 'run' : node.kind}`;
  const opener = (what: typeof open, label: string, tone?: string) => (
    <button type="button" class={tone} onClick={() => setOpen(what)}>
      {label}
    </button>
  );
  return (
    <div class="buttons">
      <Copy label="Copy link" title="The link holds the token" text={new URL(linkTo(place), location.href).href} />
      {opener('budget', 'Budget')}
      {isRoot && run.kind === 'engine' && opener('fork', 'Fork')}
      {isCancellable(isRoot ? run.status : node.status, run) &&
        node.overBudget !== 'ended' &&
        opener('cancel', cancel, 'bad')}
      {isRoot && opener('delete', 'Delete', 'bad')}
      {open === 'budget' && (
        <BudgetDialog
          name={nameOf(id)}
          budget={node.budget}
          spent={node.spent}
          save={(budget, was) => ask('setBudget', { id, budget, was })}
          onClose={onClose}
        >
          It covers everything below too, from the next request on. For work that has paused: {howToResume(run)}
        </BudgetDialog>
      )}
      {open === 'fork' && <ForkDialog run={run} onClose={onClose} />}
      {open === 'delete' && <DeleteDialog run={run} onClose={onClose} />}
      {open === 'cancel' && (
        <Dialog
          title={
            <>
              Cancel <Name text={nameOf(id)} />?
            </>
          }
          confirm={cancel}
          danger
          onConfirm={() => ask('cancel', { id })}
          onClose={onClose}
        >
          <p class="muted">This ends its work and all the work below it. Finished steps stay in the ledger.</p>
        </Dialog>
      )}
    </div>
  );
}
