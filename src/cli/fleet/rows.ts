// `rookery submit --map`: the input and the output of `rookery map`, with the work done by workers.
import type { SubmitOptions } from '../../agents/types.js';
import { refuse } from '../../core/check.js';
import { type LedgerFlags, withLedger } from '../ledger.js';
import { keyOf } from '../rows/input.js';
import { checkOut, exitCodeOf, storedRows, writeResults } from '../rows/output.js';
import { readRows } from '../rows/read.js';
import { follow } from './follow.js';

export async function submitRows(
  agent: string,
  path: string,
  flags: LedgerFlags & { key?: string; out?: string },
  options: SubmitOptions,
): Promise<void> {
  const { key, out } = flags;
  if (out !== undefined) await checkOut(out, path);
  let columns: string[] = [];
  async function* rows() {
    let isEmpty = true;
    for await (const row of readRows(path, (header) => {
      columns = header;
    })) {
      isEmpty = false;
      yield row;
    }
    if (isEmpty) refuse(`${path === '-' ? 'stdin' : path} has no rows.`);
  }
  const write = (runId: string) =>
    withLedger(flags, async (ledger) =>
      exitCodeOf(await writeResults(() => storedRows(ledger, runId), { out, columns })),
    );
  await follow({ ...flags, table: true, write: out === undefined ? undefined : write }, (queue) =>
    queue.map(agent, rows(), { ...options, key: (row, index) => keyOf(row, index, key) }),
  );
}
