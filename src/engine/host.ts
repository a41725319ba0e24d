import { setImmediate as nextTick } from 'node:timers/promises';
import { threadId } from 'node:worker_threads';
import { RookeryError } from '../core/errors.js';
import { SUSPENDED } from '../core/result.js';
import { connectLedger } from '../ledger/client.js';
import { priceOf } from '../models/pricing.js';
import { Link } from '../threads/link.js';
import type { HostApi, HostTask, MainApi, Report, ReportBatch } from '../threads/protocol.js';
import type { Attempt, HostServices } from './attempt.js';
import { HostedEngine } from './engine.js';
import { withSharedParts } from './shared-parts.js';

/** The main thread handles a batch at one go, so this bounds both its stalls and the bursts that subscribers see. */
const MAX_BATCH = 2_000;

/** Hosts engines until the port closes. */
export async function serveHost({ port, pulse, pulseMs, activity }: HostTask): Promise<void> {
  const engines = new Map<string, HostedEngine>();
  const attempts = new Map<number, Attempt>();
  let batch: ReportBatch = [];
  let tickEnd: Promise<void> | undefined;
  let services: HostServices;
  let hangUp = () => {};

  const beat = () => Atomics.store(pulse, 0, 1);

  function flush(): void {
    const sent = batch;
    batch = [];
    if (sent.length > 0 && !link.tell('report', sent)) sendSingly(sent);
    beat();
  }

  /** A report that cannot cross the port fails its own attempt, and the rest of its batch still arrives. */
  function sendSingly(reports: ReportBatch): void {
    for (let i = 0; i < reports.length; i += 2) {
      if (link.tell('report', reports.slice(i, i + 2))) continue;
      const error = new RookeryError('unsendable_value', 'An event cannot be sent to the main thread.');
      attempts.get(reports[i] as number)?.fail(error);
    }
  }

  /** All that happens in one pass of the event loop goes out together, at its end. */
  function reported(): Promise<void> {
    tickEnd ??= nextTick().then(() => {
      tickEnd = undefined;
      flush();
    });
    return tickEnd;
  }

  function report(ticket: number, what: Report): void {
    const last = batch.at(-1);
    // Subscribers to a named agent get text deltas merged anyway, so it need not cross the port in pieces.
    if (
      typeof what === 'string' &&
      typeof last === 'string' &&
      batch.at(-2) === ticket &&
      attempts.get(ticket)?.plan.parks
    )
      batch[batch.length - 1] = last + what;
    else if (batch.push(ticket, what) >= MAX_BATCH) flush();
    else if (!tickEnd) void reported();
  }

  const api: HostApi = {
    connect(ledgerPort) {
      // Text goes out before the step that holds it, so a recovery never skips words that no one has seen.
      const beforeSend = () => {
        services.batches++;
        flush();
      };
      const ledger = connectLedger(ledgerPort, beforeSend, (port) => link.hand('reconnect', port));
      services = { ledger, link, activity, report, reported, batches: 0 };
      hangUp = ledger.hangUp;
      return threadId;
    },
    async run(ticket, plan) {
      beat();
      const engine = engines.get(plan.engineId) ?? new HostedEngine();
      engines.set(plan.engineId, engine);
      const attempt = engine.start(ticket, withSharedParts(plan), services);
      attempts.set(ticket, attempt);
      try {
        return await attempt.ended;
      } finally {
        await reported();
        attempts.delete(ticket);
      }
    },
    prepareFor: (model) => void priceOf(model).catch(() => {}),
    interrupt: (ticket, ending) => attempts.get(ticket)?.interrupt(ending),
    drain: (ticket) => attempts.get(ticket)?.drain(),
    mail: (ticket) => attempts.get(ticket)?.noteMail(),
    share: (ticket) => attempts.get(ticket)?.conversation.share(),
    drop(engineId) {
      engines.get(engineId)?.stop();
      engines.delete(engineId);
    },
  };

  const link = new Link<MainApi>(port, api);
  const heart = setInterval(beat, pulseMs);
  await link.closed;
  clearInterval(heart);
  for (const attempt of attempts.values()) attempt.interrupt(SUSPENDED);
  hangUp();
}
