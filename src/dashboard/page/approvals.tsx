// The calls that wait for a person, one at a time, with nothing of their arguments left out.
import { useEffect, useState } from 'preact/hooks';
import { pathOf } from '../../core/ids.js';
import { exact } from '../../core/visible.js';
import type { ApprovalView } from '../../ledger/views.js';
import { ask, now } from './api.js';
import { duration } from './format.js';
import { useAction } from './hooks.js';
import { Arguments, Problem } from './parts.js';
import { linkTo } from './route.js';
import type { Run } from './run.js';

/** A new call takes the place of the last, so a click that was meant for that one must not decide this one. */
const ARMING_MS = 600;

function Decide({ approval: { id }, onDecided }: { approval: ApprovalView; onDecided(): void }) {
  const [reason, setReason] = useState('');
  const [armed, setArmed] = useState(false);
  const action = useAction();
  useEffect(() => {
    const timer = setTimeout(setArmed, ARMING_MS, true);
    return () => clearTimeout(timer);
  }, []);
  function decide({ detail: clicks }: MouseEvent, approved: boolean): void {
    if (clicks > 1) return;
    void action.run(() => ask('decide', { id, approved, reason: reason.trim() || undefined }).then(onDecided));
  }
  return (
    <div class="decide">
      <input
        aria-label="Reason"
        placeholder="Reason, if you deny it"
        value={reason}
        onInput={(event) => setReason(event.currentTarget.value)}
      />
      <button type="button" disabled={!armed || action.busy} onClick={(event) => decide(event, false)}>
        Deny
      </button>
      <button type="button" class="primary" disabled={!armed || action.busy} onClick={(event) => decide(event, true)}>
        Approve
      </button>
      <Problem message={action.error} />
    </div>
  );
}

export function Approvals({ run, selected }: { run: Run; selected: string }) {
  const [decided, setDecided] = useState<string[]>([]);
  const [chosen, setChosen] = useState<string>();
  const pending = run.approvals.filter(({ id, status }) => status === 'pending' && !decided.includes(id));
  useEffect(() => {
    const own = pending.find(({ nodeId }) => nodeId === selected);
    if (own) setChosen(own.id);
  }, [selected]);

  const approval = pending.find(({ id }) => id === chosen) ?? pending[0];
  if (!approval) return null;
  const { id, nodeId, name, args, askedAt } = approval;
  const index = pending.indexOf(approval);
  const turn = (by: number) => setChosen(pending.at((index + by) % pending.length)?.id);
  return (
    <section class="approval" aria-label="Approval">
      <header>
        <h2 aria-live="polite">
          <a href={linkTo({ run: run.id, node: nodeId })}>{exact(pathOf(nodeId))}</a> asks to run{' '}
          <code>{exact(name)}</code>
        </h2>
        <span class="muted">waiting {duration(now() - askedAt)}</span>
        {pending.length > 1 && (
          <span class="push turns">
            <button type="button" aria-label="Previous approval" onClick={() => turn(-1)}>
              ‹
            </button>
            {index + 1} of {pending.length}
            <button type="button" aria-label="Next approval" onClick={() => turn(1)}>
              ›
            </button>
          </span>
        )}
      </header>
      <Arguments args={args} whole />
      <Decide key={id} approval={approval} onDecided={() => setDecided([...decided, id])} />
    </section>
  );
}
