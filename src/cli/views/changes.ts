// The files that a run has changed, and the work that still waits in its engines' copies.
import { pathOf } from '../../core/ids.js';
import type { FileChange } from '../../core/result.js';
import { plural } from '../../core/text.js';
import type { RunView } from '../../ledger/views.js';
import type { RunStore } from '../../workspace/snapshots/store.js';
import type { Hint } from '../ledger.js';
import { oneLine } from '../terminal/text.js';

const MAX_LISTED = 20;

export interface RunChanges {
  changes: FileChange[];
  unapplied: { id: string; status?: string; changes: FileChange[] }[];
}

export async function changesIn(store: RunStore, run: RunView | undefined): Promise<RunChanges> {
  const found: RunChanges = { changes: [], unapplied: [] };
  for (const history of await store.histories()) found.changes.push(...(await history.changes()));
  for (const copy of await store.copies()) {
    const changes = await copy.unapplied();
    const status = run?.nodes.find(({ id }) => id === copy.engineId)?.status;
    if (changes.length > 0) found.unapplied.push({ id: copy.engineId, status, changes });
  }
  return found;
}

export function fileLines(changes: FileChange[], all: boolean): string[] {
  const shown = all ? changes : changes.slice(0, MAX_LISTED);
  const lines = shown.map(({ path, added, removed }) => `  ${oneLine(path)} +${added} -${removed}`);
  return shown.length < changes.length ? [...lines, `  … ${changes.length - shown.length} more`] : lines;
}

/** `tasks` is how many the run has had, since the changes are those of them all. */
export function changeLines(
  { changes, unapplied }: RunChanges,
  runId: string,
  hint: Hint | undefined,
  { all = false, tasks = 1 } = {},
) {
  const lines: string[] = [];
  if (changes.length > 0) {
    lines.push(
      `Changed ${plural(changes.length, 'file')}${tasks > 1 ? `, over ${tasks} tasks` : ''}:`,
      ...fileLines(changes, all),
    );
    if (hint) lines.push(`To review: ${hint('diff', runId)}`, `To take back: ${hint('undo', runId)}`);
  }
  const shown = all ? unapplied : unapplied.slice(0, MAX_LISTED);
  for (const { id, status, changes } of shown) {
    lines.push(`Not applied, from ${oneLine(pathOf(id))}${status ? ` (${status})` : ''}:`, ...fileLines(changes, all));
    if (hint) lines.push(status === 'completed' ? `To apply: ${hint('apply', id)}` : `To review: ${hint('diff', id)}`);
  }
  if (shown.length < unapplied.length) lines.push(`… ${unapplied.length - shown.length} more are not applied`);
  return lines;
}
