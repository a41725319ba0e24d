// Answering a wait by its id.
import { z } from 'zod';
import { runIdOf } from '../core/ids.js';
import { publicWait } from '../ledger/waits.js';
import { parse } from './body.js';
import type { Caller } from './options.js';
import { notFound } from './problems.js';
import type { Site } from './site.js';
import { Visit } from './visit.js';

/** Strict, so that a client that sends other arguments learns that the call will not run with them. */
export const Decision = z.strictObject({ approved: z.boolean(), reason: z.string().max(10_000).optional() });

export async function answerWait(site: Site, caller: Caller, id: string, body: unknown): Promise<void> {
  const stored = /^[\w-]{1,200}$/.test(id) && (await site.office.services.ledger.call('findWait', { id }));
  const [, agent, name] = (stored && /^([\w-]+):(.{1,200})$/s.exec(runIdOf(stored.nodeId))) || [];
  if (!stored || !agent || !name) throw notFound();
  const visit = new Visit(site, caller, agent, name);
  await visit.mustExist();
  const wait = publicWait(stored);
  if (!site.isForOwner(wait)) throw notFound();
  await visit.answer(wait, wait.kind === 'approval' ? parse(Decision, body, 'body') : { value: body });
}
