// What every store must do, on SQLite and on Postgres.
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, describe } from 'vitest';
import { openLedger } from '../../src/ledger/open.js';
import { tempDir } from '../support/harness.js';
import { noPostgres, startPostgres } from '../support/postgres.js';
import { budgets } from './contract/budgets.js';
import { ownership } from './contract/ownership.js';
import { reads } from './contract/reads.js';
import { records } from './contract/records.js';
import { steering } from './contract/steering.js';
import { usePeers } from './support.js';

const startPeer = usePeers();

/** `fresh()` gives the target of an empty ledger, and `fresh('unmade')` one where no ledger has been made yet. */
function contract(fresh) {
  for (const part of [records, budgets, steering, ownership, reads]) describe(part.name, () => part(fresh, startPeer));
}

let starting: ReturnType<typeof startPostgres> | undefined;
beforeAll(() => {
  // The server starts while SQLite is tested. If it cannot, the Postgres tests say so.
  if (!noPostgres) starting = startPostgres();
  starting?.catch(() => {});
});
afterAll(async () => (await starting)?.stop());

describe('SQLite', () => contract(async () => join(tempDir(), 'ledger.db')));

describe.skipIf(noPostgres)('Postgres', () => {
  let url: string;
  let admin: pg.Client;
  let emptying: string;
  let schemas = 0;

  async function newSchema() {
    const schema = `ledger_${++schemas}`;
    await admin.query(`CREATE SCHEMA ${schema}`);
    return `${url}?options=-csearch_path%3D${schema}`;
  }

  beforeAll(async () => {
    const server = await starting;
    // A language's collation, as most servers have, does not sort ids bytewise. Not every build has ICU.
    url = await server.database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'").catch(() => server.url);
    await (await openLedger(url, { thread: false })).close();
    admin = new pg.Client(url);
    await admin.connect();
    const { rows } = await admin.query("SELECT tablename FROM pg_tables WHERE tablename ~ '^rookery_(?!format)'");
    emptying = rows.map(({ tablename }) => `DELETE FROM ${tablename};`).join('');
  });
  afterAll(() => admin?.end());
  // Making the tables costs more than most tests do.
  contract((unmade) => (unmade ? newSchema() : admin.query(emptying).then(() => url)));
});
