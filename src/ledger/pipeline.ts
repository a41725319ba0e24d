// One try of a Postgres transaction. Other processes wait for its locks, so it makes as few round trips as it can.
import type { SqlQuery } from './store.js';

/** Statements whose only answer is whether they failed. */
const SILENT = /^(BEGIN|INSERT|UPDATE|DELETE)\b(?![\s\S]*\bRETURNING\b)/;

/** A pipelined statement failed after its caller had moved on, so the error cannot be traced to one call. */
export class LateError extends Error {}

/**
 * Sends writes without waiting for their answers. The server runs statements in order, and after a failure refuses the
 * rest and turns the commit into a rollback, so the next statement that is waited for can report it.
 */
export function pipelined(
  send: (...statement: Parameters<SqlQuery>) => Promise<Awaited<ReturnType<SqlQuery>>>,
): SqlQuery {
  let late: LateError | undefined;
  return (sql, params) => {
    const answer = send(sql, params);
    if (!SILENT.test(sql)) return answer.finally(() => late && Promise.reject(late));
    answer.catch((cause) => {
      late ??= new LateError('A pipelined statement failed.', { cause });
    });
    return [];
  };
}

/** For a store that may not run overlapping statements in order. After a failure it is sent no more. */
export function oneAtATime(query: SqlQuery): SqlQuery {
  let last: Promise<Awaited<ReturnType<SqlQuery>>> = Promise.resolve([]);
  return (sql, params) => {
    last = last.then(() => query(sql, params));
    return last;
  };
}
