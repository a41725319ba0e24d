// A cancel also bars new tasks below the node that it names, since a program may be about to start the next child.
// The bar is kept in the node's `spec`, and is lifted when someone asks for that node again by name.
import type { NodeColumns } from '../rows.js';
import type { Transaction } from '../transaction.js';

export function isBarred({ spec }: NodeColumns): boolean {
  return JSON.parse(spec).barred === true;
}

export async function setBar(tx: Transaction, node: NodeColumns, barred: boolean): Promise<void> {
  if (isBarred(node) === barred) return;
  node.spec = JSON.stringify({ ...JSON.parse(node.spec), barred: barred || undefined });
  await tx.query('UPDATE rookery_nodes SET spec = ? WHERE ref = ?', node.spec, node.ref);
}
