// How a wait ended, as the ledger has it.
import type { WaitView } from '../../ledger/overview.js';
import { dateAndTime } from './format.js';
import { Badge } from './parts.js';
import type { Standing } from './standing.js';
import { Arguments, Name } from './text.js';

const ENDINGS: Record<WaitView['status'], Standing> = {
  pending: { label: 'Waiting', tone: 'warn' },
  approved: { label: 'Approved', tone: 'good' },
  denied: { label: 'Denied', tone: 'bad' },
  answered: { label: 'Answered', tone: 'good' },
  expired: { label: 'Timed out', tone: 'quiet' },
  withdrawn: { label: 'Withdrawn before anyone decided', tone: 'quiet' },
};

export function Verdict({ status, resolution, decidedAt }: Pick<WaitView, 'status' | 'resolution' | 'decidedAt'>) {
  const { reason, args } = resolution && 'approved' in resolution ? resolution : { reason: undefined, args: undefined };
  return (
    <div class="verdict">
      <p>
        <Badge {...ENDINGS[status]} />
        {args !== undefined && <span> with these arguments instead</span>}
        {reason && (
          <span>
            {' '}
            <Name text={reason} />
          </span>
        )}
        {decidedAt !== undefined && <small> {dateAndTime(decidedAt)}</small>}
      </p>
      {args !== undefined && <Arguments args={args} whole />}
      {resolution && 'value' in resolution && <Arguments args={resolution.value} whole />}
    </div>
  );
}
