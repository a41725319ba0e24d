// What a ledger thread leaves for its successor, so that no write is lost or applied twice if it dies.
// Before each commit it puts the answers in shared memory, and the transaction leaves its number in the database.
import { heartbeat } from './operations/leases.js';
import type { Fence } from './protocol.js';
import type { Store } from './store.js';
import { type Notice, type Owner, Transaction } from './transaction.js';
import { type Answer, RECEIPT_BYTES } from './wire.js';

/** The answers to a batch's writes, by the batch's id. Reads are simply made again. */
export type Answered = [id: string, answers: (Answer | null)[]][];

interface Receipt {
  transaction: number;
  /** True only if that transaction was committed. */
  answered: Answered;
  notices: Notice[];
  /** Committed by earlier threads, and not yet asked for again. */
  inherited: Answered;
}

/** There are two pages, so that one is whole while the other is written. */
const [PAGE, DELIVERED, HEADER_BYTES] = [0, 1, 8];
const PAGE_BYTES = (RECEIPT_BYTES - HEADER_BYTES) / 2;

export class Receipts {
  inherited = new Map<string, (Answer | null)[]>();
  readonly #header: Int32Array;

  constructor(private readonly memory: SharedArrayBuffer) {
    this.#header = new Int32Array(memory, 0, 2);
  }

  write(transaction: number, answered: Answered, notices: Notice[]): void {
    const text = JSON.stringify({ transaction, answered, notices, inherited: [...this.inherited] } satisfies Receipt);
    const page = Atomics.load(this.#header, PAGE) === 1 ? 2 : 1;
    const fits = Buffer.byteLength(text) < PAGE_BYTES;
    // JSON holds no NUL, so one marks its end.
    if (fits) this.#page(page).write(`${text}\0`);
    Atomics.store(this.#header, PAGE, fits ? page : -1);
    Atomics.store(this.#header, DELIVERED, 0);
  }

  /** The last transaction's notices have been sent. */
  delivered(): void {
    Atomics.store(this.#header, DELIVERED, 1);
  }

  /** Finds out whether the last transaction of an earlier thread was committed, and which leases are still held. */
  async recover(store: Store, owner: Owner): Promise<{ transaction: number; notices: Notice[]; leases: Fence[] }> {
    const page = Atomics.load(this.#header, PAGE);
    if (page === 0) return { transaction: 0, notices: [], leases: [] };
    if (page < 0) throw new Error('the outcome of its last transaction is unknown');
    const bytes = this.#page(page);
    const last: Receipt = JSON.parse(bytes.toString('utf8', 0, bytes.indexOf(0)));
    const { transaction } = last;
    const unsent = Atomics.load(this.#header, DELIVERED) ? [] : last.notices;
    let committed: boolean | undefined;
    return store.transaction(
      async (query) => {
        const tx = new Transaction(query, store.dialect, owner, { nodes: new Map(), fences: new Set() });
        // In Postgres this also waits for a commit that is still on its way.
        const isNew = await heartbeat(tx, transaction);
        committed ??= !isNew;
        this.inherited = new Map([...last.inherited, ...(committed ? last.answered : [])]);
        const notices = committed ? unsent : [];
        this.write(transaction, [], notices);
        const sql = 'SELECT node_id AS "key", token FROM rookery_leases WHERE owner = ?';
        return { transaction, notices, leases: await tx.query<Fence>(sql, owner.id) };
      },
      { readOnly: false },
    );
  }

  #page(page: number): Buffer {
    return Buffer.from(this.memory, HEADER_BYTES + (page - 1) * PAGE_BYTES, PAGE_BYTES);
  }
}
