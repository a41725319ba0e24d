import { isDeepStrictEqual } from 'node:util';
import { integer, name, record, shape, string } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import { storable } from '../core/storable.js';
import type { Wait, WaitTerms } from '../core/waits.js';
import type { Ledger } from '../ledger/protocol.js';
import type { ApprovalDecision } from '../ledger/waits.js';
import { validate } from '../tools/schema.js';

/**
 * Any process that has the ledger open can end a wait. The first decision or answer wins: repeating it does nothing,
 * and a different one rejects.
 */
export interface Decisions {
  /** With `args`, the call runs with those in place of the model's. */
  approve(approvalId: string, options?: { args?: object }): Promise<void>;
  deny(approvalId: string, reason?: string): Promise<void>;
  /** The value, which must be plain JSON, is the result of the tool or the item's wait. */
  answer(waitId: string, value?: unknown): Promise<void>;
  /** The open waits of one run, or of all, oldest first. `limit` is 100 by default. */
  waits(filter?: { runId?: string; limit?: number; offset?: number }): Promise<Wait[]>;
}

async function refuseMisfit(what: string, schema: WaitTerms['schema'], value: Json): Promise<void> {
  const checked = schema && (await validate(schema, value));
  if (checked && 'issues' in checked)
    throw new RookeryError('invalid_answer', `${what} fit its schema: ${checked.issues}`);
}

export function decisionsOn(ledger: Ledger): Decisions {
  async function decide(id: string, decision: ApprovalDecision): Promise<void> {
    const { approved, args } = await ledger.call('decide', { id, ...decision });
    if (approved === decision.approved && isDeepStrictEqual(args, decision.args)) return;
    const how = approved ? `approved${decision.approved ? ', with other arguments' : ''}` : 'denied';
    throw new RookeryError('already_decided', `${id} has already been ${how}.`);
  }

  return {
    async approve(id, options = {}) {
      name(id, 'approvalId');
      shape({ args: record })(options, 'options');
      const args = storable(options.args, 'options.args');
      if (args !== undefined)
        await refuseMisfit(`The arguments for ${id} do not`, (await ledger.call('findWait', { id }))?.schema, args);
      await decide(id, { approved: true, args });
    },

    async deny(id, reason) {
      name(id, 'approvalId');
      if (reason !== undefined) string(reason, 'reason');
      await decide(id, { approved: false, reason });
    },

    async answer(id, given) {
      name(id, 'waitId');
      const value = storable(given, 'The answer') ?? null;
      let standing = await ledger.call('answer', { id, value });
      if ('schema' in standing) {
        await refuseMisfit(`The answer to ${id} does not`, standing.schema, value);
        standing = await ledger.call('answer', { id, value, checked: true });
      }
      if (!isDeepStrictEqual(standing, { value }))
        throw new RookeryError('already_decided', `${id} has already been answered with a different value.`);
    },

    async waits(filter = {}) {
      shape({ runId: name, limit: integer(1, 10_000), offset: integer(0) })(filter, 'filter');
      const { runId: id, ...page } = filter;
      return ledger.call('waits', { id, ...page });
    },
  };
}
