// Ends a server with all that it started: `npx`, `uvx` and shells put the real server further down.
import { setTimeout as sleep } from 'node:timers/promises';
import { kill, killTrees, withDescendants } from '../../tools/isolation/subprocesses.js';

/** How long a server gets to exit: once after its stdin closes, and again after SIGTERM. */
const GRACE_MS = 500;
const POLL_MS = 10;

const HAS_GROUPS = process.platform !== 'win32';

/** `pid` leads a process group. `askToLeave` closes its stdin. Never rejects. */
export async function endFamily(pid: number, { hasExited = false, askToLeave = () => {} } = {}): Promise<void> {
  // The group has the orphans, and the tree has those that made groups of their own. A dead process's id may be another's by now.
  const tree = hasExited ? [] : [...(await withDescendants([pid]))];
  const all = HAS_GROUPS ? [-pid, ...tree] : tree;
  askToLeave();
  if (await haveLeft(all)) return;
  if (HAS_GROUPS) {
    for (const target of all) kill(target, 'SIGTERM');
    if (await haveLeft(all)) return;
  }
  await killTrees(tree.filter(exists));
  if (HAS_GROUPS) kill(-pid);
}

/** Only a process's parent is told when it ends, so this polls. */
async function haveLeft(targets: number[]): Promise<boolean> {
  const deadline = performance.now() + GRACE_MS;
  while (targets.some(exists)) {
    if (performance.now() > deadline) return false;
    await sleep(POLL_MS);
  }
  return true;
}

function exists(target: number): boolean {
  try {
    return process.kill(target, 0);
  } catch {
    return false;
  }
}
