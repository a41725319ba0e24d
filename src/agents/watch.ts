// Tells those who await a conversation when to read it again: at once for work in this process, and by a poll for the rest.
import { deferred, onAbort, settlesWithin } from '../core/async.js';
import type { EngineEvent } from '../core/events.js';
import type { LedgerHandle } from '../ledger/open.js';
import { pollWhile } from './follow.js';

/** A reply counts as being written until it has been silent for this long. */
const WRITING_MS = 500;

/** A reply that is still being written, in the model step with this number. */
interface Draft {
  step: number;
  owner: string | null;
  grewAt: number;
  text_delta: string;
  reasoning_delta: string;
}

export class Subscription implements Disposable {
  /** The ledger may have changed since the subscriber last set this to false. */
  isStale = true;
  #bell = deferred();

  constructor(private readonly leave: () => void) {}

  ring(hasChanged: boolean): void {
    this.isStale ||= hasChanged;
    this.#bell.resolve();
  }

  /** Resolves at the next ring, or at once if there has been one since the last call. False if the time ran out first. */
  async next(withinMs: number, signal?: AbortSignal): Promise<boolean> {
    const unwatch = signal && onAbort(signal, this.#bell.resolve);
    const hasRung = await settlesWithin(this.#bell.promise, withinMs);
    unwatch?.();
    this.#bell = deferred();
    return hasRung;
  }

  [Symbol.dispose](): void {
    this.leave();
  }
}

export class Watch {
  /** The replies that are being written in this process, by run. */
  readonly drafts = new Map<string, Draft>();
  /** The conversations that this process is working on. Their live text is in `drafts`, and need not be read. */
  readonly runningHere = new Set<string>();
  readonly #runs = new Map<string, { revision?: string; subscriptions: Set<Subscription> }>();
  readonly #poll = pollWhile(
    () => this.#runs.size > 0,
    () => this.#look(),
  );

  constructor(private readonly ledger: LedgerHandle) {}

  subscribe(runId: string): Subscription {
    const run = this.#runs.get(runId) ?? { subscriptions: new Set() };
    const subscription = new Subscription(() => {
      if (run.subscriptions.delete(subscription) && run.subscriptions.size === 0) this.#runs.delete(runId);
    });
    run.subscriptions.add(subscription);
    this.#runs.set(runId, run);
    this.#poll();
    return subscription;
  }

  /**
   * Wakes the run's subscribers. With `hasChanged` false, only its draft has changed, so they need not read the ledger.
   */
  ring(runId: string, hasChanged = true): void {
    for (const subscription of this.#runs.get(runId)?.subscriptions ?? []) subscription.ring(hasChanged);
  }

  /** Returns how much of that kind of text the draft had before. */
  addToDraft(
    runId: string,
    { step, owner }: Pick<Draft, 'step' | 'owner'>,
    { type, text }: EngineEvent<'text_delta' | 'reasoning_delta'>,
  ): number {
    const known = this.drafts.get(runId);
    const draft = known?.step === step ? known : { step, owner, grewAt: 0, text_delta: '', reasoning_delta: '' };
    this.drafts.set(runId, draft);
    draft[type] += text;
    draft.grewAt = performance.now();
    this.ring(runId, draft !== known);
    return draft[type].length - text.length;
  }

  /** For when the ledger has closed. Each subscriber finds that out as it reads. */
  close(): void {
    for (const runId of this.#runs.keys()) this.ring(runId);
    this.#runs.clear();
  }

  async #look(): Promise<void> {
    // Text that is being written here has already reached the subscribers, and would change the revision at every look.
    const quietSince = performance.now() - WRITING_MS;
    const asked = [...this.#runs].filter(([id]) => (this.drafts.get(id)?.grewAt ?? -Infinity) < quietSince);
    const rows = await this.ledger.call('revisions', { ids: asked.map(([id]) => id) }).catch(() => undefined);
    const revisions = new Map(rows?.map(({ id, revision }) => [id, revision]));
    for (const [runId, run] of asked) {
      const revision = revisions.get(runId) ?? '';
      if (!rows || revision !== run.revision) this.ring(runId);
      run.revision = revision;
    }
  }
}
