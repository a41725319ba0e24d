import Database from 'better-sqlite3';

/** A user's own store, which notes its transactions and fails while `broken`. */
export function ownStore() {
  const db = new Database(':memory:');
  const query = (sql, params) => {
    const statement = db.prepare(sql);
    if (statement.reader) return statement.all(params);
    statement.run(params);
    return [];
  };
  return {
    dialect: 'sqlite',
    transactions: [],
    broken: false,
    db,
    async transaction(work, { readOnly }) {
      this.transactions.push(readOnly ? 'read' : 'write');
      db.exec('BEGIN');
      try {
        const result = await work(query);
        if (this.broken) throw new Error('the cable is out');
        db.exec('COMMIT');
        return result;
      } catch (error) {
        db.exec('ROLLBACK');
        throw error;
      }
    },
    close: () => db.close(),
  };
}
