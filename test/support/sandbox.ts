import { spawnSync } from 'node:child_process';

/** Why bubblewrap cannot be used here, if it cannot. Asked of bubblewrap itself, so that a fault in Rookery skips nothing. */
function sandboxProblem() {
  const args = ['--unshare-all', '--ro-bind', '/', '/', '--proc', '/proc', '--dev', '/dev', 'true'];
  const { error, status, stderr } = spawnSync('bwrap', args, { encoding: 'utf8' });
  if (error) return 'bubblewrap is not installed';
  return status === 0 ? undefined : `bubblewrap cannot run here: ${stderr.trim()}`;
}

const problem = sandboxProblem();

/** Skips the test and says why if there is no sandbox, or fails it under CI. Use as `beforeEach(needsSandbox)`, or call it with the test's context. */
export function needsSandbox({ skip }) {
  if (!problem) return;
  if (process.env.CI === 'true') throw new Error(`${problem}, and under CI a sandbox test may not be skipped.`);
  console.warn(`Skipped: ${problem}.`);
  skip(problem);
}
