// Makes a Postgres transaction stop half-way, for as long as a test likes.
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { sql } from './postgres.js';

/** Locks the rows that are there now, so that a transaction which writes to one is stuck. Returns the way to unlock them. */
export async function lockRows(url, from) {
  const client = new pg.Client(url);
  await client.connect();
  await client.on('error', () => {}).query(`BEGIN; SELECT 1 FROM ${from} FOR UPDATE`);
  const unlock = () => client.end();
  onTestFinished(unlock);
  return unlock;
}

/** How many of the database's connections are waiting for a lock. */
export async function waitingForLocks(url) {
  const waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
  return (await sql(url, waiting)).length;
}
