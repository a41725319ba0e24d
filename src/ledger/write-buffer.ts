// Holds back a Postgres transaction's commonest writes, so that one statement can write the rows of many calls.
import { arrayOf } from './rows.js';
import type { SqlQuery, SqlValue } from './store.js';

/** The rows that are waiting for one statement. */
interface Pending {
  sql: string;
  /** The table that it writes to, and then any that it reads. */
  tables: string[];
  rows: Map<SqlValue, SqlValue[]>;
}

const tablesIn = (sql: string): string[] => sql.match(/\brookery_\w+/g) ?? [];

function typeOf(values: SqlValue[]): string {
  if (values.some((value) => typeof value === 'string')) return 'TEXT';
  return values.every((value) => value === null || Number.isSafeInteger(value)) ? 'BIGINT' : 'DOUBLE PRECISION';
}

/** Turns a statement for one row into one for all of these, with an array for each parameter. */
function forMany(sql: string, rows: SqlValue[][]): Parameters<SqlQuery> {
  const columns: SqlValue[][] = [];
  let place = 0;
  const body = sql.replaceAll('?', () => {
    const values = rows.map((row) => row[place] ?? null);
    place++;
    // A column of only nulls has no known type, and a plain NULL fits any.
    return values.every((value) => value === null) ? 'NULL' : `given.p${columns.push(values)}`;
  });
  const arrays = columns.map((values) => `CAST(? AS ${typeOf(values)}[])`);
  const given = `unnest(${arrays.join(', ')}) AS given (${columns.map((_, index) => `p${index + 1}`).join(', ')})`;
  const text = /\bVALUES\b/.test(body)
    ? body.replace(/VALUES \((.*?)\)(?=\s+ON CONFLICT|$)/s, `SELECT $1 FROM ${given}`)
    : body.replace(/\bWHERE\b/, `${body.startsWith('DELETE') ? 'USING' : 'FROM'} ${given} WHERE`);
  return [text, columns.map(arrayOf)];
}

/** A write is sent before any statement that names one of its tables, so the transaction always sees its own writes. */
export class WriteBuffer {
  readonly #pending = new Map<string, Pending>();

  /** `send` must run statements in the order that it is given them. */
  constructor(private readonly send: SqlQuery) {}

  /** See `Transaction.defer`. */
  async add(key: SqlValue, sql: string, params: SqlValue[]): Promise<void> {
    const tables = this.#pending.get(sql)?.tables ?? tablesIn(sql);
    const earlier = this.flush((other) => other.tables[0] === tables[0] && other.rows.has(key));
    const pending = this.#pending.get(sql) ?? { sql, tables, rows: new Map() };
    this.#pending.set(sql, pending);
    pending.rows.set(key, params);
    await earlier;
  }

  readonly query: SqlQuery = async (sql, params) => {
    const named = this.#pending.size > 0 ? tablesIn(sql) : [];
    const earlier = this.flush(({ tables }) => tables.some((table) => named.includes(table)));
    return (await Promise.all([earlier, this.send(sql, params)]))[1];
  };

  flush(isDue: (pending: Pending) => boolean = () => true): Promise<unknown> {
    const sent = [...this.#pending.values()].filter(isDue).map(({ sql, rows }) => {
      this.#pending.delete(sql);
      const all = [...rows.values()];
      return all.length > 1 ? this.send(...forMany(sql, all)) : this.send(sql, all.flat());
    });
    return Promise.all(sent);
  }
}
