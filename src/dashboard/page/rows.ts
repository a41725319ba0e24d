// The tree as the list of rows that are on show.
import { groupBy } from '../../core/group.js';
import { pathOf } from '../../core/ids.js';
import { NOT_FAILURES } from '../../ledger/rows.js';
import type { Run, RunNode } from './run.js';
import { isWorking, nodeStanding } from './standing.js';

export interface Row {
  node: RunNode;
  depth: number;
  childCount: number;
  /** Its place among its siblings, for a screen reader, since most rows are not in the document. */
  position: number;
  siblings: number;
}

export const SHOW = {
  All: () => true,
  Working: isWorking,
  Trouble: (node: RunNode, run: Pick<Run, 'steps'>) =>
    ['warn', 'bad'].includes(nodeStanding(node).tone) ||
    node.tasks.some(({ status, degraded }) => degraded || !NOT_FAILURES.includes(status)) ||
    Boolean(run.steps.get(node.id)?.some(({ degraded, rewound }) => degraded && !rewound)),
};

export interface Filter {
  show: keyof typeof SHOW;
  search: string;
}

export function* ancestry(nodes: Run['nodes'], id: string): Generator<string> {
  for (let node = nodes.get(id); node; node = nodes.get(node.parentId ?? '')) yield node.id;
}

/** The nodes that match, under their ancestors. */
export function rowsOf(run: Run, { show, search }: Filter, collapsed: ReadonlySet<string>): Row[] {
  const { nodes } = run;
  const text = search.trim().toLowerCase();
  const kept = new Set<string>();
  for (const node of nodes.values()) {
    if (!SHOW[show](node, run) || !`${node.id}\n${pathOf(node.id)}\n${node.purpose}`.toLowerCase().includes(text))
      continue;
    for (const id of ancestry(nodes, node.id)) kept.add(id);
  }
  const shown = [...nodes.values()].filter(({ id }) => kept.has(id));
  const children = groupBy(shown, (node) => node.parentId);

  const rows: Row[] = [];
  function add(parentId: string | null, depth: number): void {
    children.get(parentId)?.forEach((node, index, { length: siblings }) => {
      rows.push({ node, depth, childCount: children.get(node.id)?.length ?? 0, position: index + 1, siblings });
      if (!collapsed.has(node.id)) add(node.id, depth + 1);
    });
  }
  add(null, 0);
  return rows;
}
