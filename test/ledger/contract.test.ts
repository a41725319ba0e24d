// What every store must do, on SQLite and on Postgres.
import { join } from 'node:path';
import { afterAll, beforeAll, describe } from 'vitest';
import { tempDir } from '../support/harness.js';
import { noPostgres, sql, startPostgres } from '../support/postgres.js';
import { budgets } from './contract/budgets.js';
import { ownership } from './contract/ownership.js';
import { reads } from './contract/reads.js';
import { records } from './contract/records.js';
import { steering } from './contract/steering.js';
import { usePeers } from './support.js';

const startPeer = usePeers();

/** `fresh` gives the target of a new, empty ledger. */
function contract(fresh) {
  for (const part of [records, budgets, steering, ownership, reads]) describe(part.name, () => part(fresh, startPeer));
}

describe('SQLite', () => contract(async () => join(tempDir(), 'ledger.db')));

describe.skipIf(noPostgres)('Postgres', () => {
  let server: Awaited<ReturnType<typeof startPostgres>>;
  let url: string;
  let schemas = 0;
  beforeAll(async () => {
    server = await startPostgres();
    // A language's collation, as most servers have, does not sort ids bytewise. Not every build has ICU.
    url = await server.database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'").catch(() => server.url);
  });
  afterAll(() => server?.stop());
  contract(async () => {
    const schema = `ledger_${++schemas}`;
    await sql(url, `CREATE SCHEMA ${schema}`);
    return `${url}?options=-csearch_path%3D${schema}`;
  });
});
