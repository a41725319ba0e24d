import { name, string } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import type { Decision, Ledger } from '../ledger/protocol.js';

/** `approve` and `deny`, for whoever has the ledger open. */
export function decisionsOn(ledger: Ledger) {
  async function decide(id: string, decision: Decision): Promise<void> {
    name(id, 'approvalId');
    const { approved } = await ledger.call('decide', { id, ...decision });
    if (approved !== decision.approved)
      throw new RookeryError('already_decided', `${id} has already been ${approved ? 'approved' : 'denied'}.`);
  }
  return {
    approve: (approvalId: string) => decide(approvalId, { approved: true }),
    async deny(approvalId: string, reason?: string) {
      if (reason !== undefined) string(reason, 'reason');
      await decide(approvalId, { approved: false, reason });
    },
  };
}
