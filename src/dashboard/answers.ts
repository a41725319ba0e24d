// The page's requests, answered from the ledger.

import { checkBudget } from '../core/budget.js';
import * as check from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { hasAttachments } from '../core/messages.js';
import type { Ledger } from '../ledger/protocol.js';
import type { AllOperations, StepView } from '../ledger/views.js';
import { namesOf } from '../models/attachments/parts.js';
import type { Api, Transcript } from './protocol.js';

const { anything, shape } = check;

/** A database would choke on a NUL, and no id holds a control character. */
const id = check.is('an id', (value) => typeof value === 'string' && /^[^\p{Cc}]+$/u.test(value));

const page = shape({ runId: id, since: check.string, after: anything, limit: anything }, ['runId']);

/** `anything` is left to the ledger, which checks it. */
const CHECKS: check.Checks<Api> = {
  runs: check.record,
  run: page,
  timeline: page,
  transcript: shape({ nodeId: id, after: anything, limit: anything }, ['nodeId']),
  decide: shape({ id, approved: check.boolean, reason: check.string }, ['id', 'approved']),
  send: shape({ nodeId: id, text: check.name }, ['nodeId', 'text']),
  cancel: shape({ id }, ['id']),
  setBudget: shape({ id, budget: checkBudget }, ['id', 'budget']),
};

type Answers = {
  [K in keyof Api]: (ledger: Ledger<AllOperations>, args: Parameters<Api[K]>[0]) => Promise<ReturnType<Api[K]>>;
};

/** Images, files and a provider's opaque data are most of a step's bytes, and the page shows none of them. */
function lighten(step: StepView): Transcript['steps'][number] {
  const { message } = step;
  if (message?.role === 'assistant') return { ...step, message: { ...message, providerData: undefined } };
  if (!hasAttachments(message)) return step;
  return { ...step, message: { ...message, images: undefined, files: undefined }, attached: namesOf([message]) };
}

const ANSWERS: Answers = {
  runs: (ledger, filter) => ledger.call('runs', filter),
  timeline: (ledger, query) => ledger.call('timeline', query),
  cancel: (ledger, args) => ledger.call('cancel', args),
  send: (ledger, args) => ledger.call('send', args).then(() => null),
  setBudget: (ledger, args) => ledger.call('setBudget', args).then(() => null),

  async run(ledger, query) {
    const unchanged = query.since && query.since === (await ledger.call('version', { runId: query.runId }));
    return unchanged ? null : ledger.call('inspect', query);
  },

  async transcript(ledger, query) {
    const [{ steps, values }, mail] = await Promise.all([
      ledger.call('transcript', query),
      ledger.call('mail', { nodeId: query.nodeId }),
    ]);
    return { steps: steps.map(lighten), values, mail };
  },

  async decide(ledger, decision) {
    const { approved } = await ledger.call('decide', decision);
    if (approved === decision.approved) return null;
    throw new RookeryError('already_decided', `This call has already been ${approved ? 'approved' : 'denied'}.`);
  },
};

export function isRequest(name: string): name is keyof Api {
  return Object.hasOwn(ANSWERS, name);
}

export function answer(ledger: Ledger<AllOperations>, name: keyof Api, args: unknown): Promise<unknown> {
  CHECKS[name](args, name);
  return ANSWERS[name](ledger, args as never);
}
