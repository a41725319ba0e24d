// The stores of the runs that one runtime works on. What makes snapshots is loaded on first use.
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { once } from '../../core/async.js';
import type { LedgerHandle } from '../../ledger/open.js';
import { inHome, snapshotsOf } from './location.js';
import type { RunStore } from './store.js';

export class RunStores {
  readonly #stores = new Map<string, Promise<RunStore>>();
  readonly #checked = new Map<string, Promise<void>>();
  #temp: string | undefined;

  /** `target` is absent for a `Store` of the user's own. */
  constructor(
    private readonly ledger: LedgerHandle,
    private readonly target: string | undefined,
  ) {}

  /** Rejects if there is no git, or the folder is too large for snapshots. One that has passed is not looked at again. */
  check(folder: string): Promise<void> {
    return once(this.#checked, folder, async () => (await import('./size.js')).checkFolder(folder, this.ledger.path));
  }

  /** For a run that is in the ledger, and that this process owns. */
  of(runId: string): Promise<RunStore> {
    return once(this.#stores, runId, async () => {
      const { RunStore } = await import('./store.js');
      const { createdAt } = await this.ledger.call('inspect', { runId, limit: 1 });
      return RunStore.open({
        dir: this.#dirOf(runId, createdAt),
        createdAt,
        ledgerFile: this.ledger.path,
        owned: true,
      });
    });
  }

  /** Another process may change the store once the run's lease is gone. */
  async release(runId: string): Promise<void> {
    const opening = this.#stores.get(runId);
    this.#stores.delete(runId);
    await (await opening?.catch(() => undefined))?.close();
  }

  async drop(runId: string, createdAt: number): Promise<void> {
    await this.release(runId);
    await rm(this.#dirOf(runId, createdAt), { recursive: true, force: true });
  }

  async close(): Promise<void> {
    await Promise.all([...this.#stores.keys()].map((runId) => this.release(runId)));
    if (this.#temp) await rm(this.#temp, { recursive: true, force: true });
  }

  #dirOf(runId: string, createdAt: number): string {
    if (this.target === undefined) return inHome(`store ${createdAt}`, runId);
    if (this.target !== ':memory:') return snapshotsOf(this.ledger.path ?? this.target, runId);
    this.#temp ??= mkdtempSync(join(tmpdir(), 'rookery-'));
    return inHome(this.target, runId, this.#temp);
  }
}
